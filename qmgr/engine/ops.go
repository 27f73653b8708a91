package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// An op is one outcome in the log: a kind byte, a varint length and its fields.
// A checkpoint is made of the same ops, so there is one way to rebuild the state.
type op interface {
	codec.Value
	kind() opKind
	apply(e *Engine) error
}

type opKind uint8

// A released kind keeps its number.
const (
	kindCatalog     opKind = 1
	kindQueue       opKind = 2
	kindPut         opKind = 3
	kindRemove      opKind = 4
	kindBackout     opKind = 5
	kindMove        opKind = 6
	kindSequence    opKind = 7
	kindOffer       opKind = 8
	kindConfirm     opKind = 9
	kindLastSeq     opKind = 10
	kindForwarded   opKind = 11
	kindChunk       opKind = 12
	kindPartial     opKind = 13
	kindProducer    opKind = 14
	kindProduced    opKind = 15
	kindForget      opKind = 16
	kindPurge       opKind = 17
	kindPuts        opKind = 18
	kindShown       opKind = 19
	kindSighting    opKind = 20
	kindClock       opKind = 21
	kindInvitations opKind = 22
)

// opScratch saves allocating the ops that come once for each message.
type opScratch struct {
	put      opPut
	puts     opPuts
	remove   opRemove
	produced opProduced
	shown    opShown
	framed   framedOp
}

func (s *opScratch) ofKind(kind opKind) op {
	switch kind {
	case kindCatalog:
		return new(opCatalog)
	case kindQueue:
		return new(opQueue)
	case kindPut:
		return &s.put
	case kindPuts:
		return &s.puts
	case kindRemove:
		return &s.remove
	case kindBackout:
		return new(opBackout)
	case kindMove:
		return new(opMove)
	case kindSequence:
		return new(opSequence)
	case kindOffer:
		return new(opOffer)
	case kindConfirm:
		return new(opConfirm)
	case kindLastSeq:
		return new(opLastSeq)
	case kindForwarded:
		return new(opForwarded)
	case kindChunk:
		return new(opChunk)
	case kindPartial:
		return new(opPartial)
	case kindProducer:
		return new(opProducer)
	case kindProduced:
		return &s.produced
	case kindForget:
		return new(opForget)
	case kindPurge:
		return new(opPurge)
	case kindShown:
		return &s.shown
	case kindSighting:
		return new(opSighting)
	case kindClock:
		return new(opClock)
	case kindInvitations:
		return new(opInvitations)
	}
	return nil
}

// A framedOp encodes an op with its kind and length.
type framedOp struct{ op }

func (f *framedOp) Fields(c *codec.Codec) {
	kind := f.kind()
	codec.Int(c, &kind)
	c.Nested(f.op)
}

// note adds to the commit an op whose change has been made.
func (e *Engine) note(o op) {
	e.op.framed.op = o
	e.ops = e.codec.Append(e.ops, &e.op.framed)
}

// do makes a change exactly as replay will, and adds it to the commit.
func (e *Engine) do(o op) {
	if err := o.apply(e); err != nil {
		panic(fmt.Sprintf("engine: %T: %v", o, err))
	}
	e.note(o)
}

func (e *Engine) replay(ops []byte) error {
	return e.eachOp(ops, func(o op) error { return o.apply(e) })
}

// eachOp decodes ops, and passes use each. It is valid only during that call.
func (e *Engine) eachOp(ops []byte, use func(op) error) error {
	for len(ops) > 0 {
		o := e.op.ofKind(opKind(ops[0]))
		if o == nil {
			return fmt.Errorf("operation %d is unknown: %s", ops[0], store.RunNewer)
		}
		length, n := binary.Uvarint(ops[1:])
		if n <= 0 || length > uint64(len(ops)-1-n) {
			return codec.ErrMalformed
		}
		ops = ops[1+n:]
		if err := e.codec.Decode(ops[:length], o); err != nil {
			return err
		}
		if err := use(o); err != nil {
			return err
		}
		ops = ops[length:]
	}
	return nil
}

var errInconsistent = errors.New("an operation does not fit those before it")

// opCatalog changes the definitions. A queue that no longer holds messages goes, and
// must be empty.
type opCatalog struct{ json []byte } // of a config.Change

func (*opCatalog) kind() opKind            { return kindCatalog }
func (o *opCatalog) Fields(c *codec.Codec) { c.Bytes(&o.json) }

func (o *opCatalog) apply(e *Engine) error {
	change, err := decodeChange(o.json)
	if err != nil {
		return err
	}
	e.applyToCatalog(change)
	return e.followChange(change, o.json)
}

// opQueue gives a queue the number by which other ops name it.
type opQueue struct {
	id   queueID
	name string
}

func (*opQueue) kind() opKind { return kindQueue }

func (o *opQueue) Fields(c *codec.Codec) {
	codec.Int(c, &o.id)
	c.String(&o.name)
}

func (o *opQueue) apply(e *Engine) error {
	q := &queue{id: o.id, def: e.catalog.Queues[o.name]}
	if !q.def.Holds() || e.queues[o.name] != nil || e.queueByID[o.id] != nil {
		return errInconsistent
	}
	e.addQueue(q)
	return nil
}

// opPut adds a message whose content is a blob earlier in the log.
type opPut struct {
	place
	entry  entry
	expiry int64
	cargo  uint64
	blamed sequenceID
}

// annotations are what few messages have, and an entry has no room for. Each is by seq,
// and the expiries first by queue.
type annotations struct {
	expiries  map[queueID]*expiries
	cargoOf   map[uint64]*cargo
	blamed    map[uint64]sequenceID // whose forbidden message a dead letter is
	sightings map[uint64]sighting
}

func newAnnotations() annotations {
	return annotations{map[queueID]*expiries{}, map[uint64]*cargo{}, map[uint64]sequenceID{}, map[uint64]sighting{}}
}

func (a annotations) cloneAnnotations() annotations {
	clone := annotations{maps.Clone(a.expiries), maps.Clone(a.cargoOf), maps.Clone(a.blamed), maps.Clone(a.sightings)}
	for id, all := range clone.expiries {
		clone.expiries[id] = all.Clone()
	}
	return clone
}

func (a annotations) putOf(p place, m entry) opPut {
	put := opPut{place: p, entry: m, expiry: a.expiryOf(p), blamed: a.blamed[m.seq]}
	if c := a.cargoOf[m.seq]; c != nil {
		put.cargo = c.id
	}
	return put
}

func (*opPut) kind() opKind { return kindPut }

func (o *opPut) Fields(c *codec.Codec) {
	o.place.Fields(c)
	codec.Int(c, &o.entry.pos)
	codec.Int(c, &o.entry.size)
	codec.Int(c, &o.entry.arrived)
	codec.Int(c, &o.entry.backouts)
	codec.Int(c, &o.entry.shortType)
	codec.Int(c, &o.expiry)
	codec.Int(c, &o.cargo)
	codec.Int(c, &o.blamed)
}

func (o *opPut) apply(e *Engine) error {
	q, l := e.laneOf(o.place)
	if l == nil || !l.endsBefore(o.seq) && l.find(o.seq) != nil || o.cargo != 0 && e.cargo[o.cargo] == nil {
		return errInconsistent
	}
	o.entry.seq, o.entry.state, o.entry.persistent = o.seq, available, true
	if o.expiry != 0 {
		e.setExpiry(o.place, o.expiry)
	}
	e.holdCargo(q, o.seq, o.cargo)
	e.insert(q, o.priority, o.entry)
	e.blame(&o.entry, o.blamed)
	return nil
}

// opPuts, in a checkpoint, stands for an opPut of each entry.
type opPuts struct {
	queue    queueID
	priority uint8
	entries  entryRun
}

func (*opPuts) kind() opKind { return kindPuts }

func (o *opPuts) Fields(c *codec.Codec) {
	codec.Int(c, &o.queue)
	codec.Int(c, &o.priority)
	c.Nested(&o.entries)
}

func (o *opPuts) apply(e *Engine) error {
	return o.each(func(put op) error { return put.apply(e) })
}

func (o *opPuts) each(use func(op) error) error {
	var put opPut
	for _, m := range o.entries {
		put = opPut{place: place{o.queue, o.priority, m.seq}, entry: m}
		if err := use(&put); err != nil {
			return err
		}
	}
	return nil
}

// opRemove deletes a message.
type opRemove struct{ place }

func (*opRemove) kind() opKind { return kindRemove }

func (o *opRemove) apply(e *Engine) error {
	if _, ok := e.drop(o.place); !ok {
		return errInconsistent
	}
	return nil
}

// opBackout counts a delivery that was not acknowledged.
type opBackout struct{ place }

func (*opBackout) kind() opKind { return kindBackout }

func (o *opBackout) apply(e *Engine) error {
	m := e.entryAt(o.place)
	if m == nil {
		return errInconsistent
	}
	if m.backouts < math.MaxUint16 {
		m.backouts++
	}
	return nil
}

// opMove says that a message's blob has been copied forward.
type opMove struct {
	place
	pos int64
}

func (*opMove) kind() opKind { return kindMove }

func (o *opMove) Fields(c *codec.Codec) {
	o.place.Fields(c)
	codec.Int(c, &o.pos)
}

func (o *opMove) apply(e *Engine) error {
	m := e.entryAt(o.place)
	if m == nil {
		return errInconsistent
	}
	m.pos = o.pos
	return nil
}

// opLastSeq, in a checkpoint, keeps a seq that has been logged from being used again.
type opLastSeq struct{ seq uint64 }

func (*opLastSeq) kind() opKind            { return kindLastSeq }
func (o *opLastSeq) Fields(c *codec.Codec) { codec.Int(c, &o.seq) }

func (o *opLastSeq) apply(e *Engine) error {
	e.lastSeq = max(e.lastSeq, o.seq)
	return nil
}

// opForwarded records the last witness slot of a kernel queue that has been stored.
type opForwarded struct {
	queue queueID
	slot  uint64
}

func (*opForwarded) kind() opKind { return kindForwarded }

func (o *opForwarded) Fields(c *codec.Codec) {
	codec.Int(c, &o.queue)
	codec.Int(c, &o.slot)
}

func (o *opForwarded) apply(e *Engine) error {
	q := e.queueByID[o.queue]
	if q == nil {
		return errInconsistent
	}
	q.forwarded = o.slot
	return nil
}

// opSequence sets where a channel stands with a partner. Whatever was in doubt
// rejoins its queue.
type opSequence struct{ sequenceState }

func (*opSequence) kind() opKind { return kindSequence }

func (o *opSequence) Fields(c *codec.Codec) {
	codec.Int(c, &o.id)
	c.String(&o.key.channel)
	c.String(&o.key.partner)
	c.Bool(&o.key.sending)
	c.Array(o.partnerStore[:])
	o.last.Fields(c)
	codec.Int(c, &o.floor)
	codec.Int(c, &o.lost)
}

func (o *opSequence) apply(e *Engine) error {
	seq := e.sequences[o.id]
	if seq == nil {
		seq = e.addSequence(o.id, o.key)
	}
	for _, p := range seq.doubt {
		if m := e.entryAt(p); m != nil { // which only a salvage may lack
			e.setState(e.queueByID[p.queue], p, m, available)
		}
	}
	seq.sequenceState, seq.doubt = o.sequenceState, nil
	return nil
}

// opOffer gives messages consecutive positions, which puts them in doubt.
type opOffer struct {
	id     sequenceID
	first  wire.Position
	places []place
}

func (*opOffer) kind() opKind { return kindOffer }

func (o *opOffer) Fields(c *codec.Codec) {
	codec.Int(c, &o.id)
	o.first.Fields(c)
	codec.List(c, &o.places, math.MaxInt32, func(c *codec.Codec, p *place) { p.Fields(c) })
}

func (o *opOffer) apply(e *Engine) error {
	seq := e.sequences[o.id]
	if seq == nil || slices.ContainsFunc(o.places, func(p place) bool { return e.entryAt(p) == nil }) {
		return errInconsistent
	}
	if len(seq.doubt) == 0 {
		seq.doubtFrom = o.first
	} else if o.first != (wire.Position{Number: seq.doubtFrom.Number + uint64(len(seq.doubt)), Connection: seq.doubtFrom.Connection}) {
		return errInconsistent
	}
	for _, p := range o.places {
		e.setState(e.queueByID[p.queue], p, e.entryAt(p), held)
	}
	seq.doubt = append(seq.doubt, o.places...)
	return nil
}

// opConfirm deletes the messages in doubt up to a position.
type opConfirm struct {
	id   sequenceID
	last wire.Position
}

func (*opConfirm) kind() opKind { return kindConfirm }

func (o *opConfirm) Fields(c *codec.Codec) {
	codec.Int(c, &o.id)
	o.last.Fields(c)
}

func (o *opConfirm) apply(e *Engine) error {
	seq := e.sequences[o.id]
	if seq == nil || !seq.doubts(o.last) {
		return errInconsistent
	}
	confirmed := o.last.Number - seq.doubtFrom.Number + 1
	for _, p := range seq.doubt[:confirmed] {
		e.drop(p)
	}
	seq.doubt, seq.doubtFrom.Number = seq.doubt[confirmed:], o.last.Number+1
	seq.last, seq.floor = o.last, o.last.Number
	return nil
}
