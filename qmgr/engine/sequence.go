package engine

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// maxSequences bounds the pairs of channel and partner that a manager remembers.
const maxSequences = 10_000

// A sequence is a logged one, with what this run knows of the partner.
type sequence struct {
	*state.Sequence

	flow     flow
	progress progress // the receiver's; a sender knows only its steps
	fragile  bool     // a sender's last link broke

	// A receiver's.
	partials map[uint64]*partial // by the sender's id for each
	unfinished
	sweep       timer
	unwanted    unwanted
	blocked     map[blockageKey]blockage
	tickets     map[sidingKey]uint64 // those that its last link had; the zero key is the link's own
	unsent      int64                // the sender's backlog, by its last word
	unsentSince time.Time

	owner *Session // the one connection that may advance it
	hold  *hold    // why the sender last refused to carry on
}

func (e *Engine) addSequence(logged *state.Sequence) *sequence {
	seq := &sequence{Sequence: logged, partials: map[uint64]*partial{}, blocked: map[blockageKey]blockage{}}
	e.sequences[seq.ID] = seq
	e.sequenceByKey[seq.Key] = seq
	return seq
}

func (e *Engine) resumeSequences() {
	e.state.DatePartials(e.now().Unix())
	for logged := range e.state.Sequences() {
		seq := e.addSequence(logged)
		for theirs, p := range logged.Partials {
			e.followPartial(seq, theirs)
			seq.partials[theirs].lastChunk = time.Unix(p.At, 0)
			e.sweepLater(seq)
		}
	}
}

// senderSequence returns the state of a sender channel, or nil.
func (e *Engine) senderSequence(def config.Channel) *sequence {
	if def.Type != config.Sender {
		return nil
	}
	return e.sequenceByKey[state.SequenceKey{Channel: def.Name, Partner: def.Partner, Sending: true}]
}

func (e *Engine) inDoubt(def config.Channel) int {
	if seq := e.senderSequence(def); seq != nil {
		return len(seq.Doubt)
	}
	return 0
}

// A link is a session's hold on a sequence: an outbound or an inbound.
type link interface {
	handle(f wire.Frame) error
	// finish begins an orderly end, if the link has got far enough to need one.
	finish(why error) (begun bool)
	detach()
}

// ConnectChannel starts the session of a chanmgr, which can do nothing but
// carry its own channel's messages.
func (e *Engine) ConnectChannel(name string, peer Peer) (*Session, error) {
	def, ok := e.state.Catalog.Channels[name]
	if !ok {
		return nil, Unknown(e, "channel", name, e.state.Catalog.Channels)
	}
	s, err := e.Connect(Caller{User: def.User, From: "channel " + name}, peer)
	if err == nil {
		s.channel = &def
		s.assess()
	}
	return s, err
}

func (s *Session) handleChannel(f wire.Frame) error {
	if s.link != nil {
		return s.link.handle(f)
	}
	attach, ok := f.(*wire.Attach)
	if !ok {
		return wire.Unexpected(f)
	}
	seq, err := s.claim(attach.Partner)
	if err != nil {
		return err
	}
	if seq.Key.Sending {
		return s.attachOutbound(seq, attach)
	}
	return s.attachInbound(seq, attach)
}

// claim fences the partner's earlier connection: nothing that it has yet to
// deliver to this engine will count.
func (s *Session) claim(partner string) (*sequence, error) {
	e, def := s.e, s.channel
	if config.CheckName(partner) != nil || def.Partner != "" && partner != def.Partner {
		return nil, wire.Errorf(wire.WrongPartner, "channel %s is not for manager %.64q", def.Name, partner)
	}
	if e.quiescing || !e.Active(*def) {
		return nil, s.whyEnding()
	}
	key := state.SequenceKey{Channel: def.Name, Partner: partner, Sending: def.Type == config.Sender}
	if key.Sending {
		key.Partner = def.Partner // a sender that names none has one sequence, and another manager is a new store to it
	}
	if seq := e.sequenceByKey[key]; seq != nil && seq.owner != nil {
		seq.owner.fail(wire.Errorf(wire.Replaced, "a newer connection between the same two managers has replaced this one: "+
			"if that keeps happening, two managers are using one name"))
	}
	seq := e.sequenceByKey[key]
	if seq == nil {
		if len(e.sequences) >= maxSequences {
			return nil, wire.Errorf(wire.TooManyHandles, "%s has met %d partners, which is the limit", e.state.Catalog.Manager.Name, maxSequences)
		}
		seq = e.addSequence(e.state.AddSequence(key))
		e.updateLimits()
	}
	seq.owner, s.caller.From = s, partner+" by channel "+def.Name
	return seq, nil
}

// disown also forgets a sequence of which there is nothing to remember.
func (e *Engine) disown(seq *sequence) {
	seq.owner = nil
	if seq.Met() || seq.hold != nil || len(seq.blocked)+len(seq.tickets)+seq.kept > 0 || seq.unsent > 0 {
		return
	}
	e.timers.stop(&seq.sweep)
	e.state.DropSequence(seq.Sequence)
	delete(e.sequences, seq.ID)
	delete(e.sequenceByKey, seq.Key)
}
