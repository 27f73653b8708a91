package main

import (
	"encoding/hex"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// readOptions are the flags that get and browse share.
type readOptions struct {
	count        int
	all, lines   bool
	mtype        int64
	id, correlID string

	flags     *pflag.FlagSet
	selectors []client.Selector
}

func (o *readOptions) addTo(command *cobra.Command) {
	o.flags = command.Flags()
	command.Flags().IntVarP(&o.count, "count", "n", 1, "how many messages, at most")
	command.Flags().BoolVar(&o.all, "all", false, "every message")
	command.Flags().BoolVar(&o.lines, "lines", false, "end each body with a newline")
	command.Flags().Int64Var(&o.mtype, "type", 0, "select as msgrcv does: `n` for that type, or -n for the lowest type up to n")
	command.Flags().StringVar(&o.id, "id", "", "select the message with this id, as --json shows it")
	command.Flags().StringVar(&o.correlID, "correl-id", "", "select the messages with this correlation `id`")
	command.MarkFlagsMutuallyExclusive("count", "all")
}

// limit checks the options, and returns how many messages to read, or 0 for all.
func (o *readOptions) limit() (int, error) {
	for _, name := range []string{"id", "correl-id"} {
		if flag := o.flags.Lookup(name); flag.Changed && flag.Value.String() == "" { // which would select any message
			return 0, usageErrorf("--%s is empty", name)
		}
	}
	o.selectors = []client.Selector{client.OfType(o.mtype), client.WithCorrelID([]byte(o.correlID))}
	if o.id != "" {
		id, err := hex.DecodeString(o.id)
		if err != nil || len(id) != len(client.ID{}) {
			return 0, usageErrorf("--id %.64q is not 48 hex digits", o.id)
		}
		o.selectors = append(o.selectors, client.WithID(client.ID(id)))
	}
	if o.all {
		return 0, nil
	}
	if o.count < 1 {
		return 0, usageErrorf("--count %d is not valid: use 1 or more, or --all", o.count)
	}
	return o.count, nil
}

// messageJSON is a message as --json prints it. Bytes that are not UTF-8 go in
// the field whose name ends in _base64.
type messageJSON struct {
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
	Destination    string            `json:"destination,omitempty"`
	DeadLetter     *deadLetterJSON   `json:"dead_letter,omitempty"`
	Length         int               `json:"length"`
	Body           *string           `json:"body,omitempty"`
	BodyBase64     []byte            `json:"body_base64,omitempty"`
}

type deadLetterJSON struct {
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

func (a *app) render(m *client.Message, o *readOptions) ([]byte, error) {
	if !a.json {
		if o.lines {
			return append(m.Body, '\n'), nil
		}
		return m.Body, nil
	}
	shown := messageJSON{
		Type: m.Type, Priority: m.Priority, Persistent: m.Persistence == client.Persistent,
		ReplyTo: m.ReplyTo, Properties: m.Properties, PutTime: m.PutTime, User: m.User, Origin: m.Origin, Backouts: m.Backouts,
		Destination: m.Destination, DeadLetter: (*deadLetterJSON)(m.DeadLetter), Length: len(m.Body), ExpirySeconds: m.Expiry.Seconds(),
	}
	if m.ID != (client.ID{}) { // as it is from a kernel queue
		shown.ID = m.ID.String()
	}
	if shown.Body, shown.BodyBase64 = textOrBytes(m.Body); len(m.CorrelID) > 0 {
		shown.CorrelID, shown.CorrelIDBase64 = textOrBytes(m.CorrelID)
	}
	text, err := json.Marshal(shown)
	return append(text, '\n'), err
}

func errNoMessage(queue string) error { return wire.Errorf(wire.NoMessage, "no message on %s", queue) }
