// Package messagejson is the form of a message that the barge command prints and
// a listener serves. Every field name is a promise.
package messagejson

import (
	"encoding/hex"
	"time"
	"unicode/utf8"

	"github.com/bargemq/barge/client"
)

// A Message is one as --json prints it. Bytes that are not UTF-8 go in
// the field whose name ends in _base64.
type Message struct {
	ID             string            `json:"id,omitempty"`
	Type           int64             `json:"type"`
	Priority       int               `json:"priority"`
	Persistent     bool              `json:"persistent"`
	CorrelID       *string           `json:"correl_id,omitempty"`
	CorrelIDBase64 []byte            `json:"correl_id_base64,omitempty"`
	ReplyTo        string            `json:"reply_to,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
	PutTime        time.Time         `json:"put_time,omitzero"`
	ExpirySeconds  float64           `json:"expiry_seconds,omitempty"`
	User           string            `json:"user"`
	Origin         string            `json:"origin"`
	Backouts       int               `json:"backouts"`
	Redelivered    bool              `json:"redelivered,omitempty" help:"a program may have seen the message before"`
	Destination    string            `json:"destination,omitempty"`
	DeadLetter     *DeadLetter       `json:"dead_letter,omitempty"`
	Attachments    []Attachment      `json:"attachments,omitempty"`
	Length         int               `json:"length"`
	Body           *string           `json:"body,omitempty"`
	BodyBase64     []byte            `json:"body_base64,omitempty"`
}

// An Attachment is described, and not included.
type Attachment struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// A DeadLetter says why a message was not delivered.
type DeadLetter struct {
	Reason int       `json:"reason"`
	Text   string    `json:"text"`
	Time   time.Time `json:"time"`
}

func textOrBytes(data []byte) (*string, []byte) {
	if utf8.Valid(data) {
		return new(string(data)), nil
	}
	return nil, data
}

// Of describes m.
func Of(m *client.Message) Message {
	shown := Message{
		Type: m.Type, Priority: m.Priority, Persistent: m.Persistence == client.Persistent,
		ReplyTo: m.ReplyTo, Properties: m.Properties, PutTime: m.PutTime, User: m.User, Origin: m.Origin, Backouts: m.Backouts,
		Destination: m.Destination, DeadLetter: (*DeadLetter)(m.DeadLetter), Length: len(m.Body), ExpirySeconds: m.Expiry.Seconds(),
		Redelivered: m.Redelivered,
	}
	if m.ID != (client.ID{}) { // as it is from a kernel queue
		shown.ID = m.ID.String()
	}
	if shown.Body, shown.BodyBase64 = textOrBytes(m.Body); len(m.CorrelID) > 0 {
		shown.CorrelID, shown.CorrelIDBase64 = textOrBytes(m.CorrelID)
	}
	for _, a := range m.Attachments {
		shown.Attachments = append(shown.Attachments, Attachment{a.Name, a.Size, hex.EncodeToString(a.SHA256[:])})
	}
	return shown
}
