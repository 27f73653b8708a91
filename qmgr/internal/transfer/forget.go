package transfer

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// sequenceOf returns that of a channel that names its partner, or nil.
func (t *Table) sequenceOf(def config.Channel) *sequence {
	return t.sequenceByKey[state.SequenceKey{Channel: def.Name, Partner: def.Partner, Sending: def.Sends()}]
}

// GiveUpDoubt is for a sender whose partner is shut out for good. What was in doubt rejoins its queue.
func (t *Table) GiveUpDoubt(def config.Channel) {
	if seq := t.senderSequence(def); seq != nil && seq.owner == nil && len(seq.Doubt) > 0 {
		t.state.SetStanding(seq.Standing)
		t.queues.Commit()
	}
}

// Forget drops where some deleted channels stood, so that another partner can have their names.
func (t *Table) Forget(defs ...config.Channel) {
	for _, def := range defs {
		seq := t.sequenceOf(def)
		if seq == nil || seq.owner != nil || len(seq.Doubt)+len(seq.Partials) > 0 {
			continue
		}
		t.queues.Timers.Stop(&seq.sweep)
		t.kept -= seq.kept
		t.state.SetMemo(seq.spansKey(), nil)
		t.state.ForgetSequence(seq.Sequence)
		delete(t.sequences, seq.ID)
		delete(t.sequenceByKey, seq.Key)
		delete(t.visitors, partnerKey{def.Name, def.Partner})
	}
	t.queues.Commit()
}

// Lost returns how many confirmed messages a channel's receiver is known to lack.
func (t *Table) Lost(def config.Channel) uint64 {
	if seq := t.sequenceOf(def); seq != nil {
		return seq.Lost
	}
	return 0
}

// Held reports whether a sender waits for an operator's decision.
func (t *Table) Held(def config.Channel) bool {
	seq := t.senderSequence(def)
	return seq != nil && seq.hold != nil
}
