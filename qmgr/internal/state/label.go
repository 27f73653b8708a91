package state

import "github.com/google/btree"

// A Label is a digest of what a message is the latest of. On one queue, a later message with the same
// label replaces it. The zero one is none.
type Label [16]byte

type labelled struct {
	seq   uint64
	label Label
}

// LabelOf returns that of the message with a seq, if it has one.
func (a *annotations) LabelOf(seq uint64) (Label, bool) {
	if a.labels == nil {
		return Label{}, false
	}
	return a.findLabel(seq)
}

func (a *annotations) findLabel(seq uint64) (Label, bool) {
	found, has := a.labels.Get(labelled{seq: seq})
	return found.label, has
}

// SetLabel is for a message that is yet to be published.
func (a *annotations) SetLabel(seq uint64, label Label) {
	switch {
	case label != Label{}:
		if a.labels == nil {
			a.labels = btree.NewG(treeDegree, func(a, b labelled) bool { return a.seq < b.seq })
		}
		a.labels.ReplaceOrInsert(labelled{seq, label})
	case a.labels != nil:
		a.labels.Delete(labelled{seq: seq})
		if a.labels.Len() == 0 {
			a.labels = nil
		}
	}
}
