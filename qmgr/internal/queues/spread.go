package queues

import (
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A message for many sites, or for a topic, is staged on all its queues at once. Its content is stored once.
// Each queue's message follows one leader, which is on no queue, so they are published or discarded together.

// MaxTargets is how many queues one message may go to.
const MaxTargets = 100_000

// targetRoom is what the store keeps for each, to log, send and delete it.
const targetRoom = 320

// longCommit leaves room in one of store.MaxOps for a message with MaxTargets.
const longCommit = 128 << 10

// CommitIsLong tells whoever stores many messages in one commit to end it, since each may go to many queues.
func (set *Set) CommitIsLong() bool { return set.state.PendingSize() > longCommit }

// A Spread leads a message to any number of queues.
type Spread interface {
	// Stage is Set.Stage for all of them.
	Stage(message *wire.Message, by Claimant) (index.Place, error)
}

// StageBy is Stage for a route of either kind.
func (set *Set) StageBy(r Route, message *wire.Message, by Claimant) (index.Place, error) {
	if r.Spread != nil {
		return r.Spread.Stage(message, by)
	}
	return set.Stage(r.Queue, message, by)
}

// A Target is one of a message's queues.
type Target struct {
	Route
	// Drops, if set, counts the message if the queue cannot take it. Otherwise none takes it.
	Drops *Drops
	// Refusal may be set beforehand, with Drops and no Route.
	Refusal error
	// Subscription is the one that it is for, if any.
	Subscription string

	copies copyPlan
}

// feeder returns its subscription, unless the queue is that one's own, and so has its name.
func (t *Target) feeder() string {
	if t.Queue.Limits != nil {
		return ""
	}
	return t.Subscription
}

// StageMany stages a message on its targets, and returns their leader.
func (set *Set) StageMany(address string, targets []Target, message *wire.Message, by Claimant) (index.Place, error) {
	return set.stageMany(address, targets, message, by, index.Entry{})
}

// StageAgain is StageMany for the message at p, whose content it shares.
func (set *Set) StageAgain(p index.Place, address string, targets []Target, m *wire.Message) (index.Place, error) {
	return set.stageMany(address, targets, m, Claimant{AtOnce: true}, *set.state.Entry(p))
}

// stageMany takes an entry that has the content, or one that is not persistent.
func (set *Set) stageMany(
	address string, targets []Target, message *wire.Message, by Claimant, stored index.Entry,
) (index.Place, error) {
	if len(targets) > MaxTargets {
		return index.Place{}, wire.Errorf(wire.TooManyHandles,
			"the message would go to %d queues, and the limit is %d: delete some subscriptions",
			len(targets), MaxTargets)
	}
	set.encoded = set.codec.Append(set.encoded[:0], message)
	size := int64(len(set.encoded))
	n, logged, err := set.planTargets(targets, message, by, size)
	writes := logged && !stored.Persistent
	if writes {
		n.Size += size
	}
	if err == nil {
		err = set.RoomOnDisk(&n)
	}
	if err != nil {
		return index.Place{}, err
	}
	set.state.SkipSeq()
	leader := index.Place{Seq: set.state.LastSeq}
	at := set.journalTime(set.Now())
	set.Journal.Arrived(leader.Seq, at, address, message)
	holders := 1
	if writes {
		stored = index.Entry{Pos: set.appendBlob(set.encoded).Pos, Size: uint32(size), Persistent: true}
		holders = 0
	}
	followers := make([]index.Place, 0, len(targets))
	for i := range targets {
		t := &targets[i]
		if t.Refusal != nil {
			set.Drop(t.Drops, t.Refusal)
			set.Journal.Skipped(leader.Seq, at, t.Subscription, t.Destination, t.Refusal)
			continue
		}
		p := set.stageTarget(t, message, stored, &holders)
		set.Journal.Note(journal.Shared, p.Seq, at, t.feeder())
		followers = append(followers, p)
	}
	if len(followers) > 0 {
		set.followers[leader.Seq] = followers
	}
	set.targeted = wire.Message{} // which would keep its body
	set.stagedSize = size
	return leader, nil
}

// planTargets sees which will take the message. It returns what those need of the disk besides its content,
// and whether any needs that.
func (set *Set) planTargets(
	targets []Target, message *wire.Message, by Claimant, size int64,
) (all Need, logged bool, err error) {
	all = Need{Claimant: by, Priority: message.Priority, Persistent: true, Cargo: message.CargoSize()}
	outline := OutlineOf(message)
	share := Share{1, size + all.Cargo}
	promised := set.Memory.promised
	planned := targets
	own := *message
	for i := range targets {
		t := &targets[i]
		if t.Refusal != nil {
			continue
		}
		n := all
		n.Size = size
		n.Persistent = message.Persistent && !t.Queue.Def.MemoryOnly
		own.Destination = t.Destination // which is part of its label
		t.copies, t.Refusal = set.planTarget(t.Queue, &n, outline, &own)
		if t.Refusal != nil && t.Drops == nil {
			err = t.Refusal
			planned = targets[:i]
			break
		}
		if t.Refusal != nil {
			continue
		}
		t.Queue.Reserved.Add(share, +1) // since another target may be the same queue
		all.Size += t.Queue.RoomToAdd()
		if n.Persistent {
			all.Size += int64(1+len(t.copies.routes)) * targetRoom
			logged = true
		} else {
			set.Memory.promised += size + slotOverhead
			t.Queue.planInMemory(size)
		}
		if all.Queue == nil || t.Queue.Bytes > all.Queue.Bytes { // which decides about the headroom
			all.Queue = t.Queue
		}
	}
	set.Memory.promised = promised
	for i := range planned {
		if planned[i].Refusal == nil {
			planned[i].Queue.Reserved.Add(share, -1)
			planned[i].Queue.endPlan()
		}
	}
	return all, logged, err
}

func (q *Live) planInMemory(size int64) {
	if q.Siblings != nil {
		q.Siblings.planned += size
	}
}

func (q *Live) endPlan() {
	if q.Siblings != nil {
		q.Siblings.planned = 0
	}
}

func (set *Set) planTarget(q *Live, n *Need, outline *Outline, message *wire.Message) (copyPlan, error) {
	n.Queue = q
	n.HadRoom = false
	n.replaces = q.replacedBy(message)
	var err error
	switch {
	case q.Kernel != nil && outline.cargo > 0:
		err = wire.Errorf(wire.TooLong, "%s is a kernel queue, which cannot share a long body or attachments: "+
			"feed a local queue", q.Def.Name)
	case q.dropsOldest():
		err = set.roomByDropping(q, n)
	case q.TooOld():
		err = NoRoom(&q.Line, q.ErrTooOld())
	default:
		err = q.Admits(outline)
		if err == nil {
			err = set.RoomOnQueue(n)
		}
	}
	if err == nil && !n.Persistent {
		err = set.roomInMemory(n)
	}
	if err != nil {
		return copyPlan{}, err
	}
	return set.planCopies(q, n, outline, 0)
}

// stageTarget counts in holders the entries that have the stored content.
func (set *Set) stageTarget(t *Target, message *wire.Message, stored index.Entry, holders *int) index.Place {
	q := t.Queue
	if q.ID == 0 {
		set.Add(q)
	}
	own := &set.targeted
	*own = *message
	own.Destination = t.Destination
	var p index.Place
	if message.Persistent && !q.Def.MemoryOnly {
		if *holders > 0 {
			set.state.Use(state.UsesSharing)
			set.share(stored.Pos)
		}
		*holders++
		p = set.place(q, own, index.Entry{Pos: stored.Pos, Size: stored.Size, Persistent: true})
		if own.Destination != message.Destination {
			set.markCopy(p.Seq, state.Copy{To: shorten(own.Destination, message.Destination), Whole: true})
		}
	} else {
		own.Persistent = false
		p = set.Keep(q, own)
	}
	if q.Def.CopyTo != "" {
		set.stageCopies(p, own, t.copies)
	}
	if own.Reports&wire.OnArrival != 0 && q.Def.Usage != config.Transmission && !q.retains() {
		if report, ok := set.stageReport(own, wire.OnArrival, q); ok {
			set.follow(p, report)
		}
	}
	return p
}

// RoomToAdd returns what the store needs for Add, or 0 if q has had that.
func (q *Live) RoomToAdd() int64 {
	if q.ID != 0 {
		return 0
	}
	return 3 * int64(state.QueueSize+len(q.Def.Name)) // in the log, and in two checkpoints
}

// Add gives the state a queue that is made only when it is first needed.
func (set *Set) Add(q *Live) {
	set.state.AddQueue(q.Queue)
	set.UpdateLimits()
}

// shorten leaves out a destination's queue if the stored content has it. So the log numbers each site once,
// whatever queues a program names there.
func shorten(destination, stored string) string {
	queue, _, _ := strings.Cut(stored, "@")
	if strings.HasPrefix(destination, queue+"@") {
		return destination[len(queue):]
	}
	return destination
}

// lengthen undoes shorten.
func lengthen(short, stored string) string {
	if !strings.HasPrefix(short, "@") {
		return short
	}
	queue, _, _ := strings.Cut(stored, "@")
	return queue + short
}

// Staged returns the messages that a call to StageBy has put on queues, less their copies and reports.
// They are valid until the next call.
func (set *Set) Staged(p index.Place) []index.Place {
	if p.Queue == 0 {
		return set.followers[p.Seq]
	}
	set.alone[0] = p
	return set.alone[:]
}
