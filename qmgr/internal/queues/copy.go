package queues

import (
	"errors"
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A queue's copy_to has a copy of each arrival follow it in the same commit. The copy is a
// record of that arrival, so it has no delay, never expires, is never superseded, and causes no report.

// A copyPlan is where the copies of one arrival go. A queue that gets one may have a copy_to too.
type copyPlan struct {
	routes    []Route
	skippedBy *Live // the queue whose copy cannot be made, if any
	cause     error // of that
}

var errCopyLoop = errors.New("the copies are going round a loop: change a copy_to at one of its managers")

// planCopies fails if a copy that may not be skipped cannot be made. The outline is nil if it is not yet known.
func (set *Set) planCopies(from *Live, n *Need, outline *Outline, depth int) (copyPlan, error) {
	if from.Def.CopyTo == "" {
		return copyPlan{}, nil
	}
	r, err := set.host.Route(from.Def.CopyTo)
	if err == nil && (depth == config.MaxCopies || r.Destination != "" && set.mayBeLooping(n, outline)) {
		return copyPlan{skippedBy: from, cause: errCopyLoop}, nil
	}
	if err == nil {
		err = set.takesCopy(r.Queue, *n, outline)
	}
	var rest copyPlan
	if err == nil {
		rest, err = set.planCopies(r.Queue, n, outline, depth+1)
	}
	switch {
	case err == nil:
		rest.routes = append(rest.routes, r)
		return rest, nil
	case from.Def.CopyIfFull == config.SkipCopy:
		return copyPlan{skippedBy: from, cause: err}, nil
	}
	return copyPlan{}, fmt.Errorf("queue %s must copy each message to %s: %w", from.Def.Name, from.Def.CopyTo, err)
}

// mayBeLooping is for a copy that is to cross. One of a dead letter comes back if its channel cannot send it.
func (set *Set) mayBeLooping(n *Need, outline *Outline) bool {
	return n.deadAlready || outline != nil && int64(outline.hops) >= set.state.Catalog.Manager.MaxHops
}

func (set *Set) takesCopy(q *Live, n Need, outline *Outline) error {
	switch {
	case q.Def.IsDynamic():
		return wire.Errorf(wire.UnknownObject, "a program made queue %s: delete that, and define it", q.Def.Name)
	case outline == nil:
	case q.Kernel != nil && outline.cargo > 0:
		return wire.Errorf(wire.TooLong, "%s is a kernel queue, and takes no copy of a long body or of attachments: "+
			"copy to a local queue", q.Def.Name)
	default:
		if err := q.Admits(outline); err != nil {
			return err
		}
	}
	n.Queue = q
	n.HadRoom = false
	n.replaces = 0
	n.Persistent = n.Persistent && !q.Def.MemoryOnly
	if err := set.RoomOnQueue(&n); err != nil || n.Persistent {
		return err
	}
	n.Size *= 2 // for the original too
	return set.roomInMemory(&n)
}

// stageCopies has them follow the message that has just been staged at p.
func (set *Set) stageCopies(p index.Place, message *wire.Message, plan copyPlan) {
	if plan.skippedBy != nil {
		plan.skippedBy.CopiesSkipped++
		set.copyLog.Warn().Str("queue", plan.skippedBy.Def.Name).Hex("id", message.ID[:]).Err(plan.cause).
			Msg("skipped the copy of a message: `barge queue show` counts them all")
	}
	original := *set.state.Entry(p)
	for _, r := range plan.routes {
		copied := *message
		differs := asCopy(&copied, r.Destination)
		if !original.Persistent || r.Queue.Def.MemoryOnly {
			copied.Persistent = false
			set.follow(p, set.Keep(r.Queue, &copied))
			continue
		}
		set.state.Use(state.UsesSharing)
		set.share(original.Pos)
		staged := set.place(r.Queue, &copied, original)
		if differs {
			set.markCopy(staged.Seq, state.Copy{To: r.Destination})
		}
		set.follow(p, staged)
	}
}

func (set *Set) markCopy(seq uint64, c state.Copy) {
	set.state.Use(state.UsesSharing)
	if set.state.MarkCopy(seq, c) {
		set.UpdateLimits()
	}
}

// asCopy changes m into its copy, and reports whether that differs. The destination is "" for a local queue.
func asCopy(m *wire.Message, destination string) (differs bool) {
	differs = destination != "" || m.Expiry != 0 || m.Due != 0 || m.Reports != 0 || m.InvitesReply
	differs = m.DropSupersedeKey() || differs
	if destination != "" {
		m.Destination = destination
	}
	m.Expiry = 0
	m.Due = 0
	m.Reports = 0
	m.InvitesReply = false
	return differs
}

// contentOfCopy returns that of the message with a seq, given that of its blob.
func (set *Set) contentOfCopy(seq uint64, blob []byte) []byte {
	c, isCopy := set.state.CopyOf(seq)
	if !isCopy {
		return blob
	}
	var m wire.Message
	_ = set.codec.Decode(blob, (*wire.Relayed)(&m)) // this engine encoded it
	if c.Whole {
		m.Destination = lengthen(c.To, m.Destination)
	} else {
		asCopy(&m, c.To)
	}
	set.copied = set.codec.Append(set.copied[:0], &m)
	return set.copied
}
