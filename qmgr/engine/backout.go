package engine

import (
	"cmp"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// lastChance reports whether one more backout would move m aside.
func (q *queue) lastChance(m *index.Entry) bool {
	return q.Def.BackoutThreshold > 0 && int64(m.Backouts)+1 >= q.Def.BackoutThreshold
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
func (e *Engine) reject(q *queue, p index.Place) {
	reachesThreshold := q.lastChance(e.state.Entry(p))
	if e.giveBack(p, failed); !reachesThreshold {
		e.moveAside(q, p, wire.Errorf(wire.BackedOut, "a consumer of queue %s rejected the message", q.Def.Name))
	}
}

func (q *queue) errThreshold() error {
	return wire.Errorf(wire.BackedOut, "the message reached the backout_threshold of queue %s, which is %d", q.Def.Name, q.Def.BackoutThreshold)
}

// moveAside moves a message to its queue's backout queue or else the dead-letter
// queue. If neither takes it, it stays.
func (e *Engine) moveAside(q *queue, p index.Place, cause error) {
	var message wire.Message
	if e.load(p, &message) != nil {
		return // qmgr is stopping
	}
	message.Destination = cmp.Or(message.Destination, q.Def.Name)
	var err error
	for _, name := range []string{q.Def.BackoutQueue, e.state.Catalog.Manager.DeadLetterQueue} {
		if name == "" || name == q.Def.Name {
			continue
		}
		if q.sharesLimit() && name != q.Def.BackoutQueue && !e.takesLateReplies() {
			err = errRepliesUnread // or its creator could empty it there without end
			continue
		}
		var staged index.Place
		if staged, err = e.stageDeadLetterOn(e.queueNamed(name), new(message), cause, claimant{exchange: true}); err == nil {
			e.publish(staged)
			e.state.Remove(p)
			return
		}
	}
	e.deadLetterLog.Error().Str("queue", q.Def.Name).Hex("id", message.ID[:]).Err(err).Msg("cannot move aside a message that keeps being backed out")
}
