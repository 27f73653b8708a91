package engine

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A KernelQueue is the System V queue behind a definition. None of its methods
// waits. Those that take a function call it later, as a call to the engine.
type KernelQueue interface {
	// Fits refuses a body that the kernel would never take.
	Fits(length int) error
	// Send adds a message now, or says why not. Only this method is called outside the engine's lock.
	Send(m sysv.Message) error
	// Stuck says why the feeder cannot go on, if it cannot.
	Stuck() error
	// Take takes a message, or gives nil if there is none. After stop it may
	// still give one.
	Take(mtype int64, maxBody int, wait bool, taken func(sysv.Message, error)) (stop func())
	// Browse copies some messages from a position on, and gives the position
	// after them, or 0 at the end.
	Browse(mtype int64, from uint64, copied func(messages []sysv.Message, next uint64, err error))
	// Clear empties the queue.
	Clear() (int64, error)
	Status() (status admin.KernelStatus, depth int64)

	WakeFeeder()
	WakeForwarder()
}

// A Bridge is the engine as the code that serves one kernel queue sees it.
type Bridge struct {
	e *Engine
	q *queue
}

// Bind joins a kernel queue's definition to the kernel. It must be done for each
// before any session is served, and as part of the call that defines one.
func (e *Engine) Bind(name string, kernel KernelQueue) Bridge {
	q := e.queueNamed(name)
	q.kernel = kernel
	q.Kernel = kernel
	return Bridge{e, q}
}

// Unbind is for when the definition has gone, or means another queue.
func (b Bridge) Unbind() {
	b.Rest()
	b.q.kernel = nil
	b.q.Kernel = nil
}

// dependents counts the messages that would be lost with q's definition.
func (q *queue) dependents() int64 {
	if q.kernel == nil {
		return q.Depth()
	}
	status, inKernel := q.kernel.Status()
	if !status.Made {
		inKernel = 0 // it will be left as it is
	}
	return q.Depth() - status.Fed + max(inKernel, status.Fed) + status.Forwarding
}

// forwardsDifferently reports whether next could forward what was fed in, or
// strand what was taken out.
func (q *queue) forwardsDifferently(next config.Queue) bool {
	if q.kernel == nil || slices.Equal(q.Def.Forwarded(), next.Forwarded()) {
		return false
	}
	status, _ := q.kernel.Status()
	return q.Depth()+status.Forwarding > 0
}

func (q *queue) describeKernel(status *admin.QueueStatus) {
	kernel, depth := q.kernel.Status()
	status.Depth, status.Held, status.Kernel = depth, q.Count[index.Uncommitted]+q.taken, &kernel
	kernel.Waiting = q.Depth() - status.Held - kernel.Fed
}

func errKernelTx(q *queue) error {
	return wire.Errorf(wire.WrongQueueType, "%s is a kernel queue, and the kernel cannot undo a get: "+
		"give it `forward` to a local queue, and get from that in the transaction", q.Def.Name)
}

func errKernelWhere(q *queue) error {
	return wire.Errorf(wire.WrongQueueType, "%s is a kernel queue, whose messages have no properties: select by type",
		q.Def.Name)
}

// shortcut routes a put that the kernel queue would only forward. Going straight
// there, it is safe as soon as it is confirmed.
func (e *Engine) shortcut(q *queue, length int) (route, error) {
	if err := q.kernel.Fits(length); err != nil {
		return route{}, err
	}
	return e.forwardRoute(q)
}

// A directSend is what storing a message returns if that is to go straight into the kernel.
type directSend struct {
	kernel  KernelQueue
	message sysv.Message
}

func (*directSend) Error() string { return "the message is for the kernel" }

// tryDirect returns a directSend or a refusal, or nil if the message would overtake others that are being fed.
func (e *Engine) tryDirect(q *queue, message *wire.Message) error {
	if err := q.Admits(queues.OutlineOf(message)); err != nil {
		return err
	}
	if q.feeding || q.Count[index.Available] > 0 {
		return q.kernel.Stuck()
	}
	if message.LongBody > 0 {
		if err := e.queues.Inline(message); err != nil {
			return err
		}
	}
	e.state.SkipSeq() // its id may have used this
	q.LastPut = e.queues.Now()
	return &directSend{q.kernel, sysv.NewMessage(message.Type, message.Body)}
}

// sendErrand is for a put whose confirm is in s.stored.
func (s *clientSession) sendErrand(f *wire.Put, send *directSend) error {
	var refusal error
	stored := s.stored
	number := f.Number
	priority := f.Message.Priority
	return &errand{
		work: func() { refusal = send.kernel.Send(send.message) },
		finish: func(f wire.Frame, w *queues.Waiter) error {
			s.stored = stored
			return s.answerPut(f.(*wire.Put), w, priority, refusal)
		},
		abandon: func() {
			if refusal == nil {
				s.record(number)
			}
		},
	}
}

func (st *stream) takeFromKernel() {
	s, kernel := st.session, st.queue.kernel
	switch {
	case st.stopTaking != nil || s.peer.Congested():
	case s.unsettled >= MaxUnsettled:
		st.end(errTooManyUnsettled)
	case s.e.queues.Memory.Used >= s.e.queues.Memory.Limit:
		st.end(s.e.queues.Memory.ErrFull())
	default:
		st.stopTaking = kernel.Take(st.selection.Type, st.maxBody, !st.impatient(), func(m sysv.Message, err error) {
			retakes := st.retakes
			st.retakes = false
			st.stopTaking = nil
			switch {
			case err != nil && !retakes:
				st.end(err)
			case err != nil, m == nil && (retakes || !st.impatient()):
				st.enlist()
			case m == nil:
				st.foundNothing()
			case st.queue.kernel != kernel:
				st.sendBack(kernel, m)
			default:
				st.deliverTaken(m)
			}
		})
	}
}

// sendBack is for a message whose queue was redefined in the instant that it was taken.
func (st *stream) sendBack(kernel KernelQueue, m sysv.Message) {
	var refusal error
	st.stopTaking = func() {} // so that it takes no other
	st.session.e.outside.Later(
		func() { refusal = kernel.Send(m) },
		func() { st.end(cmp.Or(refusal, st.errNoMessage())) },
	)
}

// deliverTaken holds a message from the kernel in memory, until it is settled.
func (st *stream) deliverTaken(m sysv.Message) {
	e, message := st.session.e, wire.Message{Body: m.Data(), Type: m.Type()}
	lastPut := st.queue.LastPut
	p := e.queues.Keep(st.queue.Live, &message)
	st.queue.LastPut = lastPut
	if st.ended {
		e.feedBack(p)
		e.queues.Commit()
		return
	}
	st.queue.taken++
	st.deliver(p, e.state.Entry(p))
	st.enlist()
}

// feedBack returns a message that was taken from the kernel, at the tail. It goes
// through the log if it can, since it may have been persistent and may have to wait.
func (e *Engine) feedBack(p index.Place) {
	content, _ := e.queues.Content(e.state.Entry(p))
	message := new(*e.queues.Peek(content))
	message.Persistent = e.queues.ReserveDisk(2*len(content)) == nil
	e.originate(message)
	e.queues.Publish(e.queues.Keep(e.queue(p.Queue).Live, message))
	e.state.Remove(p)
}

func (s *clientSession) browseKernel(q *queue, f wire.Browse) {
	if s.browsing >= maxKernelBrowses {
		s.done(f.Request, wire.Errorf(wire.TooManyHandles, "this connection is browsing %d kernel queues, which is the limit", maxKernelBrowses))
		return
	}
	s.browsing++
	q.kernel.Browse(f.Select.Type, f.After, func(messages []sysv.Message, next uint64, err error) {
		s.browsing--
		for _, m := range messages {
			s.e.encoded = s.e.codec.Append(s.e.encoded[:0], &wire.Message{Body: m.Data(), Type: m.Type()})
			s.send(wire.Delivery{Request: f.Request, Tag: next, Message: s.e.encoded}, q.FilledBy())
		}
		if err == nil && next == 0 {
			err = errNoMessage(f.Queue)
		}
		s.done(f.Request, err)
	})
}

const maxKernelBrowses = 16
