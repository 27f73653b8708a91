package trace

import (
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/journal"
)

const (
	// maxMessages is how many are traced at once. If more match, they are the latest.
	maxMessages = 20
	// maxEvents is the most that one site tells of each.
	maxEvents = 50
)

// A query is an id, a key or a correlation id.
type query struct {
	text    string
	decoded []byte // if the text is hex
}

func newQuery(text string) query {
	decoded, err := hex.DecodeString(text)
	if err != nil {
		decoded = nil
	}
	return query{text, decoded}
}

func (q query) matches(id wire.MessageID, correlID string) bool {
	return string(id[:]) == string(q.decoded) || correlID == q.text || correlID != "" && correlID == string(q.decoded)
}

func addLatest(ids []wire.MessageID, id wire.MessageID) []wire.MessageID {
	if slices.Contains(ids, id) {
		return ids
	}
	return append(ids[max(len(ids)+1-maxMessages, 0):], id)
}

// identify returns the messages that a query means.
func identify(events iter.Seq[*journal.Event], q query) (ids []wire.MessageID) {
	type arrival struct {
		seq uint64
		id  wire.MessageID
	}
	var recent [32]arrival // more than a message has followers, after which its key comes
	for e := range events {
		at := &recent[e.Seq%uint64(len(recent))]
		switch {
		case e.Kind == journal.Arrived:
			*at = arrival{e.Seq, e.ID}
			if q.matches(e.ID, e.CorrelID) {
				ids = addLatest(ids, e.ID)
			}
		case e.Kind == journal.Keyed && e.Who == journal.Clip(q.text) && at.seq == e.Seq:
			ids = addLatest(ids, at.id)
		}
	}
	return ids
}

// A history is what is known here of one message.
type history struct {
	id     wire.MessageID
	events []admin.TraceEvent
	stays  []*stay
	from   []string // the partners that have sent it
}

// A stay is a message's time on one queue.
type stay struct {
	of          *history
	seq         uint64
	queue       string
	destination string
	arrival     int  // in the history's events
	ended       bool // as the journal tells
}

func (h *history) add(e admin.TraceEvent) {
	e.ID = fmt.Sprintf("%x", h.id[:])
	if len(h.events) == maxEvents {
		h.events = h.events[:maxEvents-1] // so that the last is still told
	}
	h.events = append(h.events, e)
}

// follow returns a history for each id.
func follow(events iter.Seq[*journal.Event], ids []wire.MessageID) (all []*history) {
	byID := map[wire.MessageID]*history{}
	for _, id := range ids {
		byID[id] = &history{id: id}
		all = append(all, byID[id])
	}
	bySeq := map[uint64]*stay{}
	for e := range events {
		if e.Kind == journal.Arrived {
			delete(bySeq, e.Seq) // which a restart may give again
			if h := byID[e.ID]; h != nil {
				bySeq[e.Seq] = h.arrive(e)
			}
			continue
		}
		s := bySeq[e.Seq]
		switch {
		case s == nil:
		case e.Kind == journal.Renumbered:
			delete(bySeq, e.Seq)
			s.seq = e.Number
			bySeq[s.seq] = s
		default:
			s.note(e)
		}
	}
	return all
}

// The words for events. Scripts rely on them.
const (
	put          = "put"
	received     = "received"
	moved        = "moved"
	deadLettered = "dead-lettered"
	crossed      = "crossed"
	sent         = "sent"
	waiting      = "waiting"
	delayed      = "delayed"
	held         = "held"
	inDoubt      = "in doubt"
	gone         = "gone"
	unknown      = "unknown"
)

var words = map[journal.Kind]string{
	journal.Withdrawn:  "withdrawn",
	journal.Delivered:  "delivered",
	journal.BackedOut:  "backed out",
	journal.Crossed:    crossed,
	journal.Sent:       sent,
	journal.Expired:    "expired",
	journal.Superseded: "superseded",
	journal.Dropped:    "dropped",
	journal.Cleared:    "cleared",
}

func (h *history) arrive(e *journal.Event) *stay {
	event := admin.TraceEvent{
		Time: time.UnixMilli(e.At), Event: put, Who: e.Who, Queue: e.Queue, Destination: e.Destination,
	}
	switch {
	case e.Number != 0:
		event.Event = deadLettered
		event.Reason = wire.Reason(e.Number)
		event.Text = e.Text
		event.Who = ""
	case len(h.stays) > 0:
		event.Event = moved
		event.Who = ""
	}
	h.add(event)
	s := &stay{of: h, seq: e.Seq, queue: e.Queue, destination: e.Destination, arrival: len(h.events) - 1}
	h.stays = append(h.stays[max(len(h.stays)+1-maxEvents, 0):], s)
	return s
}

func (s *stay) note(e *journal.Event) {
	h := s.of
	event := admin.TraceEvent{Time: time.UnixMilli(e.At), Event: words[e.Kind], Queue: s.queue}
	switch e.Kind {
	case journal.Keyed:
		return
	case journal.Received:
		arrival := &h.events[s.arrival]
		arrival.Partner = e.Who
		arrival.Who = ""
		if arrival.Event != deadLettered {
			arrival.Event = received
		}
		if !slices.Contains(h.from, e.Who) {
			h.from = append(h.from, e.Who)
		}
		return
	case journal.Crossed, journal.Sent:
		event.Partner = e.Who
		event.Destination = s.destination
	default:
		event.Who = e.Who
	}
	s.ended = e.Kind != journal.BackedOut
	h.add(event)
}
