// Package state is all that qmgr's log rebuilds: the definitions, the queues and their messages, where each
// channel stands, and what each client has done. It has the log's operations, their replay, and checkpoints.
//
// It is the only code that changes logged state. Others read its exported fields, and call its methods. Each
// such method makes an operation, applies it just as replay will, and adds it to the pending commit. A message
// that is not persistent or not yet committed is changed in the same way, but nothing is logged.
//
// It does no I/O, reads no clock and takes no decisions. Whatever follows from a change is up to a Watcher.
package state

import (
	"math"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/keys"
)

// A State is one manager's. It is for one goroutine at a time.
type State struct {
	Catalog *config.Catalog
	// LastSeq is the highest that any message has had.
	LastSeq uint64
	// ClockOffset is how far the engine's clock is ahead of the wall clock.
	ClockOffset time.Duration
	// Reached is a time that the engine's clock has shown, in seconds since 1970, or 0.
	Reached  int64
	Uses     Uses
	Archived Archived
	// Keys are those of recent puts. The engine may have it forget the oldest.
	Keys    keys.Table
	Watcher Watcher

	history     *CatalogVersion // nil until it is asked for
	queues      map[string]*Queue
	queueByID   map[index.QueueID]*Queue
	lastQueue   index.QueueID
	spareIDs    []index.QueueID // of temporary queues that have gone
	scrap       []index.Block   // entries that have been purged, and are yet to be discarded
	cargo       map[uint64]*Cargo
	invitations invitations
	memos       memos
	annotations
	producers

	destinationNumbers map[Copy]uint32 // see copyMark
	// Shares of a checkpoint.
	destinationsSize, undefinedSize int

	sequences    map[SequenceID]*Sequence
	lastSequence SequenceID
	archives     map[SequenceID]*Archive

	pending []byte // the operations of the next commit
	codec   codec.Codec
	scratch scratch
}

// New returns an empty state, which nobody watches.
func New() *State {
	return &State{
		Catalog:     config.NewCatalog(),
		Watcher:     nobody{},
		queues:      map[string]*Queue{},
		queueByID:   map[index.QueueID]*Queue{},
		cargo:       map[uint64]*Cargo{},
		annotations: newAnnotations(),
		memos:       memos{texts: map[MemoKey][]byte{}},
		producers:   producers{byNumber: map[uint64]*Producer{}},
		archives:    map[SequenceID]*Archive{},
		sequences:   map[SequenceID]*Sequence{},

		destinationNumbers: map[Copy]uint32{},
	}
}

// Replay applies the operations of one commit, or of part of a checkpoint.
func (s *State) Replay(ops []byte) error {
	err := s.eachOp(ops, func(o op) error { return o.apply(s) })
	s.DiscardScrap(math.MaxInt)
	return err
}

// Restart follows the last Replay. It draws what follows from the end of the run that wrote the log.
func (s *State) Restart() {
	s.Catalog.DropTemporary() // one that was altered is in the log
	s.dropUnusedCargo()
	s.loseSight()
}

// Pending returns the operations that have been applied since the last Committed.
func (s *State) Pending() []byte {
	s.payOwed()
	return s.pending
}

// PendingSize returns about how long those are.
func (s *State) PendingSize() int { return len(s.pending) }

// Committed says that the log has what was pending.
func (s *State) Committed() { s.pending = s.pending[:0] }

// UseBuffer has what is pending gather in buffer, which may be nil.
func (s *State) UseBuffer(buffer []byte) { s.pending = append(buffer, s.pending...) }

// SetClockOffset changes ClockOffset.
func (s *State) SetClockOffset(offset time.Duration) { s.do(&opClock{offset, s.Reached}) }

// SetReached changes Reached.
func (s *State) SetReached(at int64) { s.do(&opClock{s.ClockOffset, at}) }

// opClock says how far the engine's clock is ahead of the wall clock, and how far it has got.
type opClock struct {
	offset  time.Duration
	reached int64
}

func (*opClock) kind() kind { return kindClock }

func (o *opClock) Fields(c *codec.Codec) {
	codec.Int(c, &o.offset)
	if c.More(o.reached != 0) {
		codec.Int(c, &o.reached)
	}
}

func (o *opClock) apply(s *State) error {
	s.ClockOffset = o.offset
	s.Reached = o.reached
	return nil
}
