package message

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/internal/selector"
	wirecodec "github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	. "github.com/bargemq/barge/listener/internal/amqp/codec/codectest" //nolint:revive // frames read better bare
	"github.com/bargemq/barge/listener/internal/gateway"
)

var now = time.UnixMilli(1_800_000_000_000)

// read gives a Reader the body in pieces of a size.
func read(data []byte, size int, requests *Requests) (*wire.Put, error) {
	var r Reader
	rest, err := r.ReadHead(data, now, requests)
	m := &r.Put.Message
	for final := false; err == nil && !final; {
		piece := bytes.Clone(rest[:min(size, len(rest))])
		rest = rest[len(piece):]
		final = len(rest) == 0
		err = r.ReadBody(piece, final, func(piece []byte) { m.Body = append(m.Body, piece...) })
		clear(piece) // as the next frame would
	}
	if err != nil {
		return nil, err
	}
	return &r.Put, r.Finish()
}

func mustRead(t *testing.T, sections ...codec.Value) *wire.Put {
	put, err := read(slices.Concat(sections...), 1<<20, new(Requests))
	require.NoError(t, err)
	require.NoError(t, put.Message.CheckHeader())
	return put
}

// write returns the sections that follow the header, for a consumer at QM1.
func write(t *testing.T, m *wire.Message, requests *Requests) []byte {
	w := Writer{Manager: "QM1", Requests: requests}
	data, _ := w.Begin(nil, &wire.Delivery{}, m, m.Body)
	_, rest, err := codec.Split(data)
	require.NoError(t, err)
	return rest
}

func show(t *testing.T, data []byte) (sections []string) {
	for len(data) > 0 {
		section, rest, err := codec.Split(data)
		require.NoError(t, err)
		sections = append(sections, Show(section))
		data = rest
	}
	return sections
}

func properties(fields ...codec.Value) codec.Value { return List(codec.Properties, fields...) }
func value(v codec.Value) codec.Value              { return Describe(codec.BodyValue, v) }
func data(text string) codec.Value                 { return Describe(codec.Data, Binary(text)) }

func annotations(entries ...codec.Value) codec.Value {
	return Describe(codec.MessageAnnotations, Map(entries...))
}

func applicationProperties(entries ...codec.Value) codec.Value {
	return Describe(codec.ApplicationProperties, Map(entries...))
}

var everyType = []struct {
	value codec.Value
	seen  string
}{
	{Null, "null "}, {True, "bool true"}, {Number(codec.Boolean, 0), "bool false"},
	{Number(codec.Ubyte, 255), "int16 255"}, {Number(codec.Ushort, 65535), "int32 65535"},
	{Uint(0), "int64 0"}, {Number(codec.Uint, 7), "int64 7"},
	{Number(codec.Ulong, 1<<63), "string 9223372036854775808"},
	{Number(codec.Byte, 0x80), "int8 -128"}, {Number(codec.Short, 0xffff), "int16 -1"},
	{Number(codec.SmallInt, 0xff), "int32 -1"}, {Number(codec.SmallLong, 5), "int64 5"},
	{Number(codec.Timestamp, 1234), "int64 1234"},
	{Number(codec.Float, 0x3dcccccd), "float32 0.1"}, {Number(codec.Double, 1<<63), "float64 -0"},
	{Number(codec.Double, doubleNaN), "float64 NaN"}, {Number(codec.Float, floatNaN+1), "bytes 727fc00001"},
	{Number(codec.Char, 'é'), "string é"}, {Number(codec.Decimal32, 1), "bytes 7400000001"},
	{Text(codec.UUID, "0123456789abcdef"), "string 30313233-3435-3637-3839-616263646566"},
	{Binary("\x00\xff"), "bytes 00ff"}, {Text(codec.String32, "a-b"), "string a-b"}, {Symbol("s"), "string s"},
	{Compound(codec.List8, True), "bytes c0020141"},
}

func TestAPropertyOfEachTypeIsSeenByOthersAndComesBackTheSame(t *testing.T) {
	for _, c := range everyType {
		sent := applicationProperties(String("p"), c.value)
		m := mustRead(t, sent).Message
		h := wire.DecodeHeader(m.Header)
		require.Equal(t, c.seen, h.TypeOf(0).String()+" "+m.Properties[0].Value)
		require.Equal(t, []byte(sent), write(t, &m, nil))
	}
}

var everyBody = []struct {
	sections    []codec.Value
	body, label string
}{
	{nil, "", ""},
	{[]codec.Value{value(Null)}, "", ""},
	{[]codec.Value{value(String("héllo"))}, "héllo", "text/plain;charset=utf-8"},
	{[]codec.Value{value(Binary("text"))}, "text", bytesType},
	{[]codec.Value{data("ab"), data(""), data("c"), Describe(codec.Footer, Map())}, "abc", ""},
	{[]codec.Value{value(Map(String("k"), True))}, string(value(Map(String("k"), True))), sectionsType},
	{
		[]codec.Value{List(codec.Sequence, True), List(codec.Sequence)},
		string(List(codec.Sequence, True)) + string(List(codec.Sequence)), sectionsType,
	},
}

func TestEachKindOfBodyIsSeenByOthersAndComesBackTheSame(t *testing.T) {
	for _, c := range everyBody {
		m := mustRead(t, c.sections...).Message
		h := wire.DecodeHeader(m.Header)
		require.Equal(t, c.body, string(m.Body))
		require.Equal(t, c.label, gateway.LabelIn(&h).FullContentType())
		require.Equal(t, string(slices.Concat(c.sections...)), string(write(t, &m, nil)))
	}
}

func TestTheHeaderAndAnnotationsSayHowToPut(t *testing.T) {
	jms := annotations(Symbol(jmsKindAnnotation), Number(codec.Byte, 5))
	require.Equal(t, wire.AsQueue, mustRead(t).Persistence)
	require.Equal(t, wire.NonPersistent, mustRead(t, jms).Persistence)
	require.Equal(t, wire.NonPersistent, mustRead(t, List(codec.Header)).Persistence)
	require.Equal(t, uint8(4), mustRead(t).Message.Priority)

	put := mustRead(t, List(codec.Header, True, Number(codec.Ubyte, 200), Uint(1500)), jms)
	require.Equal(t, wire.Persistent, put.Persistence)
	require.Equal(t, uint8(9), put.Message.Priority)
	require.Equal(t, 1500*time.Millisecond, put.Lifetime)

	at := func(d time.Duration) codec.Value { return Number(codec.Timestamp, uint64(now.Add(d).UnixMilli())) }
	expiring := func(d time.Duration) codec.Value { return properties(append(make([]codec.Value, 8), at(d))...) }
	require.Equal(t, time.Minute, mustRead(t, expiring(time.Minute)).Lifetime)
	require.Equal(t, wire.Lapsed, mustRead(t, expiring(-time.Minute)).Lifetime)
	require.Equal(t, time.Hour, mustRead(t, annotations(Symbol(deliveryTimeAnnotation), at(time.Hour))).Delay)
	require.Zero(t, mustRead(t, annotations(Symbol(deliveryTimeAnnotation), at(-time.Hour))).Delay)
	require.Equal(t, time.Second, mustRead(t, annotations(Symbol(deliveryDelayAnnotation), Uint(1000))).Delay)
}

func TestAPlainJMSMessageCanGoToAReleasedManager(t *testing.T) {
	m := mustRead(t, properties(String("ID:1"), Null, Null, String("order")), value(String("text"))).Message
	require.Equal(t, "ID:1", string(wire.DecodeHeader(m.Header).AMQPID))
	require.Equal(t, []wire.Property{{Name: "JMSType", Value: "order"}}, m.Properties)
	require.Empty(t, m.Indispensable())
}

func TestAKeyActsOnlyUntilItsMessageHasBeenDelivered(t *testing.T) {
	put := mustRead(t, applicationProperties(String("_AMQ_DUPL_ID"), String("k1")))
	require.Equal(t, "k1", put.Key)
	require.Empty(t, mustRead(t, write(t, &put.Message, nil)).Key)
}

func TestAReplyToGainsItsManagerOnlyAtAnother(t *testing.T) {
	m := mustRead(t, properties(Null, Null, Null, Null, String("R"), String("c"))).Message
	m.ReplyTo = "R@QM1"
	require.Equal(t, []string{"properties[- - - - R c]"}, show(t, write(t, &m, nil)))
	m.ReplyTo = "R@SHOP"
	require.Equal(t, []string{"properties[- - - - R@SHOP c]"}, show(t, write(t, &m, nil)))
}

func TestARequesterIsGivenBackTheIDThatAnMQIServerShortened(t *testing.T) {
	const id = "ID:7f1c1a52-9d0e-4b55-8a55-0d9c2f6f0c11:1:1:1-1"
	reply := wire.Message{Type: 1, CorrelID: wire.ShortID([]byte(id))}
	require.NotContains(t, show(t, write(t, &reply, new(Requests)))[0], id)

	var sent Requests
	_, err := read(properties(String(id), Null, Null, Null, String("R")), 1, &sent)
	require.NoError(t, err)
	require.Contains(t, show(t, write(t, &reply, &sent))[0], id)

	var selected Requests
	where, err := selector.Parse("JMSCorrelationID = '" + id + "'")
	require.NoError(t, err)
	selected.Expect(where)
	require.Contains(t, show(t, write(t, &reply, &selected))[0], id)
}

func TestABodyFromAnotherProtocolIsAStringOnlyIfItIsText(t *testing.T) {
	for _, c := range []struct {
		header      wire.Header
		body, shown string
	}{
		{wire.Header{}, "héllo", "amqp-valuehéllo"},
		{wire.Header{}, "\xff", "data<ff>"},
		{wire.Header{ContentType: "image/png"}, "a", "data<61>"},
		{wire.Header{Format: "MQSTR", CCSID: 37}, "\xc8\xc9", "amqp-valueHI"},
		{wire.Header{Format: "MQSTR"}, "\xff", "data<ff>"},
		{wire.Header{ContentType: sectionsType}, string(value(Map())), "amqp-value{}"},
		{wire.Header{ContentType: sectionsType}, "a", "data<61>"},
	} {
		m := wire.Message{Type: 1, Body: []byte(c.body), Header: c.header.Encode()}
		require.Equal(t, c.shown, show(t, write(t, &m, new(Requests)))[1])
	}
}

func TestAMessageThatBargeCannotKeepIsRefusedWithTheReason(t *testing.T) {
	long := String(strings.Repeat("x", maxForm))
	for reason, sections := range map[string][]codec.Value{
		"out of place":          {properties(), List(codec.Header)},
		"data:binary is out of": {value(Null), data("a")},
		"is not a map":          {Describe(codec.ApplicationProperties, True)},
		"is not a string":       {applicationProperties(True, True)},
		"over 256 properties":   {applicationProperties(slices.Repeat([]codec.Value{String("p"), True}, 257)...)},
		"over 256 data":         slices.Repeat([]codec.Value{data("a")}, 257),
		"over 6 KiB":            {annotations(Symbol("a"), long)},
		"cut short":             {data("abc")[:12]},
		"no descriptor":         {String("bare")},
		"give milliseconds":     {annotations(Symbol(deliveryDelayAnnotation), String("1s"))},
	} {
		_, err := read(slices.Concat(sections...), 1<<20, new(Requests))
		require.ErrorContains(t, err, reason)
	}
}

func TestAddressesAreReadAsEachClientWritesThem(t *testing.T) {
	for given, address := range map[string]string{
		"Q@HQ": "Q@HQ", "queue:///Q": "Q", "queue://HQ/Q": "Q@HQ", "queue://Q": "Q",
		"topic://a/b": "topic=a/b", "topic=a/b": "topic=a/b", "topic://a?targetClient=1": "topic://a?targetClient=1",
	} {
		require.Equal(t, address, AddressOf(given, false))
	}
	require.Equal(t, "topic=a.b", AddressOf("a.b", true))
	require.Equal(t, "topic=a", AddressOf("topic=a", true))
}

// asDelivered returns the sections that must come back: not the two that are for one hop, and the footer last.
func asDelivered(data []byte) (kept []byte) {
	var footer []byte
	for len(data) > 0 {
		outline, _ := codec.OutlineOf(data)
		switch outline.Descriptor {
		case codec.Header, codec.DeliveryAnnotations:
		case codec.Footer:
			footer = data[:outline.End]
		default:
			kept = append(kept, data[:outline.End]...)
		}
		data = data[outline.End:]
	}
	return append(kept, footer...)
}

func FuzzAMessageComesBackTheSameHoweverItIsCut(f *testing.F) {
	for _, c := range everyType {
		head := slices.Concat(List(codec.Header), annotations(Symbol("a"), c.value), properties(c.value))
		f.Add([]byte(slices.Concat(head, applicationProperties(String("p"), c.value), value(c.value))), 1)
	}
	for _, c := range everyBody {
		f.Add([]byte(slices.Concat(c.sections...)), 3)
	}
	f.Add([]byte(slices.Concat(data(strings.Repeat("a", 9000)), data(strings.Repeat("b", 9000)))), 700)
	f.Fuzz(func(t *testing.T, sent []byte, size int) {
		put, err := read(sent, max(size, 1), new(Requests))
		if err != nil || put.Key != "" {
			return
		}
		m := put.Message
		m.ReplyTo = ""
		w := Writer{}
		first := m.Body[:len(m.Body)/2]
		got, body := w.Begin(nil, &wire.Delivery{}, &m, first)
		got = body.Append(got, m.Body[len(first):])
		_, got, err = codec.Split(got)
		require.NoError(t, err)
		require.Equal(t, string(asDelivered(sent)), string(got))
	})
}

// Any producer can write any header, in Barge's own protocol.
func FuzzAnyMessageCanBeWritten(f *testing.F) {
	h := wire.Header{Types: []wire.ValueType{wire.Float32Value, 99}, OwnID: []byte{0xff}, GroupID: []byte("g")}
	f.Add(h.Encode(), []byte("body"), "p", "1.5")
	h.AMQP = new(wirecodec.Codec).Append(nil, &form{
		annotations: []byte{0}, properties: []byte{0xc0}, mapStart: []byte{0xc1}, codes: []byte{0x98, 0},
	})
	f.Add(h.Encode(), []byte(nil), "idempotency-key", "\xff")
	f.Fuzz(func(t *testing.T, header, body []byte, name, text string) {
		m := wire.Message{
			Type: 2, Header: header, Body: body, CorrelID: body, ReplyTo: cmp.Or(text, "R@HQ"), DeadText: text,
			Properties: []wire.Property{{Name: name, Value: text}, {Name: text, Value: name}},
		}
		written := write(t, &m, new(Requests))
		if len(wire.DecodeHeader(header).AMQP) == 0 {
			require.NotEmpty(t, show(t, written))
		}
	})
}
