package engine

import (
	"container/list"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A queue is one of the Set's, with who is using it. It is that one's queues.Clients.
type queue struct {
	*queues.Live
	e *Engine

	streams   list.List // of every *stream
	waiting   list.List // of *stream with credit, served in turn
	impatient []*stream // those of them that will not wait
	browses   []waitingBrowse

	lastConsumer *clientSession // if it has one_consumer
	producers    map[*Session]bool
	duplicates   int64

	starter  *starter // nil unless it has a trigger
	triggers int64

	handles   []*handle
	exclusive *handle
	creator   *handle                // of a temporary queue
	account   *queues.CreatorAccount // unless that is an administrator
	deleted   bool

	kernel    KernelQueue // nil for a local queue
	feeding   bool        // the feeder has messages that it has yet to send
	taken     int64       // messages that clients have taken from the kernel and not settled
	forwarder *forwarder
}

// watch makes the queue for a logged one. It changes nothing in the engine.
func (e *Engine) watch(logged *state.Queue) *queue {
	q := &queue{e: e}
	q.Live = e.queues.Watch(logged, q)
	return q
}

// queueOf takes nil for none.
func queueOf(live *queues.Live) *queue {
	if live == nil {
		return nil
	}
	return live.Clients().(*queue)
}

// queue and queueNamed return nil if there is none.
func (e *Engine) queue(id index.QueueID) *queue { return queueOf(e.queues.Queue(id)) }

func (e *Engine) queueNamed(name string) *queue { return queueOf(e.queues.Named(name)) }

func (e *Engine) eachQueue(yield func(*queue) bool) {
	e.state.Queues()(func(q *state.Queue) bool { return yield(queueOf(queues.Of(q))) })
}

func (q *queue) Waiting() bool {
	return q.waiting.Len() > 0 || q.kernel != nil || q.Def.DeliveryMode == config.Notice
}

func (q *queue) Serve() {
	e := q.e
	e.channels.Demand(q.Live)
	e.announce(q)
	e.serveStreams(q)
	e.channels.Serve(q.Live)
	if q.kernel != nil {
		q.kernel.WakeFeeder()
	}
}

func (q *queue) JobsDone() {
	browses := q.browses
	q.browses = nil
	for _, b := range browses {
		b.session.browsing--
		b.session.selecting -= len(b.Select.Where)
		if !b.session.Ended() {
			b.session.browse(&b.Browse)
		}
	}
}

func (q *queue) Requested(m *wire.Message) {
	if m.Reports != 0 && m.Reports&wire.ReportsForbidden == 0 {
		// Not by itself, since the log may have room for no more than the message.
		if q.e.state.InviteInCommit(wayInvitation(q.Def.Name, reportsTo(m.ReplyTo))) {
			q.e.queues.UpdateLimits()
		}
	}
	if !m.InvitesReply {
		return
	}
	for _, replyTo := range q.e.invitedTo(m) {
		q.e.invite(wayInvitation(q.Def.Name, replyTo))
	}
}
