package queues

import (
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A Search looks for the messages that a selection with a Where takes, a slice at a time. If that
// demands an id, it looks only at those that the index has for it.
type Search struct {
	set       *Set
	queue     *Live
	selection wire.Selection
	where     *selector.Selector

	indexed bool
	field   field
	hashes  []int64

	// passed is how far each lane has been looked at, by Next.
	passed [wire.MaxPriority + 1]uint64
	// stragglers have become available behind that point.
	stragglers *btree.BTreeG[index.Rank]
}

// maxStragglers bounds the memory of a search whose consumer has stopped asking. Beyond it, the search starts again.
const maxStragglers = 4096

// NewSearch fails if the selection's Where has a mistake.
func (set *Set) NewSearch(q *Live, selection wire.Selection) (*Search, error) {
	where, err := selector.Parse(selection.Where)
	if err != nil {
		return nil, err
	}
	set.spent += len(selection.Where) / workUnit
	s := &Search{set: set, queue: q, selection: selection, where: where}
	equality, found := where.Equality()
	switch {
	case selection.ID != "":
		equality = selector.Equality{Values: [][]byte{[]byte(selection.ID)}}
	case selection.CorrelID != "":
		equality = selector.Equality{OfCorrelID: true, Values: [][]byte{[]byte(selection.CorrelID)}}
	case !found:
		return s, nil
	}
	s.indexed = true
	s.field = byID
	if equality.OfCorrelID {
		s.field = byCorrelID
	}
	for _, id := range equality.Values {
		s.hashes = append(s.hashes, hashOf(id))
	}
	return s, nil
}

// Watch has Next look at each message once, until Close.
func (s *Search) Watch() {
	s.stragglers = btree.NewOrderedG[index.Rank](BTreeDegree)
	s.queue.searches = append(s.queue.searches, s)
}

// Close undoes Watch.
func (s *Search) Close() {
	s.queue.searches = slices.DeleteFunc(s.queue.searches, func(other *Search) bool { return other == s })
}

func (s *Search) becameAvailable(priority uint8, seq uint64) {
	if seq > s.passed[priority] {
		return
	}
	s.stragglers.ReplaceOrInsert(index.RankOf(priority, seq))
	if s.stragglers.Len() > maxStragglers {
		s.stragglers.Clear(false)
		clear(s.passed[:])
	}
}

// A Finding is what came of a look.
type Finding uint8

// The findings.
const (
	NoMatch Finding = iota
	Match
	// Unfinished says that the slice has ended. The queue's takers will be served again, and its JobsDone called.
	Unfinished
)

// Next looks for the message that a get would take.
func (s *Search) Next() (index.Place, Finding) {
	if !s.ready() {
		return index.Place{}, Unfinished
	}
	for lane := range slices.Backward(s.passed[:]) {
		p, finding := s.nextStraggler(uint8(lane))
		if finding == NoMatch {
			p, finding = s.nextIn(uint8(lane))
		}
		if finding != NoMatch {
			return p, finding
		}
	}
	return index.Place{}, NoMatch
}

func (s *Search) nextStraggler(lane uint8) (index.Place, Finding) {
	for {
		first, found := s.stragglers.Min()
		p := first.On(s.queue.ID)
		if !found || p.Priority != lane {
			return p, NoMatch
		}
		if finding := s.look(p); finding != NoMatch {
			return p, finding
		}
		s.stragglers.Delete(first)
	}
}

func (s *Search) nextIn(lane uint8) (index.Place, Finding) {
	for {
		p, found := s.candidate(index.RankOf(lane, s.passed[lane]+1))
		if !found || p.Priority != lane {
			return p, NoMatch
		}
		if finding := s.look(p); finding != NoMatch {
			return p, finding
		}
		s.passed[lane] = p.Seq
	}
}

// After looks for the next message after a rank, delayed ones included.
// It moves that rank past those that do not match.
func (s *Search) After(passed *index.Rank) (index.Place, Finding) {
	if !s.ready() {
		return index.Place{}, Unfinished
	}
	for {
		p, found := s.candidate(*passed + 1)
		if !found {
			return p, NoMatch
		}
		if finding := s.look(p); finding != NoMatch {
			return p, finding
		}
		*passed = index.RankOf(p.Priority, p.Seq)
	}
}

func (s *Search) ready() bool { return !s.indexed || s.set.indexedBy(s.queue, s.field) }

// candidate returns the first message that is worth a look, from a rank on.
func (s *Search) candidate(from index.Rank) (first index.Place, found bool) {
	if !s.indexed {
		for p := range s.queue.From(from) {
			return p, true
		}
		return first, false
	}
	var least index.Rank
	for _, hash := range s.hashes {
		s.queue.indexes[s.field].AscendGreaterOrEqual(fieldKey{hash, from}, func(key fieldKey) bool {
			if key.value == hash && (!found || key.rank < least) {
				least = key.rank
				found = true
			}
			return false
		})
	}
	return least.On(s.queue.ID), found
}

func (s *Search) look(p index.Place) Finding {
	set := s.set
	if !set.Spend(0) {
		set.WorkLater(s.queue, set.Now())
		return Unfinished
	}
	m := set.state.Entry(p)
	if m == nil || !m.Free() {
		return NoMatch
	}
	content, ok := set.Content(m)
	if ok && s.Selects(p, set.Peek(content)) {
		return Match
	}
	return NoMatch
}

// Selects reports whether the selection takes a message, which is at p. It charges the slice for that.
func (s *Search) Selects(p index.Place, message *wire.Message) bool {
	set := s.set
	m := set.state.Entry(p)
	set.Examined++
	set.spent += int(m.Size / sliceUnit)
	if !matches(s.selection, message) {
		return false
	}
	subject := selector.Subject{Message: message, Backouts: int(m.Backouts)}
	subject.Redelivered = set.Redelivered(s.queue, p, m)
	if at := set.state.ExpiryOf(p); at != 0 {
		subject.Expiry = set.WallTime(time.UnixMicro(at))
	}
	selected, work := s.where.Matches(subject)
	set.spent += work / workUnit
	return selected
}

// workUnit is how many bytes that a selector compares count as one more message.
const workUnit = 256

// matches leaves out the selection's Where.
func matches(s wire.Selection, m *wire.Message) bool {
	return sysv.Selector{Type: s.Type}.Matches(m.Type) && (s.ID == "" || s.ID == string(m.ID[:])) &&
		(s.CorrelID == "" || wire.SameCorrelID(s.CorrelID, m.CorrelID))
}
