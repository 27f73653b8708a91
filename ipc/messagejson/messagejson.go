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

	Text   string `json:"text,omitempty" help:"the body converted from its charset, if that differs from body"`
	Binary bool   `json:"binary,omitempty" help:"the message says that its body is not text"`
	Header
	Topic        string   `json:"topic,omitempty" help:"to which it was published"`
	ReportsDue   []string `json:"reports_due,omitempty" help:"those that were asked for, and have yet to be sent"`
	ReportOf     string   `json:"report_of,omitempty" help:"the id of the message that this report is about"`
	DueInSeconds float64  `json:"due_in_seconds,omitempty" help:"how long a delayed message has yet to wait"`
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
		Redelivered: m.Redelivered, Header: headerOf(m), DueInSeconds: m.DueIn.Seconds(),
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
	shown.addText(m)
	shown.addReports(m)
	shown.Topic = m.Topic
	return shown
}
