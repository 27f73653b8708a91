package trace

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/state"
)

const (
	// maxMessages is how many are traced at once. If more match, they are the latest.
	maxMessages = 20
	// maxStays is how many times on a queue one site tells of, shared evenly among those messages.
	maxStays = 50_000
	// Each of a message's first maxEvents stays has that many events at most, and a later one has fewEvents.
	maxEvents = 50
	fewEvents = 4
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
	return string(id[:]) == string(q.decoded) || wire.SameCorrelID(correlID, q.text) ||
		correlID != "" && wire.SameCorrelID(correlID, q.decoded)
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
	id      wire.MessageID
	events  []*admin.TraceEvent // one with no Event has been taken back
	stays   []*stay
	room    int      // for stays
	omitted int      // those that had none
	from    []string // the partners that have sent it
	leader  *stay    // the latest
	retains bool
	unheard *admin.TraceEvent // when it was first published, which is no outcome if it is taken later
}

// A stay is a message's time on one queue. A leader's is on none: it stands for a put to many sites, or to a topic.
type stay struct {
	of           *history
	seq          uint64
	queue        string
	destination  string
	subscription string

	arrival, last *admin.TraceEvent
	unheard       *admin.TraceEvent // a leader's, until a subscription is seen to have matched
	room          int               // for events

	leads bool
	fresh bool // it did not come from another queue here
	dead  bool
	ended bool // as the journal tells
	found bool // on its queue, now
}

func (h *history) add(e admin.TraceEvent) *admin.TraceEvent {
	h.events = append(h.events, &e)
	return &e
}

// begin returns nil if there is no room for another.
func (h *history) begin(seq uint64, queue, destination string) *stay {
	if len(h.stays) >= h.room {
		h.omitted++
		return nil
	}
	s := &stay{of: h, seq: seq, queue: queue, destination: destination, room: fewEvents, fresh: len(h.stays) == 0}
	if len(h.stays) < maxEvents {
		s.room = maxEvents
	}
	if name, found := topic.SubscriptionIn(queue); found {
		s.subscription = name
	}
	h.stays = append(h.stays, s)
	return s
}

func (s *stay) add(e admin.TraceEvent) {
	e.Subscription = s.subscription
	if s.room == 0 {
		*s.last = e // so that the last is still told
		return
	}
	s.room--
	s.last = s.of.add(e)
}

// told returns the events, as a site gives them.
func (h *history) told(site string) (events []admin.TraceEvent) {
	id := fmt.Sprintf("%x", h.id[:])
	for _, e := range h.events {
		if e.Event != "" {
			e.ID = id
			e.Site = site
			events = append(events, *e)
		}
	}
	if h.omitted > 0 {
		text := fmt.Sprintf("it came to %d more queues here, over the limit of %d", h.omitted, h.room)
		events = append(events, admin.TraceEvent{ID: id, Site: site, Event: omitted, Text: text})
	}
	return events
}

// follow returns a history for each id.
func follow(events iter.Seq[*journal.Event], ids []wire.MessageID) (all []*history) {
	byID := map[wire.MessageID]*history{}
	for _, id := range ids {
		byID[id] = &history{id: id, room: maxStays / len(ids)}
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
	published    = "published"
	republished  = "republished"
	queued       = "queued"
	retained     = "retained"
	unheard      = "unheard"
	dropped      = "dropped"
	received     = "received"
	moved        = "moved"
	deadLettered = "dead-lettered"
	delivered    = "delivered"
	crossed      = "crossed"
	sent         = "sent"
	waiting      = "waiting"
	delayed      = "delayed"
	held         = "held"
	inDoubt      = "in doubt"
	gone         = "gone"
	unknown      = "unknown"
	omitted      = "omitted"
)

var words = map[journal.Kind]string{
	journal.Withdrawn:  "withdrawn",
	journal.Delivered:  delivered,
	journal.BackedOut:  "backed out",
	journal.Crossed:    crossed,
	journal.Sent:       sent,
	journal.Expired:    "expired",
	journal.Superseded: "superseded",
	journal.Dropped:    dropped,
	journal.Cleared:    "cleared",
}

// arrive returns nil if the history is full.
func (h *history) arrive(e *journal.Event) *stay {
	s := h.begin(e.Seq, e.Queue, e.Destination)
	if s == nil {
		return nil
	}
	event := admin.TraceEvent{
		Time: time.UnixMilli(e.At), Event: put, Who: e.Who, Queue: e.Queue, Destination: e.Destination,
	}
	switch {
	case e.Number != 0:
		s.dead = true
		event.Event = deadLettered
		event.Reason = wire.Reason(e.Number)
		event.Text = e.Text
		event.Who = ""
	case !s.fresh:
		event.Event = moved
		event.Who = ""
	}
	s.add(event)
	s.arrival = s.last
	if name, isTopic := topic.In(e.Queue); isTopic {
		s.publish(name)
	} else if s.subscription == "" && strings.Contains(e.Queue, "@") { // which no queue's name has
		s.lead(e.Queue)
	}
	return s
}

func (s *stay) lead(destination string) {
	s.leads = true
	s.of.leader = s
	s.queue = ""
	s.arrival.Queue = ""
	s.arrival.Destination = destination
}

func (s *stay) publish(name string) {
	s.lead("")
	s.arrival.Topic = name
	s.arrival.Event = published
	if !s.fresh {
		s.arrival.Event = republished
	}
	s.unheard = s.of.add(admin.TraceEvent{
		Time: s.arrival.Time, Event: unheard, Topic: name, Text: "no subscription took it",
		Target: topic.Address(name), Outcome: admin.TargetMissed,
	})
	s.of.unheard = cmp.Or(s.of.unheard, s.unheard)
}

// hear is for a message that a subscription has matched.
func (h *history) hear() {
	if h.leader != nil && h.leader.unheard != nil {
		h.leader.unheard.Event = ""
	}
	if h.unheard != nil {
		forgetOutcome(h.unheard)
	}
}

func (s *stay) note(e *journal.Event) {
	event := admin.TraceEvent{Time: time.UnixMilli(e.At), Event: words[e.Kind], Queue: s.queue}
	switch e.Kind {
	case journal.Keyed:
		return
	case journal.Received:
		s.noteReceived(e.Who)
		return
	case journal.Shared:
		s.noteShared(e.Who)
		return
	case journal.Skipped:
		s.of.noteSkipped(e)
		return
	case journal.Crossed, journal.Sent:
		event.Partner = e.Who
		event.Destination = s.destination
	default:
		event.Who = e.Who
	}
	s.ended = e.Kind != journal.BackedOut
	s.add(event)
}

func (s *stay) noteReceived(partner string) {
	s.fresh = true
	s.arrival.Partner = partner
	s.arrival.Who = ""
	if s.arrival.Event != deadLettered {
		s.arrival.Event = received
	}
	if !slices.Contains(s.of.from, partner) {
		s.of.from = append(s.of.from, partner)
	}
}

func (s *stay) noteShared(feeder string) {
	s.fresh = true
	s.arrival.Who = ""
	if s.queue == state.RetainedQueue {
		s.of.retains = true
		s.arrival.Event = retained
		return
	}
	s.of.hear()
	s.arrival.Event = queued
	if feeder != "" {
		s.subscription = feeder
		s.arrival.Subscription = feeder
	}
}

func (h *history) noteSkipped(e *journal.Event) {
	h.hear()
	s := h.begin(0, "", e.Destination)
	if s == nil {
		return
	}
	s.fresh = true
	s.ended = true
	s.subscription = e.Who
	s.add(admin.TraceEvent{Time: time.UnixMilli(e.At), Event: dropped, Destination: e.Destination, Text: e.Text})
}
