package transfer

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// maxSequences bounds the pairs of channel and partner that a manager remembers.
const maxSequences = 10_000

// A sequence is a logged one, with what this run knows of the partner.
type sequence struct {
	*state.Sequence

	flow     flow
	progress progress // the receiver's; a sender knows only its steps
	fragile  bool     // a sender's last link broke

	// A receiver's.
	partials map[uint64]*partial // by the sender's id for each
	unfinished
	sweep       queues.Timer
	unwanted    unwanted
	blocked     map[blockageKey]blockage
	tickets     map[sidingKey]uint64 // those that its last link had; the zero key is the link's own
	unsent      int64                // the sender's backlog, by its last word
	unsentSince time.Time
	spans       spans

	owner *Session // the one connection that may advance it
	hold  *hold    // why the sender last refused to carry on
}

func (t *Table) addSequence(logged *state.Sequence) *sequence {
	seq := &sequence{Sequence: logged, partials: map[uint64]*partial{}, blocked: map[blockageKey]blockage{}}
	t.sequences[seq.ID] = seq
	t.sequenceByKey[seq.Key] = seq
	return seq
}

func (t *Table) resumeSequences() {
	t.state.DatePartials(t.queues.Now().Unix())
	for logged := range t.state.Sequences() {
		seq := t.addSequence(logged)
		t.resumeSpans(seq)
		for theirs, p := range logged.Partials {
			t.followPartial(seq, theirs)
			seq.partials[theirs].lastChunk = time.Unix(p.At, 0)
			t.sweepLater(seq)
		}
	}
}

// senderSequence returns the state of a sender channel, or nil.
func (t *Table) senderSequence(def config.Channel) *sequence {
	if !def.Sends() {
		return nil
	}
	return t.sequenceByKey[state.SequenceKey{Channel: def.Name, Partner: def.Partner, Sending: true}]
}

// InDoubt returns how many messages a sender has offered, and not had confirmed.
func (t *Table) InDoubt(def config.Channel) int {
	if seq := t.senderSequence(def); seq != nil {
		return len(seq.Doubt)
	}
	return 0
}

// disown also forgets a sequence of which there is nothing to remember.
func (t *Table) disown(seq *sequence) {
	seq.owner = nil
	if seq.Met() || seq.hold != nil || len(seq.blocked)+len(seq.tickets)+seq.kept > 0 || seq.unsent > 0 {
		return
	}
	t.queues.Timers.Stop(&seq.sweep)
	t.state.DropSequence(seq.Sequence)
	delete(t.sequences, seq.ID)
	delete(t.sequenceByKey, seq.Key)
}
