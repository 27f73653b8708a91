package amqp

import (
	"fmt"
	"strings"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// selectorOf makes one of a source's filters. It refuses any that would only seem to be at work.
func (c *connection) selectorOf(t frame.Terminus, isTopic bool) (where string, err error) {
	noLocal := false
	for name, filter := range t.Filters.Pairs() {
		descriptor, value := filter.Described()
		switch {
		case filter.Kind() == codec.NullKind:
		case descriptor == codec.SelectorFilter && value.IsText() && where == "":
			where = string(value.Payload())
		case descriptor == codec.NoLocalFilter:
			noLocal = isTopic // JMS gives it no meaning for a queue
		default:
			return "", frame.Errorf(frame.NotImplemented,
				"Barge has no filter such as %.64q: give one selector, as %s", name.Payload(), codec.SelectorFilter)
		}
	}
	parsed, err := selector.Parse(where)
	switch {
	case err != nil:
		return "", err
	case noLocal && (t.Durable || t.Capabilities.Has(shared)):
		return "", frame.Errorf(frame.NotImplemented,
			"a durable or shared subscription gets its own publications too: "+
				"leave out no-local, and tell them apart by a property and a selector")
	case noLocal:
		return c.excludingOwn(where), nil
	}
	c.requests.Expect(parsed)
	return where, nil
}

// excludingOwn has the connection number its puts from now on, since the ids of those begin with its ticket's prefix.
func (c *connection) excludingOwn(where string) string {
	c.lastNumber = max(c.lastNumber, 1)
	others := fmt.Sprintf("JMSMessageID NOT LIKE 'ID:%x%%'", c.host.Welcome().Ticket.Prefix)
	if strings.TrimSpace(where) == "" {
		return others
	}
	return "(" + where + ") AND " + others
}
