package trace

import (
	"context"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// locateSpell is how many stays are looked for under one hold of the lock.
const locateSpell = 256

// locate adds where messages are now. It returns the manager's name.
func (t *Tracer) locate(histories []*history) (site string) {
	partners := map[string]string{} // by transmission queue
	t.driver.Lock()
	site = t.State.Catalog.Manager.Name
	for _, def := range t.State.Catalog.Channels {
		if def.Sends() {
			partners[def.Serves()] = def.Partner
		}
	}
	t.driver.DispatchAndUnlock()
	for _, h := range histories {
		for some := range slices.Chunk(h.stays, locateSpell) {
			t.locateStays(some, partners)
		}
	}
	return site
}

// locateStays is for those of one message.
func (t *Tracer) locateStays(stays []*stay, partners map[string]string) {
	t.driver.Lock()
	defer t.driver.DispatchAndUnlock()
	var known index.Entry // has the message's content, which others may share
	for _, s := range stays {
		q, m := t.find(s)
		if m == nil {
			continue
		}
		if !m.Persistent || !known.Persistent || m.Pos != known.Pos {
			content, ok := t.Queues.Content(m)
			if !ok || t.Queues.Peek(content).ID != s.of.id {
				continue
			}
			known = *m
		}
		event := t.describe(q, m)
		event.Destination = s.destination
		if q.Def.Usage == config.Transmission {
			event.Partner = partners[s.queue]
		}
		s.found = true
		s.add(event)
	}
}

// find returns the message that has a stay's seq, which a restart may have given to another, or nil.
func (t *Tracer) find(s *stay) (*queues.Live, *index.Entry) {
	q := t.Queues.Named(s.queue)
	if q == nil {
		return nil, nil
	}
	for lane := range uint8(index.DelayedLane + 1) {
		if m := q.Lane(lane).Find(s.seq); m != nil {
			return q, m
		}
	}
	return nil, nil
}

func (t *Tracer) describe(q *queues.Live, m *index.Entry) admin.TraceEvent {
	event := admin.TraceEvent{Event: waiting, Queue: q.Def.Name}
	crosses := q.Def.Usage == config.Transmission
	switch {
	case m.State == index.Delayed:
		due, _ := m.Due()
		event.Event = delayed
		event.Text = "until " + t.Queues.WallTime(time.UnixMicro(due)).Local().Format(time.DateTime)
	case m.State == index.Uncommitted:
		event.Event = held
		event.Text = "its put has yet to be committed"
	case m.State == index.InFlight && crosses && m.Persistent:
		event.Event = inDoubt
	case m.State == index.InFlight && crosses:
		event.Event = held
		event.Text = "it has been sent, and the receiver has yet to take it"
	case m.State == index.InFlight:
		event.Event = held
		event.Text = "a program or a kernel queue has it"
	case q.Def.Name == state.RetainedQueue:
		event.Event = retained
	}
	return event
}

// searchPatience bounds the reading of the queues.
const searchPatience = 5 * time.Second

// search reads the persistent messages themselves, for those that are older than the journal.
// It reports whether it got through them all.
func (t *Tracer) search(ctx context.Context, q query) (found []*history, whole bool) {
	ctx, cancel := context.WithTimeout(ctx, searchPatience)
	defer cancel()
	log := t.driver.Engine().Log()
	t.driver.Lock()
	messages := t.State.SnapshotMessages()
	blobs := log.Hold()
	t.driver.DispatchAndUnlock()
	defer blobs.Close()
	if log.Flush() != nil {
		return nil, false
	}
	var c codec.Codec
	var m wire.Message
	for p, entry := range messages {
		if ctx.Err() != nil || len(found) == maxMessages {
			return found, false
		}
		if !entry.Persistent {
			continue
		}
		content, damage := blobs.ReadBlob(entry.Ref())
		if damage == nil && c.Decode(content, (*wire.Relayed)(&m)) == nil && q.matches(m.ID, string(m.CorrelID)) {
			found = t.addFound(found, p, &m)
		}
	}
	return found, true
}

func (t *Tracer) addFound(found []*history, p index.Place, m *wire.Message) []*history {
	t.driver.Lock()
	defer t.driver.DispatchAndUnlock()
	q := t.Queues.Queue(p.Queue)
	if q == nil { // as for a message that has crossed, and is only kept
		return found
	}
	at := slices.IndexFunc(found, func(h *history) bool { return h.id == m.ID })
	if at < 0 {
		at = len(found)
		found = append(found, &history{id: m.ID, room: maxStays / maxMessages})
	}
	var own wire.Message // which has its own destination, if it shares its content
	if t.State.Entry(p) == nil || t.Queues.Load(p, &own) != nil {
		own.Destination = m.Destination
	}
	s := found[at].begin(p.Seq, q.Def.Name, own.Destination)
	if s != nil && m.DeadReason != 0 {
		s.dead = true
		s.add(admin.TraceEvent{
			Time: t.Queues.WallTime(time.UnixMicro(m.DeadTime)), Event: deadLettered, Queue: q.Def.Name,
			Destination: m.Destination, Reason: m.DeadReason, Text: m.DeadText,
		})
	}
	return found
}
