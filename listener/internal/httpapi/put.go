package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// longestExpiry keeps its arithmetic from overflowing.
const longestExpiry = 100 * 365 * 24 * time.Hour

// PutOptions are a message to put, with the names that a listed one has.
type PutOptions struct {
	Body           *string           `json:"body" help:"stored as UTF-8"`
	BodyBase64     []byte            `json:"body_base64"`
	Text           *string           `json:"text" help:"stored in the charset of content_type or ccsid"`
	Type           int64             `json:"type"`
	Priority       *int              `json:"priority" help:"0 to 9; by default, the queue's"`
	Persistent     *bool             `json:"persistent" help:"by default, as the queue says"`
	CorrelID       *string           `json:"correl_id"`
	CorrelIDBase64 []byte            `json:"correl_id_base64"`
	ReplyTo        string            `json:"reply_to"`
	Properties     map[string]string `json:"properties"`
	ExpirySeconds  float64           `json:"expiry_seconds"`
	DelaySeconds   float64           `json:"delay_seconds"`
	Report         []string          `json:"report" help:"some of arrival, delivery, expiry and exception"`
	Supersede      string            `json:"supersede" help:"replaces a message with this key that still waits"`
	Retain         bool              `json:"retain" help:"has a topic keep it for whoever subscribes later"`
	messagejson.Header
}

// Stored is the answer to a put.
type Stored struct {
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate,omitempty" help:"the key had been used, and this is the first message's id"`
	Unheard   bool   `json:"unheard,omitempty" help:"it was published, and no subscription took it"`
}

func put(t *httpcall.Transfer) error {
	r := t.Request
	text, err := httpcall.ReadShort(r)
	if err != nil {
		return err
	}
	m, err := parseMessage(text)
	if err != nil {
		return err
	}
	m.Key, err = httpcall.KeyIn(r.Header)
	if err != nil {
		return err
	}
	t.Allow(0)
	return httpcall.WithMessages(r, func(conn gateway.Conn) error {
		var duplicates, unheard int
		id, err := conn.Put(r.Context(), httpcall.NameIn(r), m,
			client.CountDuplicates(&duplicates), client.CountUnheard(&unheard))
		if err != nil {
			return err
		}
		if duplicates > 0 {
			httpcall.MarkRepeat(t)
		}
		stored := Stored{ID: id.String(), Duplicate: duplicates > 0, Unheard: unheard > 0}
		httpcall.WriteJSON(t, http.StatusCreated, stored)
		return nil
	})
}

func parseMessage(text []byte) (m client.Message, err error) {
	if _, err := fieldsIn(text); err != nil {
		return m, err
	}
	o, err := decodeOptions[PutOptions](text)
	if err != nil {
		return m, err
	}
	m = client.Message{
		Type: o.Type, ReplyTo: o.ReplyTo, Properties: maps.Clone(o.Properties),
		ContentType: o.ContentType, Format: o.Format, CCSID: o.CCSID, Encoding: o.Encoding,
		Kind: o.Kind, Feedback: o.Feedback, Identity: (*client.Identity)(o.Identity),
		Supersede: o.Supersede, Retain: o.Retain,
	}
	if o.Priority != nil {
		m.Priority = *o.Priority
		m.ExactPriority = true
	}
	switch {
	case o.Persistent == nil:
	case *o.Persistent:
		m.Persistence = client.Persistent
	default:
		m.Persistence = client.NonPersistent
	}
	err = cmp.Or(o.setBody(&m), o.setIDs(&m), o.setTimes(&m), o.setTypes(&m), o.setReports(&m))
	return m, err
}

func (o *PutOptions) setBody(m *client.Message) (err error) {
	if o.Text == nil {
		m.Body, err = eitherForm("body", o.Body, o.BodyBase64)
		return err
	}
	if o.Body != nil || o.BodyBase64 != nil {
		return wire.Errorf(wire.BadOption, "the message has both text and a body: give one")
	}
	body, ok := gateway.LabelOf(m).Encode(*o.Text)
	if !ok {
		return wire.Errorf(wire.BadOption,
			"the text cannot be converted to the message's charset: use UTF-8, or give body_base64")
	}
	m.Body = body
	return nil
}

func (o *PutOptions) setIDs(m *client.Message) error {
	var badCorrelID, badOwnID, badGroup error
	m.CorrelID, badCorrelID = eitherForm("correl_id", o.CorrelID, o.CorrelIDBase64)
	m.OwnID, badOwnID = eitherForm("own_id", o.OwnID, o.OwnIDBase64)
	if g := o.Group; g != nil {
		m.Group = &client.Group{Seq: g.Seq, Last: g.Last}
		m.Group.ID, badGroup = eitherForm("id", g.ID, g.IDBase64)
	}
	return cmp.Or(badCorrelID, badOwnID, badGroup)
}

func eitherForm(name string, text *string, data []byte) ([]byte, error) {
	switch {
	case text == nil:
		return data, nil
	case data != nil:
		return nil, wire.Errorf(wire.BadOption, "the message has both %s and %[1]s_base64: give one", name)
	}
	return []byte(*text), nil
}

func (o *PutOptions) setTimes(m *client.Message) error {
	var badExpiry, badDelay error
	m.Expiry, badExpiry = spanOf("expiry_seconds", o.ExpirySeconds, longestExpiry)
	m.Delay, badDelay = spanOf("delay_seconds", o.DelaySeconds, wire.MaxDelay)
	return cmp.Or(badExpiry, badDelay)
}

func spanOf(name string, seconds float64, most time.Duration) (time.Duration, error) {
	switch {
	case seconds < 0 || seconds > most.Seconds():
		return 0, wire.Errorf(wire.BadOption, "%s %g is not valid: use 0 to %.0f", name, seconds, most.Seconds())
	case seconds == 0:
		return 0, nil
	}
	return max(time.Duration(seconds*float64(time.Second)), time.Millisecond), nil
}

func (o *PutOptions) setTypes(m *client.Message) error {
	for name, typeName := range o.PropertyTypes {
		text, found := o.Properties[name]
		if !found {
			return wire.Errorf(wire.BadOption, "property_types has %.64q, and properties does not: add it there", name)
		}
		t, err := gateway.TypeNamed(typeName)
		if err != nil {
			return err
		}
		value, err := client.ParseValue(client.ValueType(t), text)
		if err != nil {
			return wire.Errorf(wire.BadOption, "property %.64q: %v", name, err)
		}
		m.SetProperty(name, value)
	}
	return nil
}

func (o *PutOptions) setReports(m *client.Message) error {
	reports, err := wire.ParseReports(strings.Join(o.Report, ","))
	if err != nil {
		return wire.Errorf(wire.BadOption, "%v", err)
	}
	m.Report = client.Reports(reports)
	return nil
}
