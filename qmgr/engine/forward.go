package engine

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// A pausedForward is a forwarder that waits to hear of room.
type pausedForward struct {
	from      *queue
	blockedOn *queue // the full queue, if that is the cause
}

// forwardRoute needs no grant: an administrator defined it.
func (e *Engine) forwardRoute(q *queue) (route, error) {
	address, err := config.ParseAddress(q.def.Forward)
	if err != nil {
		return route{}, err
	}
	r, err := e.resolve(address, true)
	if r.persistent = true; err == nil && r.queue.def.IsDynamic() {
		err = errDynamicTarget(q.def.Name, r.queue.def.Name)
	}
	return r, err
}

// Room returns how many messages, up to want and of about bytes in all, the
// destination would take now. After an error it will wake the forwarder.
func (b Bridge) Room(want, bytes int) (int, error) {
	r, err := b.e.forwardRoute(b.q)
	switch err = cmp.Or(getAllowed(b.q.def), err); {
	case err != nil:
		b.pause(nil)
	case r.queue.full():
		b.pause(r.queue)
		err = r.queue.errFull()
	default:
		if err = b.e.reserve(bytes); err != nil {
			b.pause(nil)
		} else if r.queue.def.MaxDepth != config.NoLimit {
			want = int(min(int64(want), r.queue.def.MaxDepth-r.queue.depth()))
		}
	}
	return want, err
}

func (b Bridge) pause(blockedOn *queue) {
	e := b.e
	e.pausedForwards = slices.DeleteFunc(e.pausedForwards, func(p pausedForward) bool { return p.from == b.q })
	e.pausedForwards = append(e.pausedForwards, pausedForward{b.q, blockedOn})
}

func (e *Engine) wakeForwarders() {
	e.pausedForwards = slices.DeleteFunc(e.pausedForwards, func(p pausedForward) bool {
		if p.blockedOn != nil && p.blockedOn.full() {
			return false
		}
		if p.from.kernel != nil {
			p.from.kernel.WakeForwarder()
		}
		return true
	})
}

// Forwarded returns the number of the last witness slot that has been stored.
func (b Bridge) Forwarded() uint64 { return b.q.forwarded }

// Forward stores the messages in witness slots, the first of which has the given
// number. It skips those that are nil or already stored, and records the last
// number in the same commit. After an error it will wake the forwarder.
func (b Bridge) Forward(first uint64, slots []sysv.Message) (after store.Index, err error) {
	e, q, last := b.e, b.q, b.q.forwarded
	for i, m := range slots {
		if number := first + uint64(i); m != nil && number > last {
			if err = b.forward(m); err != nil {
				b.pause(nil)
				break
			}
			last = number
		}
	}
	if last != q.forwarded {
		e.do(&opForwarded{q.id, last})
	}
	e.commit()
	return e.written, err
}

func (b Bridge) forward(m sysv.Message) error {
	e := b.e
	r, err := e.forwardRoute(b.q)
	if err != nil {
		return err
	}
	message := wire.Message{Body: m.Data(), Type: m.Type(), Persistent: true, Destination: r.destination}
	e.originate(&message)
	p, err := e.stage(r.queue, &message)
	return e.publishOrDeadLetter(p, err, &message, b.q.def.Forward)
}
