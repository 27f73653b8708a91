package queues

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// Of the messages at rest on a queue that have one label, all but the latest are outdated. They go in the
// commit that adds it or, if they were held then, before anything else is taken from the queue.

// A labelKey is a message at rest.
type labelKey struct {
	label state.Label
	seq   uint64
	lane  uint8
}

func (a labelKey) less(b labelKey) bool {
	return cmp.Or(bytes.Compare(a.label[:], b.label[:]), cmp.Compare(a.seq, b.seq)) < 0
}

// labelOn returns the label that a message has on q, or the zero one. It includes the origin, so that no
// site's message replaces another's. A dead letter waits for someone to see it.
func (q *Live) labelOn(m *wire.Message) state.Label {
	var text []byte
	switch key := m.SupersedeKey(); {
	case q.retains():
		text = []byte(m.Publication().Topic)
	case key == nil || m.DeadReason != 0:
		return state.Label{}
	default:
		text = fmt.Appendf(nil, "%q%q%q%s", m.Origin, m.Destination, m.Publication().Topic, key)
	}
	sum := sha256.Sum256(text)
	return state.Label(sum[:])
}

// replacedBy returns the weight of what a message would replace on q, or 0.
func (q *Live) replacedBy(m *wire.Message) int64 {
	if q.labels == nil {
		return 0
	}
	return q.weightOf(q.labelOn(m))
}

func (q *Live) weightOf(label state.Label) (weight int64) {
	for _, key := range q.labelled(label) {
		weight += q.set.Weight(q.Lane(key.lane).Find(key.seq))
	}
	return weight
}

// labelled returns the messages with a label, the oldest first.
func (q *Live) labelled(label state.Label) (found []labelKey) {
	if q.labels == nil {
		return nil
	}
	q.labels.AscendGreaterOrEqual(labelKey{label: label}, func(key labelKey) bool {
		if key.label == label {
			found = append(found, key)
		}
		return key.label == label
	})
	return found
}

func (q *Live) addLabel(key labelKey, m index.Entry) {
	if q.labels == nil {
		q.labels = btree.NewG(BTreeDegree, labelKey.less)
	}
	if len(q.labelled(key.label)) > 0 {
		q.outdated = append(q.outdated, key.label)
		q.set.WorkLater(q, q.set.Now())
	}
	q.labels.ReplaceOrInsert(key)
	if q.retains() {
		q.addRetained(key, &m)
	}
}

func (q *Live) removeLabel(key labelKey, m index.Entry) {
	q.labels.Delete(key)
	if q.retains() {
		q.removeRetained(key, &m)
	}
}

// dropOutdated spares a message whose cargo is crossing, or a slow link might never finish one. But that
// must then arrive first, which only one of the same priority will.
func (set *Set) dropOutdated(q *Live) {
	labels := q.outdated
	q.outdated = nil
	for _, label := range labels {
		all := q.labelled(label)
		for _, key := range all[:max(len(all)-1, 0)] {
			c := set.state.CargoOf(key.seq)
			if c != nil && q.Sender != nil && key.lane == all[len(all)-1].lane && q.Sender.IsShipping(c) {
				continue
			}
			set.Note(journal.Superseded, q.Place(key.lane, key.seq), "")
			set.state.Remove(q.Place(key.lane, key.seq))
			q.Superseded++
			set.Superseded++
		}
	}
}
