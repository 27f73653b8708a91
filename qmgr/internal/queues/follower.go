package queues

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
)

// A staged message may have followers: its copies, and the report of its arrival or of its
// becoming a dead letter. They are staged with it, and are published or discarded with it.

// stageWithFollowers is the rest of Stage.
func (set *Set) stageWithFollowers(q *Live, message *wire.Message, by Claimant) (index.Place, error) {
	event := wire.OnArrival
	switch {
	case q.Def.Usage == config.Transmission:
		event = 0
	case message.DeadReason != 0:
		event = wire.OnException
	}
	event &= message.Reports
	stored := *message
	stored.Reports &^= event & wire.OnArrival // which a later move must not repeat
	n := set.encodeFor(q, &stored, by)
	plan, err := set.planCopies(q, &n, OutlineOf(&stored), 0)
	if err == nil {
		err = set.findOwnRoom(&n)
	}
	if err != nil {
		return index.Place{}, err
	}
	message.Persistent = stored.Persistent
	p := set.keep(q, &stored)
	set.stageCopies(p, &stored, plan)
	if event != 0 {
		if report, ok := set.stageReport(message, event, q); ok {
			set.follow(p, report)
		}
	}
	set.stagedSize = n.Size
	return p, nil
}

func (set *Set) follow(leader, follower index.Place) {
	set.followers[leader.Seq] = append(set.followers[leader.Seq], follower)
}

func (set *Set) takeFollowers(p index.Place) []index.Place {
	if len(set.followers) == 0 {
		return nil
	}
	followers := set.followers[p.Seq]
	delete(set.followers, p.Seq)
	return followers
}

// Followers counts those of a staged message, and theirs.
func (set *Set) Followers(p index.Place) (n int) {
	for _, follower := range set.followers[p.Seq] {
		n += 1 + set.Followers(follower)
	}
	return n
}

// Publish makes a message that has just been staged part of the commit.
func (set *Set) Publish(p index.Place) {
	set.publish(p)
	for _, follower := range set.takeFollowers(p) {
		set.Publish(follower)
	}
}

// PublishLate is Publish for a transaction's, which others may have passed. Each goes to the tail of a queue whose
// feeder or handles go by seq. So does one that is to be the latest of its label, and then those behind it must too.
func (set *Set) PublishLate(staged []index.Place) { set.publishLate(staged, map[index.QueueID]bool{}) }

func (set *Set) publishLate(staged []index.Place, toTail map[index.QueueID]bool) {
	for _, p := range staged {
		followers := set.takeFollowers(p)
		if q := set.Queue(p.Queue); set.state.Entry(p) != nil && (toTail[p.Queue] || set.goesBySeq(q, p)) {
			toTail[p.Queue] = true
			before := p.Seq
			p = set.state.Restage(q.Queue, p)
			set.Journal.Renumbered(before, p.Seq)
		}
		set.publish(p)
		set.publishLate(followers, toTail)
	}
}

func (set *Set) goesBySeq(q *Live, p index.Place) bool {
	_, hasLabel := set.state.LabelOf(p.Seq)
	return hasLabel || q.Kernel != nil || q.Def.DeliveryMode == config.Notice
}

// publish passes over a leader, and over a message whose subscription has been deleted since it was staged.
func (set *Set) publish(p index.Place) {
	q := Of(set.state.Publish(p))
	if q == nil {
		return
	}
	q.Arrived++
	if q.Trigger != nil {
		q.Trigger.Arrived(p.Priority)
	}
	set.noteFilled(q, p.Seq)
	if q.Limits != nil {
		q.uncommitted -= set.Weight(set.state.Entry(p))
	}
	if q.outdated != nil {
		set.dropOutdated(q)
	}
	if q.Limits != nil {
		set.trim(q)
	}
}

// Unstage undoes Stage.
func (set *Set) Unstage(p index.Place) {
	set.Note(journal.Withdrawn, p, "")
	set.state.Remove(p)
	for _, follower := range set.takeFollowers(p) {
		set.Unstage(follower)
	}
}
