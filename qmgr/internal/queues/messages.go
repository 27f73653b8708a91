package queues

import (
	"errors"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// Stage stores message on q, where nobody can see it yet.
func (set *Set) Stage(q *Live, message *wire.Message, by Claimant) (index.Place, error) {
	if err := q.Admits(OutlineOf(message)); err != nil {
		return index.Place{}, err
	}
	if q.Kernel != nil && message.LongBody > 0 {
		if err := set.Inline(message); err != nil {
			return index.Place{}, err
		}
	}
	if q.Def.CopyTo != "" || message.Reports != 0 {
		return set.stageWithFollowers(q, message, by)
	}
	wasPersistent := message.Persistent
	n := set.encodeFor(q, message, by)
	if err := set.findOwnRoom(&n); err != nil {
		message.Persistent = wasPersistent // for the dead-letter queue
		return index.Place{}, err
	}
	return set.keep(q, message), nil
}

// encodeFor leaves in set.encoded the message as q would have it, and returns what that needs.
func (set *Set) encodeFor(q *Live, message *wire.Message, by Claimant) Need {
	message.Persistent = message.Persistent && !q.Def.MemoryOnly
	set.encoded = set.codec.Append(set.encoded[:0], message)
	set.stagedSize = int64(len(set.encoded))
	return Need{
		Claimant: by, Queue: q, Priority: message.Priority, Persistent: message.Persistent,
		Size: set.stagedSize, Cargo: message.CargoSize(), replaces: q.replacedBy(message),
	}
}

// StagedSize returns that of the last message that was given to Stage, encoded.
func (set *Set) StagedSize() int64 { return set.stagedSize }

// Keep is Stage with no check.
func (set *Set) Keep(q *Live, message *wire.Message) index.Place {
	set.encoded = set.codec.Append(set.encoded[:0], message)
	return set.keep(q, message)
}

// keep stages message, whose encoding is in set.encoded.
func (set *Set) keep(q *Live, message *wire.Message) index.Place {
	m := index.Entry{Size: uint32(len(set.encoded)), Persistent: message.Persistent}
	if m.Persistent {
		m.Pos = set.appendBlob(set.encoded).Pos
	} else {
		m.Pos = set.Memory.store(set.encoded)
	}
	return set.place(q, message, m)
}

// place stages message, whose content is where m says.
func (set *Set) place(q *Live, message *wire.Message, m index.Entry) index.Place {
	q.LastPut = set.Now()
	if q.Backlog() == 0 {
		q.MovedAt = q.LastPut
	}
	m.Arrived = uint32(q.LastPut.Unix())
	m.ShortType = index.ShortType(message.Type)
	lane := message.Priority
	if q.Kernel != nil || q.Def.FIFO {
		lane = 0
	}
	expiry := message.Expiry
	if message.DeadReason != 0 {
		expiry = 0 // a dead letter waits for someone to see it
	}
	crosses := q.Def.Usage == config.Transmission
	if message.HasLaterFields() {
		set.noteLaterFields(q, message)
		if q.mustDelay(message.Due, q.LastPut) && message.DeadReason == 0 && !crosses {
			m.SetDue(message.Due, lane)
			lane = index.DelayedLane
			set.NoteTime()
		}
	}
	set.HasRequests = set.HasRequests || message.InvitesReply
	if crosses && (message.InvitesReply || message.Reports != 0) {
		q.Invites = q.Invites || message.InvitesReply
		q.clients.Requested(message)
	}
	p := set.state.Stage(q.Queue, lane, m, expiry, message.Cargo)
	if len(message.Header) > 0 {
		set.state.SetLabel(p.Seq, q.labelOn(message))
	}
	set.Journal.Arrived(p.Seq, set.journalTime(q.LastPut), q.Def.Name, message)
	return p
}

func (set *Set) noteLaterFields(q *Live, message *wire.Message) {
	set.state.Use(state.UsesHeaders)
	if message.Reports&(wire.OnDelivery|wire.OnExpiry) != 0 {
		set.state.Use(state.UsesReports)
		q.mayReport = true
	}
}

func (set *Set) appendBlob(data []byte) store.Ref {
	set.Appended++
	return set.log.AppendBlob(data)
}

// ReserveDisk makes sure of the room for something that is no message.
func (set *Set) ReserveDisk(size int) error {
	err := set.log.Reserve(size)
	if errors.Is(err, store.ErrFull) {
		return wire.Errorf(wire.NoSpace, "%v", err)
	}
	return err
}

// An Outcome is what came of a message that is given back.
type Outcome uint8

// The outcomes, from the least that counts against a message to the most.
const (
	Unseen   Outcome = iota // it was at most fetched ahead
	Declined                // a program may have seen it, and did nothing with it
	Lost                    // a program may have seen it, and nobody knows what it did
	Returned                // a program had it, and stopped in good order
	Failed                  // a program backed it out, or died with it
)

// GiveBack returns a message in flight to its place. Only a failure can delay it, or move it aside.
func (set *Set) GiveBack(p index.Place, how Outcome) { set.giveBack(p, how, true) }

func (set *Set) giveBack(p index.Place, how Outcome, retries bool) {
	logged, m := set.state.Find(p)
	q := Of(logged)
	q.GiveBack(p.Priority, m)
	q.clients.GivenBack(p)
	switch how {
	case Declined:
		set.state.Decline(p)
	case Lost:
		set.state.Lose(p)
	}
	if how < Returned {
		return
	}
	set.Note(journal.BackedOut, p, "")
	poison := how == Failed && q.LastChance(m)
	set.state.CountBackout(p)
	if poison {
		set.moveAside(q, p, q.errThreshold())
	} else if how == Failed && retries {
		set.delayRetry(q, p)
	}
}
