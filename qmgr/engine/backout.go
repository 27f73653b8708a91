package engine

import (
	"cmp"

	"github.com/bargemq/barge/ipc/wire"
)

// lastChance reports whether one more backout would move m aside.
func (q *queue) lastChance(m *entry) bool {
	return q.def.BackoutThreshold > 0 && int64(m.backouts)+1 >= q.def.BackoutThreshold
}

// awaitDemand keeps a message on its last chance from being fetched ahead. A
// consumer that dies backs out all that it was sent, and only a message that it
// asked for should pay.
func (st *stream) awaitDemand() {
	st.withdraw()
	st.toldOnDemand = true
	st.session.peer.Send(&wire.OnDemand{Request: st.request}, 0)
}

// reject backs out a message that its consumer does not want again.
func (e *Engine) reject(q *queue, p place) {
	reachesThreshold := q.lastChance(e.entryAt(p))
	if e.giveBack(p, failed); !reachesThreshold {
		e.moveAside(q, p, wire.Errorf(wire.BackedOut, "a consumer of queue %s rejected the message", q.def.Name))
	}
}

func (q *queue) errThreshold() error {
	return wire.Errorf(wire.BackedOut, "the message reached the backout_threshold of queue %s, which is %d", q.def.Name, q.def.BackoutThreshold)
}

// moveAside moves a message to its queue's backout queue or else the dead-letter
// queue. If neither takes it, it stays.
func (e *Engine) moveAside(q *queue, p place, cause error) {
	var message wire.Message
	if e.load(p, &message) != nil {
		return // qmgr is stopping
	}
	message.Destination = cmp.Or(message.Destination, q.def.Name)
	var err error
	for _, name := range []string{q.def.BackoutQueue, e.catalog.Manager.DeadLetterQueue} {
		if name == "" || name == q.def.Name {
			continue
		}
		if q.sharesLimit() && name != q.def.BackoutQueue && !e.takesLateReplies() {
			err = errRepliesUnread // or its creator could empty it there without end
			continue
		}
		var staged place
		if staged, err = e.stageDeadLetterOn(e.queues[name], new(message), cause, claimant{exchange: true}); err == nil {
			e.publish(staged)
			e.remove(p)
			return
		}
	}
	e.deadLetterLog.Error().Str("queue", q.def.Name).Hex("id", message.ID[:]).Err(err).Msg("cannot move aside a message that keeps being backed out")
}
