package transfer

import (
	"slices"
	"sort"
	"time"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A due time crosses by the sender's clock, and is put on ours by the skew that its batch shows. That has
// the batch's time in transit within it, so nothing comes early. But by its own skew, a message in a quick batch
// would pass one in a slow batch. So a receiver remembers the skews that it has used, and keeps to them
// for just as far as that order needs.

const (
	// dueSpan is how much of the sender's time shares one skew. It is for so long that a slow batch makes others late.
	dueSpan = int64(10 * time.Second / time.Microsecond)
	// maxSpans is how many are remembered. Beyond that, the closest two are merged.
	maxSpans = 32
	// longestTransit is the most that a skew may fall, and not be taken for a clock that has been set.
	longestTransit = int64(10 * time.Minute / time.Microsecond)
)

// A span is some of the sender's time, with the greatest skew that a message due within it was given.
type span struct{ start, end, skew int64 }

// spans are a receiver's, in order, and do not overlap. They are kept in a memo.
type spans struct {
	all     []span
	changed bool // since the memo was written
}

// Fields implements codec.Value.
func (s *spans) Fields(c *codec.Codec) {
	codec.List(c, &s.all, maxSpans, func(c *codec.Codec, one *span) {
		codec.Int(c, &one.start)
		codec.Int(c, &one.end)
		codec.Int(c, &one.skew)
	})
}

// convert returns a due time by our clock. It is never before that of an earlier message that was due no later.
func (s *spans) convert(due, skew, now int64) int64 {
	s.all = slices.DeleteFunc(s.all, func(old span) bool {
		return old.end+old.skew < now-dueSpan || old.skew-skew > longestTransit
	})
	ours := due + skew
	for _, old := range s.all {
		if old.start <= due {
			ours = max(ours, min(due, old.end)+old.skew)
		}
	}
	s.remember(due, skew)
	return ours
}

func (s *spans) remember(due, skew int64) {
	at := sort.Search(len(s.all), func(i int) bool { return s.all[i].end > due })
	switch {
	case at == len(s.all) || s.all[at].start > due:
		start := due - due%dueSpan
		s.all = slices.Insert(s.all, at, span{start, start + dueSpan, skew})
	case s.all[at].skew < skew:
		s.all[at].skew = skew
	default:
		return
	}
	s.changed = true
	if len(s.all) > maxSpans {
		s.mergeClosest()
	}
}

func (s *spans) mergeClosest() {
	width := func(i int) int64 { return s.all[i+1].end - s.all[i].start }
	best := 0
	for i := range len(s.all) - 1 {
		if width(i) < width(best) {
			best = i
		}
	}
	first, second := s.all[best], s.all[best+1]
	s.all = slices.Replace(s.all, best, best+2, span{first.start, second.end, max(first.skew, second.skew)})
}

func (seq *sequence) spansKey() state.MemoKey {
	return state.MemoKey{Kind: state.MemoSpans, Number: uint64(seq.ID)}
}

func (t *Table) resumeSpans(seq *sequence) {
	_ = t.codec.Decode(t.state.Memo(seq.spansKey()), &seq.spans) // which logSpans has made
}

// logSpans adds to the commit of the messages that have changed them.
func (t *Table) logSpans(seq *sequence) {
	if seq.spans.changed {
		seq.spans.changed = false
		t.state.SetMemo(seq.spansKey(), t.codec.Append(nil, &seq.spans))
		t.queues.UpdateLimits()
	}
}
