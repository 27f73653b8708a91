package queues

import (
	"cmp"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// LastChance reports whether one more backout would move m aside.
func (q *Live) LastChance(m *index.Entry) bool {
	return q.Def.BackoutThreshold > 0 && int64(m.Backouts)+1 >= q.Def.BackoutThreshold
}

// Reject backs out a message that its consumer does not want again.
func (set *Set) Reject(q *Live, p index.Place) {
	reachesThreshold := q.LastChance(set.state.Entry(p))
	set.giveBack(p, Failed, false)
	if !reachesThreshold {
		set.moveAside(q, p, wire.Errorf(wire.BackedOut, "a consumer of queue %s rejected the message", q.Def.Name))
	}
}

func (q *Live) errThreshold() error {
	return wire.Errorf(wire.BackedOut, "the message reached the backout_threshold of queue %s, which is %d",
		q.Def.Name, q.Def.BackoutThreshold)
}

// asides are the messages that wait for the disk, in flight, before they are moved aside.
type asides struct {
	Waiter
	waiting []aside
}

type aside struct {
	index.Place
	cause error
}

// moveAside moves a message now, unless the disk must first catch up. One backout can bring thousands.
func (set *Set) moveAside(q *Live, p index.Place, cause error) {
	all := &set.asides
	p = set.delayRetry(q, p) // in case it stays, because a crash comes first or nothing takes it
	q.Take(p.Priority, set.state.Entry(p))
	all.waiting = append(all.waiting, aside{p, cause})
	if len(all.waiting) == 1 {
		set.moveAsides()
	}
}

func (set *Set) moveAsides() {
	all := &set.asides
	for len(all.waiting) > 0 {
		next := all.waiting[0]
		logged, m := set.state.Find(next.Place)
		if behind := set.caughtUpFor(int(m.Size)); behind != nil {
			all.Proceed = set.resumeAsides
			set.Wait(&all.Waiter, 0, behind)
			return
		}
		all.waiting = all.waiting[1:]
		logged.GiveBack(next.Priority, m)
		set.moveAsideNow(Of(logged), next.Place, next.cause)
	}
	set.LeaveLine(&all.Waiter)
}

func (set *Set) resumeAsides() {
	set.moveAsides()
	set.Commit()
}

// moveAsideNow moves a message to its queue's backout queue or else the dead-letter
// queue. If neither takes it, it stays.
func (set *Set) moveAsideNow(q *Live, p index.Place, cause error) {
	var message wire.Message
	if set.Load(p, &message) != nil {
		return // qmgr is stopping
	}
	message.Destination = cmp.Or(message.Destination, q.Def.Name)
	var err error
	for _, name := range []string{q.Def.BackoutQueue, set.state.Catalog.Manager.DeadLetterQueue} {
		if name == "" || name == q.Def.Name {
			continue
		}
		if q.SharesLimit() && name != q.Def.BackoutQueue && !set.TakesLateReplies() {
			err = errRepliesUnread // or its creator could empty it there without end
			continue
		}
		var staged index.Place
		staged, err = set.StageDeadLetterOn(set.Named(name), new(message), cause, Mover())
		if err == nil {
			set.Publish(staged)
			set.state.Remove(p)
			return
		}
	}
	set.deadLetterLog.Error().Str("queue", q.Def.Name).Hex("id", message.ID[:]).Err(err).
		Msg("cannot move aside a message that keeps being backed out")
}
