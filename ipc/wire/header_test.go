package wire

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
)

// oneFieldEach says of each header whether a manager that lacks Headers may be sent it.
var oneFieldEach = []struct {
	Header
	matters bool
}{
	{Header{Types: []ValueType{TextValue, Int32Value}}, true},
	{Header{OwnID: []byte{0, 1}}, true},
	{Header{GroupID: []byte("g")}, true},
	{Header{GroupSeq: math.MaxUint32}, true},
	{Header{LastInGroup: true}, true},
	{Header{ContentType: "text/plain"}, false},
	{Header{Format: "MQSTR"}, false},
	{Header{CCSID: 819}, false},
	{Header{Encoding: 546}, false},
	{Header{Kind: Reply}, false},
	{Header{Feedback: FeedbackExpiry}, false},
	{Header{Context: Context{AppName: "till"}}, false},
	{Header{Context: Context{AppType: 6}}, false},
	{Header{Context: Context{Identity: "ann"}}, false},
	{Header{Context: Context{OriginData: "shop"}}, false},
	{Header{Context: Context{AccountingToken: []byte{9}}}, false},
	{Header{Supersede: "list"}, false},
	{Header{Publication: Publication{Topic: "a/b"}}, false},
	{Header{Publication: Publication{Retain: true}}, false},
	{Header{Publication: Publication{Via: []string{"HQ", "SHOP"}}}, false},
	{Header{Descriptor: Descriptor{ReportOptions: PassID}}, false},
	{Header{Descriptor: Descriptor{StatedUser: "ann"}}, false},
	{Header{Descriptor: Descriptor{StatedTime: "1999123123595999"}}, false},
	{Header{Descriptor: Descriptor{MayBeSegmented: true}}, false},
	{Header{AMQPID: []byte("ID:1")}, false},
	{Header{AMQP: []byte{1}}, false},
}

func everyField() (encoded []byte) {
	for _, one := range oneFieldEach {
		encoded = append(encoded, one.Encode()...)
	}
	return encoded
}

func TestEachHeaderFieldIsKeptAndSaysWhetherItMatters(t *testing.T) {
	for _, one := range oneFieldEach {
		m := Message{Header: one.Encode()}
		require.Equal(t, one.Header, DecodeHeader(m.Header))
		require.Equal(t, one.matters, m.Indispensable() != "", "%+v", one.Header)
	}
	all := DecodeHeader(everyField())
	require.Equal(t, all, DecodeHeader(all.Encode()))
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Header]()) {
		require.False(t, reflect.ValueOf(all).FieldByIndex(field.Index).IsZero(), "no test has %s", field.Name)
	}
}

func TestHeaderThatSaysNothingIsEmpty(t *testing.T) {
	require.Nil(t, new(Header).Encode())
	require.Nil(t, (&Header{Types: []ValueType{TextValue, TextValue}}).Encode())
}

func TestUnknownTagIsPassedOverAndMattersIfItIsOdd(t *testing.T) {
	known := Header{CCSID: 1208}
	for _, unknown := range []tag{1000, 1001} {
		m := Message{Header: append(appendField(nil, unknown, "later"), known.Encode()...)}
		require.Equal(t, known, DecodeHeader(m.Header))
		require.Equal(t, unknown == 1001, m.Indispensable() != "")
	}
}

func TestCheckHeader(t *testing.T) {
	long := strings.Repeat("x", MaxHeaderField+1)
	for want, h := range map[string]Header{
		"":                      {Types: []ValueType{Int16Value}, Format: long[1:], GroupID: []byte("g"), GroupSeq: 1},
		"content type":          {ContentType: strings.Repeat("x", MaxContentType+1)},
		"at most 255":           {Context: Context{Identity: long}},
		"no group id":           {LastInGroup: true},
		"cannot ask":            {Kind: Report},
		"more types":            {Types: []ValueType{TextValue, BoolValue}},
		"from -128 to 127":      {Types: []ValueType{Int8Value}},
		"true or false":         {Types: []ValueType{BoolValue}},
		"pairs of hex digits":   {Types: []ValueType{BytesValue}},
		"not a value of type t": {Types: []ValueType{99}},
	} {
		m := Message{Header: h.Encode(), Properties: []Property{{"n", "128"}}, Reports: OnExpiry}
		err := m.CheckHeader()
		if want == "" {
			require.NoError(t, err)
			continue
		}
		require.ErrorContains(t, err, want)
		require.Equal(t, BadMessage, ReasonOf(err))
	}
}

// FuzzHeader takes any bytes for a header, as a hop does.
func FuzzHeader(f *testing.F) {
	f.Add(everyField())
	f.Add(everyField()[:10])
	f.Add([]byte("\x01\x02\x04\x00\x06\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h := DecodeHeader(data)
		encoded := h.Encode()
		again := DecodeHeader(encoded)
		require.Equal(t, encoded, again.Encode())

		m := Message{Header: data, Properties: []Property{{"n", "1"}}}
		require.Contains(t, []Reason{0, BadMessage}, ReasonOf(m.CheckHeader()))
		if (&Message{Header: encoded}).Indispensable() != "" {
			require.NotEmpty(t, m.Indispensable())
		}

		var c codec.Codec
		var relayed Relayed
		content := c.Append(nil, &m)
		require.NoError(t, c.Decode(slices.Clone(content), &relayed))
		require.Equal(t, content, c.Append(nil, &relayed))
		require.Equal(t, m.Length(), (*Message)(&relayed).Length())
	})
}

func TestPublishingKeepsTheOtherFields(t *testing.T) {
	later := appendField(nil, 1000, "a later version's")
	m := Message{Header: append(everyField(), later...)}
	want := DecodeHeader(m.Header)
	want.Publication = Publication{Topic: "c", Via: []string{"SHIP"}}
	want.Supersede = ""
	m.SetPublication(want.Publication)
	require.True(t, m.DropSupersedeKey())
	require.Equal(t, want, DecodeHeader(m.Header))
	require.Contains(t, string(m.Header), string(later))
}
