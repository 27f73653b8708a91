package stomp

import (
	"cmp"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bargemq/barge/internal/bodytext"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

const (
	// contentType is a property as well as a field of the header. That is
	// where released consumers look, and all that a released manager passes on.
	contentType = "content-type"
	// A MESSAGE has its types under another name than a SEND, so that a
	// program may forward its headers though it has changed or dropped some.
	typesToSet = "barge-types"
	typesShown = "barge-property-types"
)

func indexOf(properties []wire.Property, name string) int {
	return slices.IndexFunc(properties, func(p wire.Property) bool { return p.Name == name })
}

// headerOf encodes what a SEND with some properties says in a wire.Header.
func headerOf(f *frame, properties []wire.Property) ([]byte, error) {
	types, badTypes := parseTypes(f.get(typesToSet), properties)
	seq, badSeq := f.number("barge-group-seq", 0, 1, math.MaxUint32)
	last, _, badLast := f.flag("barge-group-last")
	retain, _, badRetain := f.flag("barge-retain")
	h := wire.Header{
		Types: types, ContentType: f.get(contentType),
		GroupID: selector.IDIn(f.get("barge-group-id")), GroupSeq: uint32(seq), LastInGroup: last,
		Supersede: f.get("barge-supersede"), Publication: wire.Publication{Retain: retain},
	}
	if len(h.ContentType) > wire.MaxContentType { // which a property may be
		h.ContentType = ""
	}
	return h.Encode(), cmp.Or(badTypes, badSeq, badLast, badRetain)
}

// parseTypes reads a list such as amount=int32,rush=bool, and returns the type of each property.
func parseTypes(list string, properties []wire.Property) ([]wire.ValueType, error) {
	if list == "" {
		return nil, nil
	}
	types := make([]wire.ValueType, len(properties))
	typed := make([]bool, len(properties))
	for entry := range strings.SplitSeq(list, ",") {
		name, typeName, found := strings.Cut(entry, "=")
		at := indexOf(properties, strings.TrimSpace(name))
		if !found || at < 0 || typed[at] {
			return nil, wire.Errorf(wire.BadOption, "%s cannot be read at %.64q: "+
				"name each of the frame's properties at most once, as in amount=int32,rush=bool", typesToSet, entry)
		}
		t, err := gateway.TypeNamed(strings.TrimSpace(typeName))
		if err != nil {
			return nil, err
		}
		types[at] = t
		typed[at] = true
	}
	return types, nil
}

// formatTypes leaves out a name that parseTypes could not read.
func formatTypes(from *wire.Header, properties []wire.Property) string {
	var entries []string
	for i, p := range properties {
		t := from.TypeOf(i)
		if t != wire.TextValue && isShown(p.Name) && !strings.ContainsAny(p.Name, ",=") {
			entries = append(entries, p.Name+"="+t.String())
		}
	}
	return strings.Join(entries, ",")
}

// addHeader writes the headers that come from a wire.Header, but for those that a property has the name of.
func (h *head) addHeader(from *wire.Header, properties []wire.Property) {
	add := func(name, value string) {
		if indexOf(properties, name) < 0 {
			h.addIfAny(name, value)
		}
	}
	if indexOf(properties, contentType) < 0 {
		h.addIfAny(contentType, gateway.LabelIn(from).FullContentType())
	}
	h.addIfAny(typesShown, formatTypes(from, properties))
	h.addIfAny("barge-own-id", unpadded(from.ProducersID()))
	h.addIfAny("barge-topic", from.Topic)
	if from.Feedback != 0 {
		h.addNumber("barge-feedback", int64(from.Feedback))
	}
	group := selector.IDText(from.GroupID)
	h.addIfAny("barge-group-id", group)
	add("JMSXGroupID", group)
	if from.GroupSeq != 0 {
		h.addNumber("barge-group-seq", int64(from.GroupSeq))
		add("JMSXGroupSeq", strconv.FormatUint(uint64(from.GroupSeq), 10))
	}
	if from.LastInGroup {
		h.add("barge-group-last", "true")
	}
}

// correlationOf writes a report's as the barge-id of the message that it is about.
func correlationOf(m *wire.Message, from *wire.Header) string {
	if from.Kind == wire.Report && len(m.CorrelID) == len(m.ID) {
		return hex.EncodeToString(m.CorrelID)
	}
	return unpadded(m.CorrelID)
}

// unpadded returns an id of text without the MQI's padding, which no header can carry.
func unpadded(id []byte) string {
	if bare := wire.Unpadded(id); utf8.Valid(bare) && !slices.Contains(bare, 0) {
		return string(bare)
	}
	return string(id)
}

// goesAsText reports whether a WebSocket is to carry m in a text message, which must be UTF-8.
// What one STOMP program sends another goes as it did in the first release, whatever its content-type.
func goesAsText(m *wire.Message, from *wire.Header) bool {
	label := gateway.LabelIn(from)
	if indexOf(m.Properties, contentType) >= 0 {
		label = bodytext.Label{}
	}
	return label.IsUTF8(m.Body)
}
