package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
)

// A memo is a small record that this package keeps, and does not read: what is known of a site, say.

// A MemoKind says what a memo is about. Its numbers are in the log.
type MemoKind uint8

// The kinds. Package estate has the first ten.
const (
	MemoRecord MemoKind = iota + 1 // by partner
	MemoPulse
	MemoOrder // by number
	MemoLastOrder
	MemoOutcome       // by site and number
	MemoAssignment    // by the sites that it is for
	MemoAssignedFiles // this and the next three are by head office
	MemoAssignedState
	MemoReceipts
	MemoTrial
	MemoOwnKey
	MemoRestore
	MemoSpans // by a receiver's SequenceID
)

// Of returns the key of the memo with a name, which may be "".
func (k MemoKind) Of(name string) MemoKey { return MemoKey{Kind: k, Name: name} }

// A MemoKey names a memo. A kind need not use both Name and Number.
type MemoKey struct {
	Kind   MemoKind
	Name   string
	Number uint64
}

// memoOverhead is the most that a memo takes in a checkpoint, besides its name and text.
const memoOverhead = 24

type memos struct {
	texts map[MemoKey][]byte // none of which is ever changed
	size  int
}

// Memo returns the text of one, or nil. The caller must not change it.
func (s *State) Memo(key MemoKey) []byte { return s.memos.texts[key] }

// SetMemo takes nil to delete one.
func (s *State) SetMemo(key MemoKey, text []byte) {
	if text != nil || s.Memo(key) != nil {
		s.do(&opMemo{key, text})
	}
}

// Memos yields the keys of a kind, by number and name.
func (s *State) Memos(kind MemoKind) iter.Seq[MemoKey] {
	var keys []MemoKey
	for key := range s.memos.texts {
		if key.Kind == kind {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, compareMemoKeys)
	return slices.Values(keys)
}

// MemosSize returns their share of a checkpoint.
func (s *State) MemosSize() int { return s.memos.size }

func compareMemoKeys(a, b MemoKey) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Number, b.Number), cmp.Compare(a.Name, b.Name))
}

func (all *memos) snapshot() (ops []op) {
	for _, key := range slices.SortedFunc(maps.Keys(all.texts), compareMemoKeys) {
		ops = append(ops, &opMemo{key, all.texts[key]})
	}
	return ops
}

// opMemo sets a memo or, with no text, deletes it.
type opMemo struct {
	key  MemoKey
	text []byte
}

func (*opMemo) kind() kind { return kindMemo }

func (o *opMemo) Fields(c *codec.Codec) {
	codec.Int(c, &o.key.Kind)
	c.String(&o.key.Name)
	codec.Int(c, &o.key.Number)
	c.Bytes(&o.text)
}

func (o *opMemo) apply(s *State) error {
	all := &s.memos
	if old, had := all.texts[o.key]; had {
		all.size -= memoOverhead + len(o.key.Name) + len(old)
		delete(all.texts, o.key)
	}
	if len(o.text) > 0 {
		all.size += memoOverhead + len(o.key.Name) + len(o.text)
		all.texts[o.key] = slices.Clone(o.text)
	}
	return nil
}
