package mqrest

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// The headers that describe a message, in IBM's own spelling, which scripts search for.
const (
	messageIDHeader   = "ibm-mq-md-messageId"
	correlIDHeader    = "ibm-mq-md-correlationId"
	expiryHeader      = "ibm-mq-md-expiry"
	persistenceHeader = "ibm-mq-md-persistence"
	priorityHeader    = "ibm-mq-md-priority"
	replyToHeader     = "ibm-mq-md-replyTo"
	propertiesHeader  = "ibm-mq-usr"
)

// Barge's own headers, for what IBM's API cannot say.
const (
	contentTypeHeader = "barge-content-type"
	delayHeader       = "barge-delay"
	reportHeader      = "barge-report"
	supersedeHeader   = "barge-supersede"
	retainHeader      = "barge-retain"
)

const (
	maxExpiry = 99_999_999_900 // milliseconds, as IBM's
	hexMark   = "ID:"
)

// A dialect is a version of IBM MQ's REST API.
type dialect string

// v3 marks the ids that are hex, since a correlation id may also be text.
const v1, v2, v3 dialect = "v1", "v2", "v3"

func (d dialect) hex(id []byte) string {
	if d == v3 {
		return hexMark + hex.EncodeToString(id)
	}
	return hex.EncodeToString(id)
}

// messageID is empty for a kernel queue's message, which has none. Zeros would select any message.
func (d dialect) messageID(id client.ID) string {
	if id == (client.ID{}) {
		return ""
	}
	return d.hex(id[:])
}

// correlID spells an id so that parseCorrelID gives it back, but for padding. One as long as a
// message's id is taken to be one.
func (d dialect) correlID(id []byte) string {
	text := string(id)
	isText := len(id) != len(client.ID{}) && plainText(text) && !strings.HasPrefix(text, hexMark)
	if text == "" || d == v3 && isText {
		return text
	}
	var padded client.ID
	copy(padded[:], id)
	if d != v3 && len(id) < len(padded) && padded != (client.ID{}) { // since 48 zeros would select any message
		return d.hex(padded[:])
	}
	return d.hex(id)
}

// plainText reports whether a header can carry some text unchanged.
func plainText(text string) bool {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, unprintable)
}

// parseCorrelID takes 48 zeros for none, as IBM MQ does.
func (d dialect) parseCorrelID(text string) ([]byte, error) {
	digits, marked := strings.CutPrefix(text, hexMark)
	if d == v3 && !marked {
		return []byte(text), nil
	}
	id, err := hex.DecodeString(digits)
	if err != nil || marked && digits == "" {
		return nil, wire.Errorf(wire.BadOption,
			"the correlation id %.64q is not valid: use 48 hex digits, after ID: in v3, which also takes text", text)
	}
	if len(id) == len(client.ID{}) && client.ID(id) == (client.ID{}) {
		return nil, nil
	}
	return id, nil
}

// checkHeaders allows each header of a put once, and no other of their family.
func checkHeaders(h http.Header) error {
	known := []string{correlIDHeader, expiryHeader, persistenceHeader, priorityHeader, replyToHeader}
	for name := range h {
		isKnown := slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		if !isKnown && strings.HasPrefix(strings.ToLower(name), "ibm-mq-md-") {
			return wire.Errorf(wire.BadOption, "a put takes no header %.64q: use %s", name, strings.Join(known, ", "))
		}
	}
	for _, name := range append(known, contentTypeHeader, delayHeader, supersedeHeader, retainHeader) {
		if len(h.Values(name)) > 1 {
			return wire.Errorf(wire.BadOption, "the header %s is repeated: give it once", name)
		}
	}
	return nil
}

// parseDescriptor returns the message that some headers describe. A blank one says nothing.
func (d dialect) parseDescriptor(h http.Header) (m client.Message, err error) {
	if err := checkHeaders(h); err != nil {
		return m, err
	}
	m.CorrelID, err = d.parseCorrelID(h.Get(correlIDHeader))
	if err != nil {
		return m, err
	}
	expiry, err := numberIn(h, expiryHeader, "unlimited", maxExpiry)
	if err != nil {
		return m, err
	}
	priority, err := numberIn(h, priorityHeader, "asDestination", wire.MaxPriority)
	if err != nil {
		return m, err
	}
	persistence := h.Get(persistenceHeader)
	switch strings.ToLower(persistence) {
	case "", "asdestination":
	case "persistent":
		m.Persistence = client.Persistent
	case "nonpersistent":
		m.Persistence = client.NonPersistent
	default:
		return m, wire.Errorf(wire.BadOption,
			"%s: %.64q is not valid: use persistent or nonPersistent", persistenceHeader, persistence)
	}
	m.Expiry = time.Duration(expiry) * time.Millisecond
	m.Priority = int(priority)
	m.ExactPriority = h.Get(priorityHeader) != "" && !strings.EqualFold(h.Get(priorityHeader), "asDestination")
	m.ReplyTo = h.Get(replyToHeader)
	m.ContentType = contentTypeIn(h)
	m.Supersede = h.Get(supersedeHeader)
	err = cmp.Or(parseProperties(h.Values(propertiesHeader), &m), parseDelivery(h, &m), parseRetain(h, &m))
	return m, err
}

// parseDelivery gives m the key, the delay and the reports that a put asks for.
func parseDelivery(h http.Header, m *client.Message) error {
	reports, err := wire.ParseReports(strings.Join(h.Values(reportHeader), ","))
	if err != nil {
		return wire.Errorf(wire.BadOption, "%s: %v", reportHeader, err)
	}
	delay, err := numberIn(h, delayHeader, "none", wire.MaxDelay.Milliseconds())
	if err != nil {
		return wire.Errorf(wire.BadOption, "%v; it is in milliseconds", err)
	}
	m.Report = client.Reports(reports)
	m.Delay = time.Duration(delay) * time.Millisecond
	m.Key, err = httpcall.KeyIn(h)
	return err
}

func parseRetain(h http.Header, m *client.Message) error {
	text := h.Get(retainHeader)
	m.Retain = strings.EqualFold(text, "true")
	if !m.Retain && text != "" && !strings.EqualFold(text, "false") {
		return wire.Errorf(wire.BadOption, "%s: %.64q is not valid: use true or false", retainHeader, text)
	}
	return nil
}

// numberIn reads a header that has a word for 0.
func numberIn(h http.Header, name, zero string, most int64) (int64, error) {
	text := h.Get(name)
	if text == "" || strings.EqualFold(text, zero) {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, wire.Errorf(wire.BadOption, "%s: %.64q is not valid: use 0 to %d, or %s", name, text, most, zero)
	}
	return n, nil
}

// descriptor returns the headers that describe m.
func (d dialect) descriptor(m *client.Message) http.Header {
	h := http.Header{expiryHeader: {"unlimited"}, persistenceHeader: {"nonPersistent"}}
	id := d.messageID(m.ID)
	if id != "" {
		h[messageIDHeader] = []string{id}
	}
	if m.Expiry > 0 {
		h[expiryHeader] = []string{strconv.FormatInt(min(max(m.Expiry.Milliseconds(), 1), maxExpiry), 10)}
	}
	if m.Persistence == client.Persistent {
		h[persistenceHeader] = []string{"persistent"}
	}
	if m.Redelivered {
		h["barge-redelivered"] = []string{"true"}
	}
	if len(m.CorrelID) > 0 {
		h[correlIDHeader] = []string{d.correlID(m.CorrelID)}
	}
	if len(m.OwnID) > 0 {
		h["barge-own-id"] = []string{d.correlID(m.OwnID)}
	}
	if m.ReplyTo != "" && plainText(m.ReplyTo) { // as every address is
		h[replyToHeader] = []string{m.ReplyTo}
	}
	if d == v3 {
		h[priorityHeader] = []string{strconv.Itoa(m.Priority)}
		if properties := formatProperties(m); properties != "" {
			h[propertiesHeader] = []string{properties}
		}
	}
	addOwnHeaders(h, m)
	return h
}

func addOwnHeaders(h http.Header, m *client.Message) {
	contentType := gateway.LabelOf(m).FullContentType()
	if contentType != "" && plainText(contentType) {
		h[contentTypeHeader] = []string{contentType}
	}
	if m.Topic != "" {
		h["barge-topic"] = []string{(&url.URL{Path: m.Topic}).EscapedPath()}
	}
	if m.Feedback != 0 {
		h["barge-feedback"] = []string{strconv.FormatUint(uint64(m.Feedback), 10)}
	}
	if m.DueIn > 0 {
		h["barge-due-in"] = []string{strconv.FormatInt(max(m.DueIn.Milliseconds(), 1), 10)}
	}
}
