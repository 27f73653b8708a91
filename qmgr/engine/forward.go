package engine

import (
	"cmp"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A forwarder is the part of a kernel queue's forwarder that stands in line. Each turn
// reserves room for one message, which it then takes from the kernel.
type forwarder struct {
	queues.Waiter
	bridge   Bridge
	size     int64 // of the last message, which is all that is known of the next
	reserved []queues.Reservation
	held     queues.Share
	lapse    queues.Timer
}

// maxForwarderRoom is as many as share one sync.
const maxForwarderRoom = 1024

func (b Bridge) forwarder() *forwarder {
	if b.q.forwarder == nil {
		f := &forwarder{bridge: b}
		f.Proceed = f.proceed
		f.lapse.Ring = b.Rest
		b.q.forwarder = f
	}
	return b.q.forwarder
}

// forwardRoute needs no grant: an administrator defined it.
func (e *Engine) forwardRoute(q *queue) (route, error) {
	address, err := config.ParseDestination(q.Def.Forward)
	if err != nil {
		return route{}, err
	}
	r, err := e.resolve(address, true)
	r.persistent = true
	err = cmp.Or(err, e.errNoSites(&r))
	if err == nil && r.queue.Def.IsDynamic() {
		err = errDynamicTarget(q.Def.Name, r.queue.Def.Name)
	}
	return r, err
}

// need returns that of a message like the last.
func (f *forwarder) need() (queues.Need, error) {
	b := f.bridge
	r, err := b.e.forwardRoute(b.q)
	if err = cmp.Or(getAllowed(b.q.Def), err); err != nil {
		return queues.Need{}, err
	}
	n := queues.Need{Claimant: queues.Claimant{Waiter: &f.Waiter}, Queue: r.queue.Live, Persistent: true, Size: f.size}
	if limit := int64(r.queue.Def.MaxBytes); limit > 0 {
		n.Size = min(n.Size, limit) // a longer one is dead-lettered
	}
	return n, nil
}

func (f *forwarder) proceed() {
	e := f.bridge.e
	n, err := f.need()
	if err == nil {
		err = e.queues.FindRoom(&n)
	}
	if err != nil {
		e.queues.Wait(&f.Waiter, 0, err)
		return
	}
	e.queues.LeaveLine(&f.Waiter)
	if len(f.reserved) == maxForwarderRoom || n.Queue.HasItsShare(f.held) {
		return // Room puts it back in line
	}
	r := e.queues.ReserveFor(&n)
	f.reserved = append(f.reserved, r)
	f.held.Add(r.Share, +1)
	e.queues.Timers.Set(&f.lapse, e.queues.Now().Add(queues.ReservationLapse))
	e.queues.TryAgain(&f.Waiter)
	if kernel := f.bridge.q.kernel; kernel != nil {
		kernel.WakeForwarder()
	}
}

// spend frees the room of one message, and reports whether there was any.
func (f *forwarder) spend() bool {
	last := len(f.reserved) - 1
	if last < 0 {
		return false
	}
	f.held.Add(f.reserved[last].Share, -1)
	f.bridge.e.queues.Release(&f.reserved[last])
	f.reserved = f.reserved[:last]
	f.bridge.e.queues.Timers.Stop(&f.lapse)
	return true
}

// Room returns how many messages, up to want and of about bytes in all, the
// destination would take now. After an error it will wake the forwarder.
func (b Bridge) Room(want, bytes int) (int, error) {
	e, f := b.e, b.forwarder()
	n, err := f.need()
	if err == nil && len(f.reserved) > 0 {
		e.queues.TryAgain(&f.Waiter) // so that it loses no turn while it works
		return min(want, len(f.reserved)), nil
	}
	if err == nil {
		err = e.queues.RoomOnQueue(&n)
	}
	if err == nil {
		all := n
		all.Size = int64(bytes)
		err = e.queues.RoomOnDisk(&all)
	}
	if err != nil {
		b.giveBackRoom()
		e.queues.Wait(&f.Waiter, 0, err)
		e.queues.WakeLine(f.Line) // there may be room for one
		return 0, err
	}
	e.queues.LeaveLine(&f.Waiter)
	return int(min(int64(want), n.Queue.RoomFor(n.Size))), nil
}

// Rest says that the forwarder has nothing to forward, or has stopped. It gives up its room and its place.
func (b Bridge) Rest() {
	if f := b.q.forwarder; f != nil {
		b.giveBackRoom()
		b.e.queues.LeaveLine(&f.Waiter)
	}
}

func (b Bridge) giveBackRoom() {
	for b.q.forwarder.spend() {
	}
}

// Forwarded returns the number of the last witness slot that has been stored.
func (b Bridge) Forwarded() uint64 { return b.q.Forwarded }

// Forward stores the messages in witness slots, the first of which has the given
// number. It skips those that are nil or already stored, and records the last
// number in the same commit. After an error it will wake the forwarder.
func (b Bridge) Forward(first uint64, slots []sysv.Message) (after store.Index, err error) {
	e, q, last := b.e, b.q, b.q.Forwarded
	for i, m := range slots {
		if number := first + uint64(i); m != nil && number > last {
			if err = b.forward(m); err != nil {
				b.giveBackRoom()
				e.queues.Wait(&q.forwarder.Waiter, 0, err)
				break
			}
			last = number
			if e.queues.CommitIsLong() {
				e.state.SetForwarded(q.Queue, last)
				e.queues.Commit()
			}
		}
	}
	if last != q.Forwarded {
		e.state.SetForwarded(q.Queue, last)
	}
	e.queues.Commit()
	return e.queues.Written, err
}

func (b Bridge) forward(m sysv.Message) error {
	e, f := b.e, b.forwarder()
	r, err := e.forwardRoute(b.q)
	if err != nil {
		return err
	}
	message := wire.Message{Body: m.Data(), Type: m.Type(), Priority: r.priority, Persistent: true}
	message.Destination = r.destination
	e.originate(&message)
	by := queues.Claimant{Waiter: &f.Waiter, HadRoom: f.spend()}
	p, err := e.queues.StageBy(r.forQueues(), &message, by)
	f.size = e.queues.StagedSize()
	return e.queues.PublishOrDeadLetter(p, err, &message, b.q.Def.Forward, by)
}
