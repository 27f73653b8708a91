package engine

import (
	"cmp"
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// What one Step looks at, at most. The last message may overdraw the bytes.
const (
	moveMessages = 256
	moveBytes    = 512 << 10
)

// A Mover carries out `barge queue move`, a transaction at a time.
type Mover struct {
	session *Session
	from    string
	order   admin.Move
	last    uint64 // later messages may be those that it has moved
	cursor  index.Rank
	// stuck is the destinations that had no room. A later message must not pass one that stayed.
	stuck  map[string]error
	Result admin.Moved
	search *queues.Search // if the order has a Where

	// These are reused, since collecting the garbage of a long move would delay other work.
	content []byte
	message wire.Message
}

// Move starts moving messages off a queue.
func (s *Session) Move(from string, order admin.Move) *Mover {
	return &Mover{session: s, from: from, order: order, last: s.e.state.LastSeq, stuck: map[string]error{}}
}

// Step moves some messages, and reports whether there may be more.
func (mv *Mover) Step() (more bool, err error) {
	s := mv.session
	q, err := s.source(mv.from, config.Fetch, wire.Selection{})
	switch {
	case err != nil:
		return false, err
	case q.kernel != nil:
		return false, errKernelTx(q)
	}
	if mv.order.Where != "" && mv.search == nil {
		mv.search, err = s.e.queues.NewSearch(q.Live, wire.Selection{Where: mv.order.Where})
		if err != nil {
			return false, err
		}
	}
	defer s.commit()
	s.e.queues.NewSlice()
	places := mv.next(q)
	for _, p := range places {
		if !s.e.queues.Spend(0) || s.e.queues.CommitIsLong() {
			mv.cursor = index.RankOf(p.Priority, p.Seq) - 1
			break
		}
		if mv.order.Count > 0 && mv.Result.Moved == mv.order.Count {
			return false, nil
		}
		if s.e.state.Entry(p) == nil { // one that has just been moved has superseded it, or had it dropped
			continue
		}
		message, err := mv.load(p)
		if err != nil {
			return false, err
		}
		if !mv.order.Selects(message) || mv.search != nil && !mv.search.Selects(p, message) {
			continue
		}
		if err := mv.move(p, message); err == nil {
			mv.Result.Moved++
		} else if mv.Result.Left++; mv.Result.Problem == "" {
			mv.Result.Problem = fmt.Sprintf("message %x: %v", message.ID[:], err)
		}
	}
	return len(places) > 0, nil
}

func (mv *Mover) load(p index.Place) (*wire.Message, error) {
	e := mv.session.e
	content, ok := e.queues.Content(e.state.Entry(p))
	if !ok {
		return nil, e.log.Err()
	}
	mv.content = append(mv.content[:0], content...)
	return &mv.message, e.codec.Decode(mv.content, &mv.message)
}

func (mv *Mover) next(q *queue) (places []index.Place) {
	bytes := 0
	for r, m := range mv.session.e.browsable(q, &wire.Browse{After: uint64(mv.cursor)}) {
		mv.cursor = r
		if !m.Free() || m.Seq > mv.last {
			continue
		}
		places = append(places, r.On(q.ID))
		bytes += int(m.Size)
		if len(places) == moveMessages || bytes >= moveBytes {
			break
		}
	}
	return places
}

func (mv *Mover) move(p index.Place, m *wire.Message) error {
	e, to := mv.session.e, cmp.Or(mv.order.To, m.Destination)
	if to == "" {
		return wire.Errorf(wire.BadName, "it is not a dead letter, so it was going nowhere: name the queue to move it to")
	}
	route, err := mv.session.route(to)
	if err == nil && mv.order.To == "" && m.DeadChannel != "" {
		wanted := to
		if _, relays := route.spread.(relay); relays {
			wanted = topic.Address(m.Publication().Topic)
		}
		err = e.authoriseReplay(m.DeadChannel, wanted)
	}
	if err == nil && route.queue.Def.Forwards(m.Type) {
		onward, refusal := e.shortcut(route.queue, m.BodyLength())
		route = &onward
		err = refusal
	}
	if err == nil && mv.order.To != "" && m.Persistent && route.queue.Def.MemoryOnly {
		err = route.queue.ErrMemoryOnly()
	}
	if err == nil && mv.order.To == "" && route.queue.ID == p.Queue && route.destination != "" {
		err = wire.Errorf(wire.BadName, "it is on its way to %s already: name a queue to move it to", to)
	}
	if err = cmp.Or(err, mv.stuck[to]); err != nil {
		return err
	}
	if m.DeadReason != 0 && m.Expiry != 0 { // its time stood still meanwhile
		m.Expiry += e.queues.Now().UnixMicro() - m.DeadTime
	}
	if m.DeadReason != 0 {
		e.keepFromReplacing(m)
	}
	m.Destination, m.Hops = route.destination, min(m.Hops, 1)
	m.DeadReason, m.DeadText, m.DeadTime, m.DeadChannel = 0, "", 0, ""
	staged, err := e.queues.StageBy(route.forQueues(), m, queues.Mover())
	if queues.MustWait(err) {
		mv.stuck[to] = err
	}
	if err == nil {
		e.queues.Publish(staged)
		e.state.Remove(p)
	}
	return err
}

// keepFromReplacing is for a dead letter, which may well be older than what it would replace.
func (e *Engine) keepFromReplacing(m *wire.Message) {
	m.DropSupersedeKey()
	if p := m.Publication(); p.Retain && len(e.queues.Retained(p.Topic)) > 0 {
		p.Retain = false
		m.SetPublication(p)
	}
}

// authoriseReplay keeps a partner's message from going where the partner may not put it.
func (e *Engine) authoriseReplay(channel, to string) error {
	def, defined := e.state.Catalog.Channels[channel]
	if !defined {
		return wire.Errorf(wire.NotAuthorised, "it came by channel %s, which has gone: name the queue to move it to", channel)
	}
	asChannel := Session{e: e, caller: e.channelCaller(def, "a dead letter of channel "+channel)}
	return asChannel.Authorise(to, config.Deliver)
}
