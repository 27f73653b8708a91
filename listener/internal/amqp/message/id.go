package message

import (
	"bytes"
	"strconv"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// idOf returns a message id or a correlation id as other protocols see it.
func idOf(v codec.Value) []byte {
	switch {
	case v.IsText() && bytes.HasPrefix(v.Payload(), []byte("ID:")):
		return idIn(string(v.Payload()))
	case v.Kind() == codec.UnsignedKind:
		return strconv.AppendUint(nil, v.Uint(), 10)
	case v.Code() == codec.UUID:
		return []byte(uuidText(v.Payload()))
	}
	return v.Payload()
}

// idIn reads as hex whatever has the form of a manager's id, as IBM's classes for JMS do.
func idIn(text string) []byte {
	id := selector.ManagersID(text)
	if id == nil {
		return selector.IDIn(text)
	}
	return id
}

// maxRequests is how many of its last ids a connection is sure to remember.
const maxRequests = 4096

// Requests are the ids by which a connection may be expecting replies.
//
// A server of another protocol copies an id as it sees it: without its type and, in the MQI, perhaps shortened.
// The requester is given back what it sent. The zero value is ready.
type Requests struct{ recent, older map[string]codec.Value }

func (r *Requests) add(id codec.Value) {
	seen := idOf(id)
	if len(seen) == 0 || len(seen) > wire.MaxCorrelID {
		return
	}
	if r.recent == nil || len(r.recent) == maxRequests {
		r.older = r.recent
		r.recent = map[string]codec.Value{}
	}
	r.recent[string(wire.ShortID(seen))] = bytes.Clone(id)
}

// Expect adds the correlation id that a consumer's selector demands, if it demands one.
func (r *Requests) Expect(where *selector.Selector) {
	equality, found := where.Equality()
	if !found || !equality.OfCorrelID || r.find(equality.Values[0]) != nil {
		return
	}
	var e codec.Encoder
	e.Payload(codec.String8, equality.Values[0])
	r.add(e.Bytes)
}

func (r *Requests) find(correlID []byte) codec.Value {
	short := wire.ShortID(correlID)
	id, found := r.recent[string(short)]
	if !found {
		return r.older[string(short)]
	}
	return id
}
