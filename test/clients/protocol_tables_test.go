package clients

import (
	"bytes"
	"encoding/binary"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/test/harness"
)

// inProtocolPage returns the groups of each match of a pattern in docs/protocol.md.
func inProtocolPage(t *testing.T, pattern string) (matches [][]string) {
	t.Helper()
	page, err := os.ReadFile(harness.Checkout + "/docs/protocol.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(string(page), -1) {
		matches = append(matches, match[1:])
	}
	require.NotEmpty(t, matches, pattern)
	return matches
}

// A pageEncoder knows only what the page says. It gives each field a value of its own, and encodes that.
type pageEncoder struct {
	t       *testing.T
	records map[string]string
	last    byte
	// only is the one truth value to set, by its count, so that two cannot change places unseen.
	only, bools int
}

func (e *pageEncoder) fields(v reflect.Value, list string) (encoded []byte) {
	var listed, declared []string
	for field := range strings.SplitSeq(list, ", ") {
		name, typ, _ := strings.Cut(strings.TrimPrefix(field, "`"), "` ")
		require.True(e.t, v.FieldByName(name).IsValid(), "%s has no field %s", v.Type(), name)
		listed = append(listed, name)
		encoded = append(encoded, e.value(v.FieldByName(name), typ)...)
	}
	for field := range v.Type().Fields() {
		if field.IsExported() {
			declared = append(declared, field.Name)
		}
	}
	require.ElementsMatch(e.t, declared, listed, v.Type().String())
	return encoded
}

func (e *pageEncoder) value(v reflect.Value, typ string) []byte {
	e.last++
	item, isList := strings.CutPrefix(typ, "list of ")
	switch {
	case isList:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return append([]byte{1}, e.fields(v.Index(0), e.records[item])...)
	case typ == "bool":
		e.bools++
		v.SetBool(e.only < 0 || e.bools == e.only)
		if v.Bool() {
			return []byte{1}
		}
		return []byte{0}
	case typ == "int" || typ == "time" || typ == "duration":
		require.Equal(e.t, typ == "duration", v.Type().Name() == "Duration")
		v.Set(reflect.ValueOf(128 + e.last).Convert(v.Type()))
		return binary.AppendUvarint(nil, uint64(128+e.last))
	case typ == "text" || typ == "bytes":
		v.Set(reflect.ValueOf([]byte{e.last}).Convert(v.Type()))
		return []byte{1, e.last}
	case typ == "rest":
		v.SetBytes([]byte{e.last})
		return v.Bytes()
	case strings.HasPrefix(typ, "raw"):
		require.Equal(e.t, "raw"+strconv.Itoa(v.Len()), typ)
		copy(v.Bytes(), bytes.Repeat([]byte{e.last}, v.Len()))
		return v.Bytes()
	}
	var record []byte
	if v.Kind() == reflect.Slice { // a Delivery keeps its message encoded
		record = e.fields(reflect.ValueOf(&wire.Message{}).Elem(), e.records[typ])
		v.SetBytes(record)
	} else {
		record = e.fields(v, e.records[typ])
	}
	return append(binary.AppendUvarint(nil, uint64(len(record))), record...)
}

func emptyFrame(kind int) (wire.Frame, error) {
	return wire.Decode([]byte{0, 0, 0, 1, byte(kind)})
}

func TestProtocolPageHasEveryFrameAsItIsEncoded(t *testing.T) {
	t.Parallel()
	records := map[string]string{}
	for _, row := range inProtocolPage(t, "^\\| ([A-Z]\\w+) \\| (`\\w+` \\w[^|]*) \\|$") {
		records[row[0]] = row[1]
	}
	listed := map[int]bool{}
	for _, row := range inProtocolPage(t, "^\\| (\\d+) \\| (\\w+) \\| ([^|]+) \\|") {
		kind, _ := strconv.Atoi(row[0])
		listed[kind] = true
		const mostBools = 6
		for only := -1; only <= mostBools; only++ {
			f, err := emptyFrame(kind)
			require.NoError(t, err)
			v := reflect.ValueOf(f).Elem()
			require.Equal(t, row[1], v.Type().Name())
			e := pageEncoder{t: t, records: records, only: only}
			want := e.fields(v, row[2])
			got := wire.Append(nil, f)[5:]
			require.LessOrEqual(t, e.bools, mostBools)
			// An encoder may leave out the last fields if they are zero.
			require.Equal(t, bytes.TrimRight(want, "\x00"), bytes.TrimRight(got, "\x00"), row[1])
		}
	}
	const firstChannelKind = 40
	for kind := range firstChannelKind {
		_, err := emptyFrame(kind)
		assert.Equal(t, err == nil, listed[kind], "kind %d", kind)
	}
}

func TestProtocolPageHasAMemberAsItIsEncoded(t *testing.T) {
	t.Parallel()
	e := pageEncoder{t: t, records: map[string]string{"Property": "`Name` text, `Value` text"}, only: -1}
	var put wire.Put
	var record []byte
	for field := range strings.SplitSeq(inProtocolPage(t, "^> (`Type` .*)")[0][0], ", ") {
		name, typ, _ := strings.Cut(strings.TrimPrefix(field, "`"), "` ")
		v := reflect.ValueOf(&put).Elem().FieldByName(name)
		if !v.IsValid() {
			v = reflect.ValueOf(&put.Message).Elem().FieldByName(name)
		}
		record = append(record, e.value(v, typ)...)
	}
	put.Message.Body = []byte("hi")
	want := append([]byte{2, 'h', 'i', byte(len(record))}, record...)
	require.Equal(t, want, new(wire.Encoder).AppendMember(nil, &put))
}

func TestProtocolPageHasEveryHeaderTag(t *testing.T) {
	t.Parallel()
	var listed, declared []string
	for _, row := range inProtocolPage(t, "^\\| (\\d+) \\| `(\\w+)` \\| (\\w+) \\|") {
		tag, _ := strconv.Atoi(row[0])
		listed = append(listed, row[1])
		value := map[string]string{"int": "\xac\x02", "bool": "\x01", "text": "ab", "bytes": "\x01\x02"}[row[2]]
		encoded := append([]byte{byte(tag), byte(len(value))}, value...)
		h := wire.DecodeHeader(encoded)
		assert.False(t, reflect.ValueOf(h).FieldByName(row[1]).IsZero(), row[1])
		assert.Equal(t, encoded, h.Encode(), row[1])
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[wire.Header]()) {
		if !field.Anonymous {
			declared = append(declared, field.Name)
		}
	}
	assert.ElementsMatch(t, declared, listed)
}

func TestProtocolPageHasTheCodesNumbers(t *testing.T) {
	t.Parallel()
	features := map[string]uint64{
		"OrderlyClose": wire.OrderlyClose, "WaitsAside": wire.WaitsAside, "Declarations": wire.Declarations,
		"Headers": wire.Headers, "Keys": wire.Keys, "Selectors": wire.Selectors, "Heartbeats": wire.Heartbeats,
		"Topics": wire.Topics, "JMS": wire.JMS, "Bundles": wire.Bundles,
	}
	want := map[string]uint64{
		"OnArrival": uint64(wire.OnArrival), "OnDelivery": uint64(wire.OnDelivery),
		"OnExpiry": uint64(wire.OnExpiry), "OnException": uint64(wire.OnException),
		"Request": uint64(wire.Request), "Reply": uint64(wire.Reply),
		"Report": uint64(wire.Report), "Datagram": uint64(wire.Datagram),
		"FeedbackExpiry": wire.FeedbackExpiry, "FeedbackArrival": wire.FeedbackArrival,
		"FeedbackDelivery": wire.FeedbackDelivery,

		"TextValue": uint64(wire.TextValue), "BoolValue": uint64(wire.BoolValue),
		"Int8Value": uint64(wire.Int8Value), "Int16Value": uint64(wire.Int16Value),
		"Int32Value": uint64(wire.Int32Value), "Int64Value": uint64(wire.Int64Value),
		"Float32Value": uint64(wire.Float32Value), "Float64Value": uint64(wire.Float64Value),
		"BytesValue": uint64(wire.BytesValue), "NullValue": uint64(wire.NullValue),

		"AsQueue": uint64(wire.AsQueue), "Persistent": uint64(wire.Persistent),
		"NonPersistent": uint64(wire.NonPersistent),
		"ToDeliver":     uint64(wire.ToDeliver), "ToFetch": uint64(wire.ToFetch),
		"ToFetchAlone": uint64(wire.ToFetchAlone), "ToBrowse": uint64(wire.ToBrowse),
		"Keep": uint64(wire.Keep), "DeleteIfEmpty": uint64(wire.DeleteIfEmpty),
		"PurgeAndDelete": uint64(wire.PurgeAndDelete),

		"MaxFrame": wire.MaxFrame, "MaxBody": wire.MaxBody, "MaxInline": wire.MaxInline, "LongBodyAt": wire.LongBodyAt,
		"ChunkSize": wire.ChunkSize, "MaxCargo": wire.MaxCargo, "MaxAttachments": wire.MaxAttachments,
		"MaxProperties": wire.MaxProperties, "MaxPropertyBytes": wire.MaxPropertyBytes, "MaxCorrelID": wire.MaxCorrelID,
		"MaxLabel": wire.MaxLabel, "MaxHeader": wire.MaxHeader, "MaxHeaderField": wire.MaxHeaderField,
		"MaxContentType": wire.MaxContentType, "MaxKey": wire.MaxKey, "MaxOpen": wire.MaxOpen,
		"MaxUnsettled": engine.MaxUnsettled, "MaxRuns": wire.MaxRuns,
		"MaxBundle": wire.MaxBundle, "MaxBundleAddress": wire.MaxBundleAddress,
	}
	var offered uint64
	for name, bit := range features {
		want[name] = bit
		offered |= bit
	}
	require.Equal(t, wire.ClientFeatures|wire.Heartbeats, offered, "a client's feature is missing from the page")
	stated := map[string]uint64{}
	for _, match := range inProtocolPage(t, "`(\\w+)` [(|] ?([\\d,]+)(?:\\)| \\|)") {
		stated[match[0]], _ = strconv.ParseUint(strings.ReplaceAll(match[1], ",", ""), 10, 64)
	}
	assert.Equal(t, want, stated)
}
