package main

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// messageOptions are the flags that put and request share.
type messageOptions struct {
	file       string
	persistent bool
	correlID   string
	properties []string
	attach     []string
	message    client.Message

	flags *pflag.FlagSet
}

func (o *messageOptions) addTo(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVarP(&o.file, "file", "f", "", "read the body from this `file`")
	flags.BoolVar(&o.persistent, "persistent", false, "whether it outlives a restart; also --persistent=false (default: as the queue says)")
	flags.DurationVar(&o.message.Expiry, "expiry", 0, "how long until it is deleted unread")
	flags.Int64Var(&o.message.Type, "type", 1, "the message's type, 1 or more")
	flags.IntVar(&o.message.Priority, "priority", 0, "0 to 9; the higher are delivered first")
	flags.StringVar(&o.correlID, "correl-id", "", "a correlation `id`")
	flags.StringVar(&o.message.ReplyTo, "reply-to", "", "the `address` for a reply")
	flags.StringArrayVar(&o.properties, "property", nil, "a property, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&o.attach, "attach", nil, "send this `file` with the message; may be repeated")
}

// open completes o.message from the flags, and returns the source of the body.
func (o *messageOptions) open(text []string) (io.ReadCloser, error) {
	if err := o.describe(); err != nil {
		return nil, err
	}
	return o.source(text)
}

func (o *messageOptions) source(text []string) (io.ReadCloser, error) {
	switch {
	case len(text) > 0 && o.file != "":
		return nil, usageErrorf("give the body as TEXT or with --file, not both")
	case len(text) > 0:
		return io.NopCloser(strings.NewReader(text[0])), nil
	case o.file != "" && o.file != "-":
		return os.Open(o.file)
	case o.file == "-" && slices.ContainsFunc(o.attach, isStandardInput):
		return nil, usageErrorf("standard input cannot be both the body and an attachment: leave out --file -")
	case o.file == "" && len(o.attach) > 0 && (term.IsTerminal(0) || slices.ContainsFunc(o.attach, isStandardInput)):
		return io.NopCloser(strings.NewReader("")), nil // the files are the message
	}
	return os.Stdin, nil
}

// isStandardInput reports whether reading a body from standard input would use up the file at path.
func isStandardInput(path string) bool {
	if path == "/dev/stdin" {
		return true
	}
	file, fileErr := os.Stat(path)
	input, inputErr := os.Stdin.Stat()
	return fileErr == nil && inputErr == nil && os.SameFile(file, input) && !input.Mode().IsRegular()
}

func (o *messageOptions) describe() error {
	m := &o.message
	if at := slices.Index(os.Args, "--persistent"); at > 0 && at+1 < len(os.Args) && (os.Args[at+1] == "true" || os.Args[at+1] == "false") {
		return usageErrorf("write --persistent=%s, with the equals sign; for that word as the body, put it before the flag", os.Args[at+1])
	}
	if m.Type < 1 {
		return usageErrorf("--type %d is not valid: use 1 or more", m.Type)
	}
	if o.flags.Changed("persistent") {
		if m.Persistence = client.NonPersistent; o.persistent {
			m.Persistence = client.Persistent
		}
	}
	m.CorrelID, m.Properties = []byte(o.correlID), map[string]string{}
	for _, property := range o.properties {
		name, value, ok := strings.Cut(property, "=")
		if _, repeated := m.Properties[name]; !ok || name == "" || repeated {
			return usageErrorf("--property %q: use NAME=VALUE, and each name once", property)
		}
		m.Properties[name] = value
	}
	return nil
}

var errTooLong = wire.Errorf(wire.TooLong, "the body is over %d MiB, the most that any queue takes: send it with --attach", wire.MaxBody>>20)

func (o *messageOptions) readBody(input io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(input, wire.MaxBody+1))
	if len(body) > wire.MaxBody {
		return nil, errTooLong
	}
	// In a loop that reads names, this has just taken the rest of them.
	if input == os.Stdin && o.file == "" && len(o.attach) > 0 && len(body) > 0 {
		note("took the body, %s, from standard input: give '' as TEXT for no body, or --file - to mean this",
			english.Plural(len(body), "byte", ""))
	}
	return body, err
}
