package queues

import "github.com/bargemq/barge/qmgr/internal/store"

// Nobody sees a message before the commit that added it is synced. A busy queue's last commit never is, so a
// consumer that always waited for that one would fall behind its producer.

// A fill is a commit on which a queue's messages may depend, from one seq up.
type fill struct {
	commit store.Index
	from   uint64
}

// fills are a queue's latest: one that gathers, one that is being synced, and one that stands for all before.
type fills struct {
	last, previous fill
	earlier        store.Index
}

func (f *fills) add(next fill) {
	if next.commit == f.last.commit {
		f.last.from = min(f.last.from, next.from)
		return
	}
	f.earlier = f.previous.commit
	f.previous = f.last
	f.last = next
}

// FilledBy returns the last commit that added a message. Any delivery may follow it.
func (q *Live) FilledBy() store.Index { return q.fills.last.commit }

// AddedBy returns a commit that the delivery of one message may follow.
func (q *Live) AddedBy(seq uint64) store.Index {
	switch f := &q.fills; {
	case seq >= f.last.from:
		return f.last.commit
	case seq >= f.previous.from:
		return f.previous.commit
	default:
		return f.earlier
	}
}

// A filling is a queue to which the commit being built adds messages.
type filling struct {
	queue *Live
	from  uint64
}

func (set *Set) noteFilled(q *Live, seq uint64) {
	last := len(set.filled) - 1
	if last >= 0 && set.filled[last].queue == q {
		set.filled[last].from = min(set.filled[last].from, seq)
		return
	}
	set.filled = append(set.filled, filling{q, seq})
}
