package engine

import (
	"errors"
	"iter"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// What one Browse returns, at most. The last message may overdraw the bytes.
const (
	browseMessages = 256
	browseBytes    = 256 << 10
)

func (s *clientSession) browse(f *wire.Browse) {
	q, err := s.source(f.Queue, config.Browse, f.Select)
	switch {
	case err != nil:
	case q.kernel != nil:
		s.browseKernel(q, *f)
		return
	case !s.e.queues.CaughtUp(q.Live):
		err = errUnfinished
	case f.Select.Where != "":
		err = s.searchPage(q, f)
	case !s.e.queues.Indexed(q.Live, f.Select):
		err = errUnfinished
	default:
		err = s.sendPage(q, f.Request, f.Queue, s.e.browsable(q, f))
	}
	switch {
	case !errors.Is(err, errUnfinished):
		s.done(f.Request, err)
	case s.browsing >= MaxOpen:
		s.done(f.Request, errTooManyOpen("browses"))
	case !s.roomForSelector(f.Select):
		s.done(f.Request, errTooManySelectors)
	default:
		s.browsing++
		s.selecting += len(f.Select.Where)
		q.browses = append(q.browses, waitingBrowse{s, *f})
	}
}

var errUnfinished = errors.New("the browse must wait for a later slice")

// searchPage moves f's cursor past the messages that do not match.
func (s *clientSession) searchPage(q *queue, f *wire.Browse) error {
	if !s.e.queues.Spend(0) { // each try parses the selector again
		s.e.queues.WorkLater(q.Live, s.e.queues.Now())
		return errUnfinished
	}
	search, err := s.e.queues.NewSearch(q.Live, f.Select)
	if err != nil {
		return err
	}
	passed := index.Rank(f.After)
	finding := queues.NoMatch
	some := false
	err = s.sendPage(q, f.Request, f.Queue, func(yield func(index.Rank, index.Entry) bool) {
		for {
			var p index.Place
			p, finding = search.After(&passed)
			if finding != queues.Match {
				return
			}
			some = true
			passed = index.RankOf(p.Priority, p.Seq)
			if !yield(passed, *s.e.state.Entry(p)) {
				return
			}
		}
	})
	f.After = uint64(passed)
	switch {
	case finding != queues.Unfinished:
		return err
	case some:
		return nil
	}
	return errUnfinished
}

// A waitingBrowse is answered when its queue's jobs are done.
type waitingBrowse struct {
	session *clientSession
	wire.Browse
}

func (s *clientSession) sendPage(q *queue, request uint64, name string, all iter.Seq2[index.Rank, index.Entry]) error {
	messages, bytes := 0, 0
	for r, m := range all {
		content, ok := s.e.queues.Content(&m)
		if !ok {
			return s.e.log.Err()
		}
		s.noteInvitation(content)
		s.send(wire.Delivery{
			Request: request, Tag: uint64(r), Message: content, Lifetime: s.e.queues.Lifetime(r.On(q.ID)),
			Backouts: m.Backouts, Redelivered: s.e.queues.Redelivered(q.Live, r.On(q.ID), &m),
			Delay: s.e.queues.UntilDue(r.On(q.ID), &m),
		}, q.FilledBy())
		if messages, bytes = messages+1, bytes+len(content); messages == browseMessages || bytes >= browseBytes || s.peer.Congested() {
			return nil
		}
	}
	return errNoMessage(name)
}

// browsable yields the messages after f's cursor. A selection sees only
// those that nobody holds.
func (e *Engine) browsable(q *queue, f *wire.Browse) iter.Seq2[index.Rank, index.Entry] {
	from := index.Rank(f.After) + 1
	return func(yield func(index.Rank, index.Entry) bool) {
		if f.Select != (wire.Selection{}) {
			for p := range e.queues.Selected(q.Live, f.Select, f.AfterType, from) {
				if !yield(index.RankOf(p.Priority, p.Seq), *e.state.Entry(p)) {
					return
				}
			}
			return
		}
		for p, m := range q.From(from) {
			if m.State != index.Uncommitted && !yield(index.RankOf(p.Priority, m.Seq), m) {
				return
			}
		}
	}
}
