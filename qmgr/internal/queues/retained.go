package queues

import (
	"cmp"
	"strings"

	"github.com/google/btree"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// The retained messages are on a queue of their own, where each has its topic for its label.

// A retainedKey is one that is at rest.
type retainedKey struct {
	topic string
	seq   uint64
	lane  uint8
}

func (a retainedKey) less(b retainedKey) bool {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.seq, b.seq)) < 0
}

func (q *Live) retains() bool { return q.Def.Name == state.RetainedQueue }

func (q *Live) retainedKey(key labelKey, m *index.Entry) retainedKey {
	content, _ := q.set.Content(m) // if it cannot be read, qmgr is stopping
	return retainedKey{q.set.Peek(content).Publication().Topic, key.seq, key.lane}
}

func (q *Live) addRetained(key labelKey, m *index.Entry) {
	if q.retained == nil {
		q.retained = btree.NewG(BTreeDegree, retainedKey.less)
	}
	q.retained.ReplaceOrInsert(q.retainedKey(key, m))
}

func (q *Live) removeRetained(key labelKey, m *index.Entry) { q.retained.Delete(q.retainedKey(key, m)) }

// A Retained is the latest message of a topic.
type Retained struct {
	Topic string
	index.Place
}

// Retained returns those that match a pattern, in order of topic.
func (set *Set) Retained(pattern string) (found []Retained) {
	q := set.Named(state.RetainedQueue)
	if q == nil || q.retained == nil {
		return nil
	}
	stem := topic.Stem(pattern)
	q.retained.AscendGreaterOrEqual(retainedKey{topic: stem}, func(key retainedKey) bool {
		if topic.Overlap(pattern, key.topic) {
			found = append(found, Retained{key.topic, q.Place(key.lane, key.seq)})
		}
		return strings.HasPrefix(key.topic, stem) && (stem != pattern || key.topic == stem)
	})
	return found
}
