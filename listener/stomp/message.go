package stomp

import (
	"cmp"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

const (
	queuePrefix     = "/queue/"
	temporaryPrefix = "/temp-queue/"
	// longestLife keeps the arithmetic of expiry from overflowing.
	longestLife = 100 * 365 * 24 * time.Hour
)

// addressIn returns what a destination that is neither temporary nor a topic says, unchecked.
func addressIn(destination string) (string, error) {
	address, found := strings.CutPrefix(destination, queuePrefix)
	if !found {
		address, found = strings.CutPrefix(destination, "/amq/queue/")
	}
	switch {
	case destination == "":
		return "", malformed("the frame has no destination: give one such as /queue/ORDERS")
	case !found && destination[0] == '/':
		return "", wire.Errorf(wire.BadName, "%.64q is neither a queue nor a topic, and Barge has no exchanges: "+
			"use /queue/NAME, /queue/NAME@MANAGER or /topic/NAME", destination)
	}
	return address, nil
}

// checkedAddress is addressIn for an address that must parse.
func checkedAddress(destination string, parse func(string) (config.Address, error)) (string, error) {
	address, err := addressIn(destination)
	if err != nil {
		return "", err
	}
	if _, err := parse(address); err != nil {
		return "", wire.Errorf(wire.BadName, "%v", err)
	}
	return address, nil
}

// targetOf reads the destination of a SEND, which may be a topic or a queue at many sites.
func targetOf(destination string) (string, error) {
	if !isTopic(destination) {
		return checkedAddress(destination, config.ParseDestination)
	}
	name, err := topicOf(destination)
	return topic.Address(name), err
}

// sourceOf reads the destination of a SUBSCRIBE to a queue, or to a subscription that exists.
func sourceOf(destination string) (string, error) {
	address, err := addressIn(destination)
	if _, found := topic.SubscriptionIn(address); found || err != nil {
		return address, err
	}
	return checkedAddress(destination, config.ParseAddress)
}

func replyAddressOf(destination string) (string, error) {
	if isTopic(destination) {
		return "", wire.Errorf(wire.BadName,
			"replies cannot go to a topic: give a reply-to of /queue/NAME or /temp-queue/NAME")
	}
	return checkedAddress(destination, config.ParseAddress)
}

// reserved reports whether a header is the protocol's or Barge's, and so never a property.
func reserved(name string) bool {
	switch name {
	case "destination", "content-length", "receipt", "transaction", "message-id", "subscription", "ack", "redelivered",
		"persistent", "priority", "correlation-id", "reply-to", "expires", "expiration":
		return true
	}
	return strings.HasPrefix(name, "barge-")
}

// passesForReserved allows for clients that trim names or ignore their case.
func passesForReserved(name string) bool {
	name = strings.TrimFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return name == "" || reserved(strings.ToLower(name))
}

// isShown reports whether a MESSAGE has a header for a property.
func isShown(name string) bool { return !passesForReserved(name) && !schedules(name) }

// number reads a header that may be absent.
func (f *frame) number(name string, otherwise, least, most int64) (int64, error) {
	text := f.get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < least || n > most {
		return 0, wire.Errorf(wire.BadOption, "%s %.32q is not valid: use %d to %d", name, text, least, most)
	}
	return n, nil
}

// flag reads a header that may be absent.
func (f *frame) flag(name string) (value, given bool, err error) {
	text := f.get(name)
	if text == "" {
		return false, false, nil
	}
	if value, err = strconv.ParseBool(strings.TrimSpace(text)); err != nil {
		err = wire.Errorf(wire.BadOption, "%s %.32q is not valid: use true or false", name, text)
	}
	return value, true, err
}

// firstSet returns the name of the first of some flags that is true, or "".
func (f *frame) firstSet(names ...string) (string, error) {
	for _, name := range names {
		set, _, err := f.flag(name)
		if err != nil {
			return "", err
		}
		if set {
			return name, nil
		}
	}
	return "", nil
}

// describe sets all that a SEND says of its message, but for addresses and the body.
func describe(put *wire.Put, f *frame) error {
	persistent, chosen, badPersistence := f.flag("persistent")
	priority, badPriority := f.number("priority", 0, 0, wire.MaxPriority)
	messageType, badType := f.number("barge-type", 1, 1, math.MaxInt64)
	lifetime, badExpiry := lifetimeOf(f)
	delay, badDelay := delayOf(f)
	reports, badReport := reportsOf(f)
	properties := propertiesOf(f, put.Message.Properties[:0])
	encoded, badHeader := headerOf(f, properties)
	*put = wire.Put{
		Lifetime: lifetime, Delay: delay, Key: keyOf(f, properties),
		ExactPriority: f.get("priority") != "", Forgiving: true,
		Message: wire.Message{
			Type: messageType, Priority: uint8(priority), CorrelID: []byte(f.get("correlation-id")),
			Properties: properties, Header: encoded, Reports: reports,
		},
	}
	if persistent {
		put.Persistence = wire.Persistent
	} else if chosen {
		put.Persistence = wire.NonPersistent
	}
	return cmp.Or(badPersistence, badPriority, badType, badExpiry, badDelay, badReport, badHeader, put.Message.Check())
}

func propertiesOf(f *frame, into []wire.Property) []wire.Property {
	for _, h := range f.headers {
		if !reserved(h.name) && !schedules(h.name) && indexOf(into, h.name) < 0 {
			into = append(into, wire.Property{Name: h.name, Value: h.value})
		}
	}
	return into
}

// reportsOf does not read a header named report, which is a property of every report and of some programs' own.
func reportsOf(f *frame) (wire.Reports, error) {
	list := f.get("barge-report")
	if list == "" {
		return 0, nil
	}
	reports, err := wire.ParseReports(list)
	if err != nil {
		return 0, wire.Errorf(wire.BadOption, "barge-report: %v", err)
	}
	return reports, nil
}

// lifetimeOf takes the sooner of ActiveMQ's expires, a time, and RabbitMQ's expiration, a span.
func lifetimeOf(f *frame) (time.Duration, error) {
	const never = math.MaxInt64
	at, badTime := f.number("expires", 0, 0, never)
	left, badSpan := f.number("expiration", never, 0, never)
	if at != 0 {
		until := at - time.Now().UnixMilli()
		if until <= 0 {
			return wire.Lapsed, badSpan
		}
		left = min(left, until)
	}
	if err := cmp.Or(badTime, badSpan); err != nil || left > longestLife.Milliseconds() {
		return 0, err
	}
	return time.Duration(max(left, 1)) * time.Millisecond, nil
}

// addMessage writes the headers that come from a message itself.
func (h *head) addMessage(m *wire.Message, from *wire.Header, d *wire.Delivery) {
	h.addNumber("content-length", int64(m.BodyLength()))
	h.add("persistent", strconv.FormatBool(m.Persistent))
	h.addNumber("priority", int64(m.Priority))
	h.add("redelivered", strconv.FormatBool(d.Redelivered))
	h.addNumber("barge-backouts", int64(d.Backouts))
	h.addNumber("barge-type", m.Type)
	if !d.FromKernel {
		h.add("barge-id", hex.EncodeToString(m.ID[:]))
		h.addNumber("barge-put-time", m.PutTime/1000)
	}
	h.addIfAny("correlation-id", correlationOf(m, from))
	h.addIfAny("barge-user", m.User)
	h.addIfAny("barge-origin", m.Origin)
	h.addIfAny("barge-dead-letter", m.DeadText)
	h.addIfAny(usedKeyHeader, gateway.KeyIn(m.Properties))
	if len(m.Header) > 0 {
		h.addHeader(from, m.Properties)
	}
	if m.ReplyTo != "" {
		h.add("reply-to", queuePrefix+m.ReplyTo)
	}
	if d.Lifetime > 0 {
		h.addNumber("expires", time.Now().Add(d.Lifetime).UnixMilli())
	}
	for _, p := range m.Properties {
		if isShown(p.Name) {
			h.add(p.Name, p.Value)
		}
	}
}
