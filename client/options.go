package client

import (
	"strings"
	"time"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
)

// A PutOption changes how a put is made.
type PutOption struct{ apply func(*putRequest) }

// A putRequest is a put, with what its caller wants to know of it.
type putRequest struct {
	wire.Put
	counters
}

// counters are the caller's. Either may be nil.
type counters struct{ duplicates, unheard *int }

func (a *answer) countIn(c counters) {
	if a.duplicate && c.duplicates != nil {
		*c.duplicates++
	}
	if a.unheard && c.unheard != nil {
		*c.unheard++
	}
}

// WaitForRoom has a put to a full queue or disk wait up to d before it is refused.
// It takes its turn with the channels and other puts that wait there. Only the rest
// of its pipeline waits behind it, unless the manager is of the first release.
func WaitForRoom(d time.Duration) PutOption {
	return PutOption{func(put *putRequest) { put.Wait = d }}
}

// CountDuplicates adds 1 to n for each put whose Key had been used, and that therefore stored nothing.
// That includes one whose first attempt was cut off. A pipeline adds by the time that it confirms the put.
func CountDuplicates(n *int) PutOption {
	return PutOption{func(put *putRequest) { put.duplicates = n }}
}

func newPut(address string, options []PutOption) *putRequest {
	put := &putRequest{Put: wire.Put{Address: clipAddress(address)}}
	for _, option := range options {
		if option.apply != nil {
			option.apply(put)
		}
	}
	return put
}

// A Selector narrows the messages that a get or a browse takes. With several, a
// message must match them all.
type Selector struct{ apply func(*wire.Receive) }

// OfType selects as msgrcv does: 0 takes any type, n only type n, and -n the
// lowest type that is at most n.
func OfType(n int64) Selector {
	return Selector{func(request *wire.Receive) { request.Select.Type = n }}
}

// WithID selects the message with an id.
func WithID(id ID) Selector {
	return Selector{func(request *wire.Receive) { request.Select.ID = string(id[:]) }}
}

// WithCorrelID selects the messages with a correlation id. An empty one selects any.
func WithCorrelID(id []byte) Selector {
	// One byte more than any message has is enough to match none.
	return Selector{func(request *wire.Receive) { request.Select.CorrelID = string(id[:min(len(id), wire.MaxCorrelID+1)]) }}
}

// Where selects the messages of which an expression is true. It is in the syntax of JMS's selectors, such as
//
//	region = 'north' AND amount > 100
//
// A mistake in it is [ErrBadSelector].
func Where(expression string) Selector {
	return Selector{func(request *wire.Receive) {
		where := &request.Select.Where
		switch {
		case strings.TrimSpace(expression) == "":
		case *where == "":
			*where = expression
		default:
			*where = "(" + *where + ") AND (" + expression + ")"
		}
		// One byte too many is enough to be refused.
		*where = (*where)[:min(len(*where), selector.MaxLength+1)]
	}}
}

func newReceive(queue string, selectors []Selector) wire.Receive {
	request := wire.Receive{Queue: clipAddress(queue)}
	for _, s := range selectors {
		if s.apply != nil {
			s.apply(&request)
		}
	}
	return request
}
