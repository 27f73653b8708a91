package client

import (
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// A PutOption changes how a put is made.
type PutOption struct{ apply func(*wire.Put) }

// WaitForRoom has a put to a full queue or disk wait up to d before it is refused.
// It takes its turn with the channels and other puts that wait there. Only the rest
// of its pipeline waits behind it, unless the manager is of the first release.
func WaitForRoom(d time.Duration) PutOption {
	return PutOption{func(put *wire.Put) { put.Wait = d }}
}

func newPut(address string, options []PutOption) wire.Put {
	put := wire.Put{Address: clipAddress(address)}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&put)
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

func newReceive(queue string, selectors []Selector) wire.Receive {
	request := wire.Receive{Queue: clipAddress(queue)}
	for _, selector := range selectors {
		if selector.apply != nil {
			selector.apply(&request)
		}
	}
	return request
}
