//go:build system

package mqi

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/test/harness"
)

// A letter is what every interface can say of a message, in one form.
type letter struct {
	Body              string
	IsText            bool
	ID                string // the producer's own, or else Barge's
	CorrelID, ReplyTo string
	Properties        []string // the names of those that are right
}

// A property is one that every letter has. Each interface has its own name for the type.
type property struct {
	name, text     string
	kind           client.ValueType
	inREST, inRFH2 string
	inAMQP         any
}

var properties = []property{
	{"region", "north", client.StringType, "string", "string", "north"},
	{"digits", "007", client.StringType, "string", "string", "007"},
	{"rush", "true", client.BoolType, "boolean", "boolean", true},
	{"level", "-3", client.Int8Type, "byte", "i1", int8(-3)},
	{"count", "5", client.Int32Type, "integer", "i4", int32(5)},
	{"total", "9007199254740993", client.Int64Type, "long", "i8", int64(9007199254740993)},
	{"rate", "1.5", client.Float64Type, "double", "r8", 1.5},
}

// propertiesWhere returns the names of the properties that a message has, with the right type and value.
func propertiesWhere(has func(property) bool) (names []string) {
	for _, p := range properties {
		if has(p) {
			names = append(names, p.name)
		}
	}
	return names
}

// idFrom undoes the ways in which an interface writes an id: in hex, or padded.
func idFrom(shown string) string {
	digits, inHex := strings.CutPrefix(shown, "ID:")
	decoded, err := hex.DecodeString(digits)
	if inHex && err == nil {
		shown = string(decoded)
	}
	return strings.TrimRight(shown, "\x00")
}

func (l letter) contentType() string {
	if l.IsText {
		return "text/plain;charset=utf-8"
	}
	return "application/octet-stream"
}

// An exchange is an interface's put to Q and its get from there.
type exchange struct {
	put      func(t *testing.T, l letter)
	get      func(t *testing.T) letter
	givesIDs bool
}

func TestSameMessageThroughEveryInterface(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ANONYMOUS", "Q", "all")
	exchanges := map[string]exchange{
		"AMQP": byAMQP(f), "STOMP": bySTOMP(f), "REST": byREST(f), "Go": byGo(f.Dial()), "command": byCommand(f),
		"MQI": byMQI(newCaller(t, at(f.Manager)...)),
	}
	for from, producer := range exchanges {
		for to, consumer := range exchanges {
			t.Run(from+" to "+to, func(t *testing.T) {
				f.Barge("queue", "clear", "Q")
				for _, l := range []letter{{Body: "café", IsText: true}, {Body: "\x00\xff\r\n"}, {Body: "not text"}} {
					l.ID = "own id"
					l.CorrelID = "order 7"
					l.ReplyTo = "BACK@QM1"
					l.Properties = propertiesWhere(func(property) bool { return true })
					producer.put(t, l)
					if !producer.givesIDs {
						l.ID = firstID(t, f.Dial())
					}
					require.Equal(t, l, consumer.get(t))
					f.AwaitDepth("Q", 0)
				}
			})
		}
	}
}

func firstID(t *testing.T, conn *client.Conn) string {
	for m, err := range conn.Browse(t.Context(), "Q") {
		require.NoError(t, err)
		return idFrom("ID:" + m.ID.String())
	}
	return ""
}

func byAMQP(f harness.SecuredManager) exchange {
	put := func(t *testing.T, l letter) {
		m := harness.AMQPMessage{Body: l.Body, ID: l.ID, CorrelationID: l.CorrelID, ReplyTo: l.ReplyTo}
		if !l.IsText {
			m.Body = []byte(l.Body)
			m.ContentType = harness.AMQPSymbol(l.contentType())
		}
		m.Properties = harness.AMQPMap{}
		for _, p := range properties {
			m.Properties[p.name] = p.inAMQP
		}
		harness.ConnectAMQP(t, f.Plain).Sender("Q").Put(m)
	}
	get := func(t *testing.T) letter {
		m := harness.ConnectAMQP(t, f.Plain).Receiver("Q").Take()
		_, isText := m.Body.(string)
		return letter{
			fmt.Sprintf("%s", m.Body), isText, idFrom(m.ID), idFrom(m.CorrelationID), m.ReplyTo,
			propertiesWhere(func(p property) bool { return m.Properties[p.name] == p.inAMQP }),
		}
	}
	return exchange{put, get, true}
}

func bySTOMP(f harness.SecuredManager) exchange {
	put := func(t *testing.T, l letter) {
		headers := []string{
			"content-type:" + l.contentType(), "content-length:" + strconv.Itoa(len(l.Body)),
			"correlation-id:" + l.CorrelID, "reply-to:/queue/" + l.ReplyTo,
		}
		var types []string
		for _, p := range properties {
			headers = append(headers, p.name+":"+p.text)
			types = append(types, p.name+"="+p.kind.String())
		}
		headers = append(headers, "barge-types:"+strings.Join(types, ","))
		harness.ConnectSTOMP(t, f.Plain).Do(harness.SendTo("Q", l.Body, headers...))
	}
	get := func(t *testing.T) letter {
		c := harness.ConnectSTOMP(t, f.Plain)
		c.Subscribe("Q", "auto")
		m := c.Expect("MESSAGE")
		c.Do(harness.Frame("DISCONNECT", ""))
		types := map[string]string{}
		for pair := range strings.SplitSeq(m.Headers["barge-property-types"], ",") {
			name, kind, _ := strings.Cut(pair, "=")
			types[name] = kind
		}
		contentType := m.Headers["content-type"]
		return letter{
			m.Body, strings.HasPrefix(contentType, "text/") || contentType == "" && utf8.ValidString(m.Body),
			idFrom(cmp.Or(m.Headers["barge-own-id"], "ID:"+m.Headers["barge-id"])), m.Headers["correlation-id"],
			strings.TrimPrefix(m.Headers["reply-to"], "/queue/"),
			propertiesWhere(func(p property) bool {
				return m.Headers[p.name] == p.text && cmp.Or(types[p.name], "string") == p.kind.String()
			}),
		}
	}
	return exchange{put, get, false}
}

func (p property) asREST() string {
	if p.kind == client.StringType {
		return fmt.Sprintf("%s;%q;string", p.name, p.text)
	}
	return p.name + ";" + p.text + ";" + p.inREST
}

func byREST(f harness.SecuredManager) exchange {
	put := func(t *testing.T, l letter) {
		var all []string
		for _, p := range properties {
			all = append(all, p.asREST())
		}
		harness.NewHTTPClient(t, f.Plain).With(harness.CSRFHeader, "").With("Content-Type", l.contentType()).
			With("ibm-mq-md-correlationId", l.CorrelID).With("ibm-mq-md-replyTo", l.ReplyTo).
			With("ibm-mq-usr", strings.Join(all, ",")).Do("POST", harness.RESTQ, l.Body).RequireThat(201, "")
	}
	get := func(t *testing.T) letter {
		r := harness.NewHTTPClient(t, f.Plain).With(harness.CSRFHeader, "").Do("DELETE", harness.RESTQ, "")
		r.RequireThat(200, "")
		all := strings.Split(r.Header.Get("ibm-mq-usr"), ",")
		return letter{
			r.Body, strings.HasPrefix(r.Header.Get("Content-Type"), "text/"),
			idFrom(cmp.Or(r.Header.Get("barge-own-id"), r.Header.Get("ibm-mq-md-messageId"))),
			idFrom(r.Header.Get("ibm-mq-md-correlationId")),
			r.Header.Get("ibm-mq-md-replyTo"),
			propertiesWhere(func(p property) bool { return slices.Contains(all, p.asREST()) }),
		}
	}
	return exchange{put, get, false}
}

func byGo(conn *client.Conn) exchange {
	put := func(t *testing.T, l letter) {
		m := client.Message{
			Body: []byte(l.Body), ContentType: l.contentType(), OwnID: []byte(l.ID), CorrelID: []byte(l.CorrelID),
			ReplyTo: l.ReplyTo,
		}
		for _, p := range properties {
			value, err := client.ParseValue(p.kind, p.text)
			require.NoError(t, err)
			m.SetProperty(p.name, value)
		}
		_, err := conn.Put(t.Context(), "Q", m)
		require.NoError(t, err)
	}
	get := func(t *testing.T) letter {
		m, err := conn.Get(t.Context(), "Q", 0)
		require.NoError(t, err)
		_, isText := m.Text()
		return letter{
			string(m.Body), isText, idFrom(cmp.Or(string(m.OwnID), "ID:"+m.ID.String())), idFrom(string(m.CorrelID)),
			m.ReplyTo,
			propertiesWhere(func(p property) bool {
				value, _ := m.Property(p.name)
				return value.Type() == p.kind && value.String() == p.text
			}),
		}
	}
	return exchange{put, get, true}
}

// either returns a field that JSON has as text, or else in base 64.
func either(text *string, encoded []byte) string {
	if text != nil {
		return *text
	}
	return string(encoded)
}

func byCommand(f harness.SecuredManager) exchange {
	put := func(t *testing.T, l letter) {
		cmd := f.Command("put", "Q", "--content-type", l.contentType(), "--own-id", l.ID, "--correl-id", l.CorrelID,
			"--reply-to", l.ReplyTo)
		for _, p := range properties {
			cmd.Args = append(cmd.Args, "--typed-property", fmt.Sprintf("%s:%s=%s", p.name, p.kind, p.text))
		}
		cmd.Stdin = strings.NewReader(l.Body)
		output(t, cmd)
	}
	get := func(t *testing.T) letter {
		var m messagejson.Message
		require.NoError(t, json.Unmarshal([]byte(output(t, f.Command("get", "Q", "--json"))), &m))
		return letter{
			either(m.Body, m.BodyBase64), m.Body != nil && !m.Binary,
			idFrom(cmp.Or(either(m.OwnID, m.OwnIDBase64), "ID:"+m.ID)), idFrom(either(m.CorrelID, m.CorrelIDBase64)),
			m.ReplyTo,
			propertiesWhere(func(p property) bool {
				return m.Properties[p.name] == p.text && cmp.Or(m.PropertyTypes[p.name], "string") == p.kind.String()
			}),
		}
	}
	return exchange{put, get, true}
}

// An rfh2 is the start of an MQRFH2, as far as the length of its first folder.
type rfh2 struct {
	StrucID                           [4]byte
	Version, Length, Encoding, CCSID  int32
	Format                            [8]byte
	Flags, FoldersCCSID, FolderLength int32
}

func (p property) asRFH2() string {
	if p.kind == client.StringType {
		return fmt.Sprintf("<%s>%s</%[1]s>", p.name, p.text)
	}
	text := strings.Replace(p.text, "true", "1", 1)
	return fmt.Sprintf("<%s dt=%q>%s</%[1]s>", p.name, p.inRFH2, text)
}

func byMQI(c caller) exchange {
	put := func(t *testing.T, l letter) {
		d := plainDescriptor()
		pad(d.Format[:], "MQHRF2")
		copy(d.MsgID[:], l.ID)
		copy(d.CorrelID[:], l.CorrelID)
		queue, manager, _ := strings.Cut(l.ReplyTo, "@")
		pad(d.ReplyToQ[:], queue)
		pad(d.ReplyToQMgr[:], manager)

		folder := "<usr>"
		for _, p := range properties {
			folder += p.asRFH2()
		}
		folder += "</usr>"
		folder += strings.Repeat(" ", -len(folder)&3)
		h := rfh2{Version: 2, Encoding: 546, CCSID: 1208, FoldersCCSID: 1208, FolderLength: int32(len(folder))}
		h.Length = int32(binary.Size(h)) + h.FolderLength
		pad(h.StrucID[:], "RFH")
		pad(h.Format[:], map[bool]string{true: "MQSTR"}[l.IsText])
		header, err := binary.Append(nil, binary.NativeEndian, h)
		require.NoError(t, err)
		require.Empty(t, caller{t, c.program, c.env}.put("Q", d, string(header)+folder+l.Body))
	}
	get := func(t *testing.T) letter {
		d, data := caller{t, c.program, c.env}.get()
		require.Equal(t, "MQHRF2  ", string(d.Format[:]))
		var h rfh2
		_, err := binary.Decode([]byte(data), binary.NativeEndian, &h)
		require.NoError(t, err)
		return letter{
			data[h.Length:], string(h.Format[:]) == "MQSTR   ",
			idFrom(string(d.MsgID[:])), idFrom(string(d.CorrelID[:])), d.replyTo(),
			propertiesWhere(func(p property) bool { return strings.Contains(data[:h.Length], p.asRFH2()) }),
		}
	}
	return exchange{put, get, true}
}
