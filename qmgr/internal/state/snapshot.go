package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/ordered"
)

// A Snapshot is the logged state at one moment. Taking one is quick, and it
// stays as it is while the state goes on, so another goroutine may write it out.
type Snapshot struct {
	Catalog *CatalogVersion

	before, after []op // the messages
	cargoes       []Cargo
	lanes         []laneSnapshot
	annotations   annotations
	uses          Uses
	archives      map[index.QueueID]bool
}

// Snapshot takes one.
func (s *State) Snapshot() *Snapshot {
	snap := &Snapshot{
		Catalog:     s.CatalogVersion(),
		cargoes:     s.SnapshotCargo(),
		lanes:       s.snapshotLanes(),
		annotations: s.cloneAnnotations(),
		uses:        s.Uses,
		archives:    map[index.QueueID]bool{},
	}
	snap.before = slices.Concat([]op{&opLastSeq{s.LastSeq}}, s.snapshotProducers(), s.invitations.snapshot())
	snap.before = slices.Concat(snap.before, s.snapshotKeys(), s.memos.snapshot())
	if s.Uses != 0 {
		snap.before = append(snap.before, &opUses{s.Uses})
	}
	for at, c := range s.destinations {
		snap.before = append(snap.before, &opDestination{at, c})
	}
	if s.ClockOffset != 0 || s.Reached != 0 {
		snap.before = append(snap.before, &opClock{s.ClockOffset, s.Reached})
	}
	for q := range s.QueuesInOrder() {
		if !q.temporary {
			snap.addQueue(q)
		}
	}
	for _, a := range s.Archives() {
		snap.before = append(snap.before, a.snapshot()...)
		snap.archives[a.queue.ID] = true
	}
	for _, seq := range ordered.Values(s.sequences) {
		snap.addSequence(seq)
	}
	return snap
}

func (snap *Snapshot) addQueue(q *Queue) {
	snap.before = append(snap.before, &opQueue{id: q.ID, name: q.Def.Name})
	if q.Forwarded > 0 {
		snap.before = append(snap.before, &opForwarded{q.ID, q.Forwarded})
	}
	for priority, mark := range q.Marks {
		if mark.ShownTo > 0 {
			snap.after = append(snap.after, &opShown{q.Place(uint8(priority), mark.ShownTo)})
		}
	}
}

func (snap *Snapshot) addSequence(seq *Sequence) {
	if seq.Met() {
		snap.after = append(snap.after, &opSequence{seq.Standing})
	}
	if len(seq.Doubt) > 0 {
		snap.after = append(snap.after, &opOffer{seq.ID, seq.DoubtFrom, slices.Clone(seq.Doubt)})
	}
	for _, theirs := range slices.Sorted(maps.Keys(seq.Partials)) {
		p := seq.Partials[theirs]
		snap.after = append(snap.after, &opPartial{seq.ID, theirs, p.ID, p.Arrival})
	}
}

// A laneSnapshot is a lane's blocks as they were.
type laneSnapshot struct {
	index.Place // with no seq
	blocks      []index.Block
}

func (s *State) snapshotLanes() (lanes []laneSnapshot) {
	for _, q := range ordered.Values(s.queueByID) {
		for priority := range uint8(index.DelayedLane + 1) {
			if blocks := q.Lane(priority).Snapshot(); len(blocks) > 0 {
				lanes = append(lanes, laneSnapshot{q.Place(priority, 0), blocks})
			}
		}
	}
	return lanes
}

// SnapshotMessages returns every entry as it is, by queue, priority and seq.
func (s *State) SnapshotMessages() iter.Seq2[index.Place, index.Entry] {
	lanes := s.snapshotLanes()
	return func(yield func(index.Place, index.Entry) bool) {
		var spare index.Run
		for _, l := range lanes {
			for _, block := range l.blocks {
				for _, m := range block.Read(&spare) {
					l.Seq = m.Seq
					if !yield(l.Place, m) {
						return
					}
				}
			}
		}
	}
}

// ops yields the operations that rebuild the state. Each is valid until the next. With packed,
// one may stand for a whole block, which spares most of the work for a long queue.
func (snap *Snapshot) ops(packed bool) iter.Seq[op] {
	return func(yield func(op) bool) {
		stops := func(o op) bool { return !yield(o) }
		if stops(&opCatalog{text: snap.Catalog.Text()}) || slices.ContainsFunc(snap.before, stops) {
			return
		}
		for _, c := range snap.cargoes {
			for number, ref := range c.Chunks {
				if stops(&opChunk{c.ID, number, ref}) {
					return
				}
			}
		}
		for _, l := range snap.lanes {
			if !snap.laneOps(l, packed && snap.annotations.noneOn(l.Queue), yield) {
				return
			}
		}
		_ = slices.ContainsFunc(snap.after, stops)
	}
}

func (snap *Snapshot) laneOps(l laneSnapshot, packed bool, yield func(op) bool) (more bool) {
	var spare index.Run
	var put opPut
	for _, block := range l.blocks {
		if run := block.LoggedRun(); packed && run != nil {
			if !yield(&opPacked{opPuts{queue: l.Queue, priority: l.Priority}, run}) {
				return false
			}
			continue
		}
		for _, m := range block.Read(&spare) {
			if _, parked := snap.annotations.parked[m.Seq]; parked || !m.Logged() {
				continue
			}
			l.Seq = m.Seq
			put = snap.annotations.putOf(l.Place, m)
			sighting := snap.annotations.sightings[m.Seq]
			if !yield(&put) || sighting != 0 && !yield(&opSighting{l.Place, sighting}) {
				return false
			}
		}
	}
	return true
}

// compactOps is ops, with each run of plain puts as one.
func (snap *Snapshot) compactOps(yield func(op) bool) {
	var run opPuts
	flush := func() bool {
		more := len(run.entries) == 0 || yield(&run)
		run.entries = run.entries[:0]
		return more
	}
	for o := range snap.ops(true) {
		put, isPut := o.(*opPut)
		plain := isPut && put.expiry == 0 && put.cargo == 0 && put.blamed == 0 && put.copyTo == 0 &&
			put.label == Label{}
		joins := plain && put.Queue == run.queue && put.Priority == run.priority && len(run.entries) < index.BlockSize
		if !joins && !flush() {
			return
		}
		if plain {
			run.queue = put.Queue
			run.priority = put.Priority
			run.entries = append(run.entries, put.entry)
		} else if !yield(o) {
			return
		}
	}
	flush()
}

// checkpointRecord is about how much of a checkpoint shares a sync with clients' work.
const checkpointRecord = 512 << 10

// Checkpoint passes write the snapshot's operations, a record at a time.
func (snap *Snapshot) Checkpoint(write func(ops []byte) error) error {
	var c codec.Codec
	var framed framedOp
	ops := make([]byte, 0, len(snap.Catalog.Text())+4096) // which comes first, and may be most of it
	for framed.op = range snap.compactOps {
		ops = c.Append(ops, &framed)
		if len(ops) < checkpointRecord {
			continue
		}
		if err := write(ops); err != nil {
			return err
		}
		ops = ops[:0]
	}
	return write(ops)
}
