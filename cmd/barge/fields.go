package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/produce"
	"github.com/bargemq/barge/ipc/wire"
)

// maxGroupSeq is IBM MQ's, and leaves room to count lines up from it.
const maxGroupSeq = 999_999_999

// messageFlags are the flags that put and request share.
type messageFlags struct {
	flags      *pflag.FlagSet
	options    produce.Options // for the flags that need no parsing
	persistent bool
	correlID   string
	properties []string
	typed      []string
	reports    []string
	kind       string
	ownID      string
	groupID    string
	group      client.Group
}

func addMessageFlags(flags *pflag.FlagSet) *messageFlags {
	f := &messageFlags{flags: flags}
	m := &f.options.Message
	source := &f.options.Source
	flags.StringVarP(&source.File, "file", "f", "", "read the body from this `file`")
	flags.BoolVar(&f.persistent, "persistent", false,
		"whether it outlives a restart; also --persistent=false (default: as the queue says)")
	flags.DurationVar(&m.Expiry, "expiry", 0, "how long until it is deleted unread")
	flags.Int64Var(&m.Type, "type", 1, "the message's type, 1 or more")
	flags.IntVar(&m.Priority, "priority", 0, "0 to 9; the higher are delivered first (default: as the queue says)")
	flags.StringVar(&f.correlID, "correl-id", "", "a correlation `id`")
	flags.StringVar(&m.ReplyTo, "reply-to", "", "the `address` for a reply, and for reports")
	flags.StringArrayVar(&f.properties, "property", nil, "a property of text, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&f.typed, "typed-property", nil,
		"a property as `NAME:TYPE=VALUE`, of a type such as int, float or bool; may be repeated")
	flags.StringArrayVar(&source.Attach, "attach", nil, "send this `file` with the message; may be repeated")
	flags.StringVar(&m.Key, "key", "", "store it once, however often it is put with this `key`")
	flags.StringArrayVar(&f.reports, "report", nil, "ask for word of these `events`: "+wire.AllReports.String())

	flags.StringVar(&m.ContentType, "content-type", "", "the body's media `type`, such as application/json")
	flags.StringVar(&m.Format, "format", "", "the body's format as IBM MQ has it, a `name` such as MQSTR")
	flags.Uint32Var(&m.CCSID, "ccsid", 0, "the `number` of the body's character set, such as 1208 for UTF-8")
	flags.Uint32Var(&m.Encoding, "encoding", 0, "how the body writes numbers, as IBM MQ's `code`, such as 546")
	flags.StringVar(&f.kind, "kind", "", "what it is for: request, reply, report, datagram or a number")
	flags.StringVar(&f.ownID, "own-id", "", "your own `id` for the message, beside Barge's")
	flags.StringVar(&f.groupID, "group", "", "the `id` of the group that it belongs to")
	flags.Uint32Var(&f.group.Seq, "group-seq", 0, "its `place` in that group, from 1")
	flags.BoolVar(&f.group.Last, "group-last", false, "it is the last of that group")
	return f
}

// parse checks the flags, and joins them with the arguments ADDRESS and TEXT.
func (f *messageFlags) parse(args []string, asJSON bool) (produce.Options, error) {
	o := f.options
	m := &o.Message
	if err := checkPersistentSpelling(os.Args); err != nil {
		return o, err
	}
	if name, ok := givenEmpty(f.flags, "key", "kind", "own-id", "group", "supersede"); ok {
		return o, exit.Usagef("--%s is empty", name)
	}
	if m.Type < 1 {
		return o, exit.Usagef("--type %d is not valid: use 1 or more", m.Type)
	}
	o.Address = args[0]
	o.Source.Text = optional(args, 1)
	o.JSON = asJSON
	m.CorrelID = []byte(f.correlID)
	m.OwnID = []byte(f.ownID)
	m.ExactPriority = f.flags.Changed("priority")
	if f.persistent {
		m.Persistence = client.Persistent
	} else if f.flags.Changed("persistent") {
		m.Persistence = client.NonPersistent
	}
	for _, set := range []func(*client.Message) error{f.setProperties, f.setReports, f.setKind, f.setGroup} {
		if err := set(m); err != nil {
			return o, err
		}
	}
	return o, nil
}

// checkPersistentSpelling refuses `--persistent false`, which would put a persistent message whose body is "false".
func checkPersistentSpelling(argv []string) error {
	at := slices.Index(argv, "--persistent")
	if at <= 0 || at+1 == len(argv) {
		return nil
	}
	next := argv[at+1]
	if next == "true" || next == "false" {
		return exit.Usagef(
			"write --persistent=%s, with the equals sign; for that word as the body, put it before the flag", next)
	}
	return nil
}

func (f *messageFlags) setProperties(m *client.Message) error {
	for _, text := range f.properties {
		name, value, ok := strings.Cut(text, "=")
		_, repeated := m.Properties[name]
		if !ok || name == "" || repeated {
			return exit.Usagef("--property %q: use NAME=VALUE, and each name once", text)
		}
		m.SetProperty(name, client.String(value))
	}
	for _, text := range f.typed {
		name, value, err := produce.ParseTypedProperty(text)
		if err != nil {
			return err
		}
		if _, repeated := m.Properties[name]; repeated {
			return exit.Usagef("--typed-property %.80q: use each name once", text)
		}
		m.SetProperty(name, value)
	}
	return nil
}

func (f *messageFlags) setReports(m *client.Message) error {
	for _, list := range f.reports {
		reports, err := wire.ParseReports(list)
		if err != nil {
			return exit.Usagef("--report: %v", err)
		}
		if reports == 0 {
			return exit.Usagef("--report is empty")
		}
		m.Report |= client.Reports(reports)
	}
	return nil
}

func (f *messageFlags) setKind(m *client.Message) error {
	if f.kind == "" {
		return nil
	}
	number, err := strconv.ParseUint(f.kind, 10, 32)
	if err == nil {
		m.Kind = client.Kind(number)
		return nil
	}
	for _, kind := range []client.Kind{client.KindRequest, client.KindReply, client.KindReport, client.KindDatagram} {
		if kind.String() == f.kind {
			m.Kind = kind
			return nil
		}
	}
	return exit.Usagef("--kind %.64q is not valid: use request, reply, report, datagram or a number", f.kind)
}

func (f *messageFlags) setGroup(m *client.Message) error {
	switch {
	case f.flags.Changed("group-seq") && (f.group.Seq < 1 || f.group.Seq > maxGroupSeq):
		return exit.Usagef("--group-seq %d is not valid: use 1 to %d", f.group.Seq, maxGroupSeq)
	case f.groupID != "":
		m.Group = &client.Group{ID: []byte(f.groupID), Seq: f.group.Seq, Last: f.group.Last}
	case f.group.Seq != 0 || f.group.Last:
		return exit.Usagef("--group-seq and --group-last need --group ID")
	}
	return nil
}
