package main

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

var id = amqp.UUID{0: 1, 15: 0xff}

// simple has each simple type but char and the decimals, which go-amqp lacks.
func simple() map[string]any {
	return map[string]any{
		"null": nil, "true": true, "false": false,
		"ubyte": uint8(255), "ushort": uint16(65535), "uint": uint32(math.MaxUint32), "ulong": uint64(math.MaxUint64),
		"uint0": uint32(0), "ulong0": uint64(0), "smalluint": uint32(7), "smallulong": uint64(7),
		"byte": int8(-128), "short": int16(-32768), "int": int32(math.MinInt32), "long": int64(math.MinInt64),
		"smallint": int32(-7), "smalllong": int64(-7), "float": float32(1.5), "double": 0.1,
		"timestamp": time.UnixMilli(1700000000123), "uuid": id, "binary": []byte{0, 255},
		"string": "é\U0001f6a2", "empty": "", "longstring": strings.Repeat("s", 300), "symbol": amqp.Symbol("sym"),
	}
}

func every() map[string]any {
	values := simple()
	values["list"] = []any{int64(1), "two", []any{nil}, []any{}}
	values["map"] = map[string]any{"a": map[string]any{"b": int64(1)}}
	values["array"] = []int32{1, 2, 300}
	values["strings"] = []string{"a", "b"}
	return values
}

// sample returns a message with one kind of body. Between them they have every type of id.
func sample(name string) *amqp.Message {
	m := &amqp.Message{
		Header:      &amqp.MessageHeader{Durable: true, Priority: 7},
		Annotations: amqp.Annotations{},
		Properties: &amqp.MessageProperties{
			MessageID: "id", UserID: []byte("app"), To: new("ORDERS"), Subject: new("subject"),
			ReplyTo: new("REPLIES@SHOP"), ContentType: new("application/x-sample"), ContentEncoding: new("identity"),
			AbsoluteExpiryTime: new(time.UnixMilli(4102444800000)), CreationTime: new(time.UnixMilli(1700000000123)),
			GroupID: new("group"), GroupSequence: new(uint32(3)), ReplyToGroupID: new("replies"),
		},
		ApplicationProperties: simple(),
		Footer:                amqp.Annotations{"x-opt-digest": []byte{1, 2}},
	}
	for key, value := range every() {
		m.Annotations["x-opt-"+key] = value
	}
	switch name {
	case "text":
		m.Value = "héllo"
	case "binary":
		m.Properties.MessageID = []byte("\x00id")
		m.Value = []byte{0, 255}
	case "number":
		m.Properties.MessageID = uint64(7)
		m.Value = int16(7)
	case "map":
		m.Properties.MessageID = id
		m.Value = every()
	case "list":
		m.Value = []any{"one", every()}
	case "null":
		m.Properties.MessageID = nil
		m.Value = amqp.Null{}
	case "data":
		m.Data = [][]byte{{0, 255}}
	case "several-data":
		m.Data = [][]byte{[]byte("one"), {}, []byte("three")}
	case "sequences":
		m.Sequence = [][]any{{"one", every()}, {"more"}}
	case "long-data":
		m.Data = [][]byte{bytes.Repeat([]byte("\x00\xff 13 bytes \x01"), 385000)}
	case "long-text":
		m.Value = strings.Repeat("élan, ", 720000)
	default:
		panic("no sample " + name)
	}
	m.Properties.CorrelationID = m.Properties.MessageID
	return m
}

// compare says how a message differs from a sample that has only been encoded and decoded.
func compare(got *amqp.Message, name string) string {
	var want amqp.Message
	encoded, err := sample(name).MarshalBinary()
	if err == nil {
		err = want.UnmarshalBinary(encoded)
	}
	if err != nil {
		return err.Error()
	}
	wanted := lasting(&want)
	for i, part := range lasting(got) {
		if !reflect.DeepEqual(part, wanted[i]) {
			return fmt.Sprintf("got %.1000q, want %.1000q", fmt.Sprint(part), fmt.Sprint(wanted[i]))
		}
	}
	return "same"
}

// lasting returns the parts of a message that a manager must not change.
func lasting(m *amqp.Message) []any {
	return []any{
		m.Header.Durable, m.Header.Priority, m.Annotations, m.Properties, m.ApplicationProperties,
		m.Data, m.Sequence, m.Value, m.Footer,
	}
}
