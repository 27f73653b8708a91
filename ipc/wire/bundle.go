package wire

import (
	"encoding/binary"
	"iter"
	"math"
	"time"

	"github.com/bargemq/barge/ipc/codec"
)

// A bundle is one frame that stands for several. It says once what they share, and its members follow to the end
// of the frame, so a Writer can add one at no more cost than copying it.

const (
	// MaxBundle is the most members that a bundle may have.
	MaxBundle = 512
	// MaxBundleAddress is above any valid address. It bounds what each member's few bytes can stand for.
	MaxBundleAddress = 1024
	// bundleSize is where a Writer begins another, since none of a frame is handled until all has come.
	bundleSize = 64 << 10
)

var errBundle = Errorf(ProtocolError, "a bundle is malformed, or has over %d members", MaxBundle)

// Puts is a bundle of one pipeline's Puts. It is answered as they would be, except that a Stored may have More.
type Puts struct {
	Pipeline uint64 // and the Request of each
	Address  string
	Wait     time.Duration
	Number   uint64 // of the first, from which the rest count up
	Members  []byte // see Encoder.AppendMember
}

func (*Puts) kind() kind { return kindPuts }

// Fields implements codec.Value.
func (f *Puts) Fields(c *codec.Codec) {
	codec.Int(c, &f.Pipeline)
	c.String(&f.Address)
	codec.Int(c, &f.Wait)
	codec.Int(c, &f.Number)
	c.Rest(&f.Members)
}

// Check refuses a bundle whose head is not valid.
func (f *Puts) Check() error {
	if f.Pipeline == 0 || f.Number == 0 || f.Number > math.MaxUint64-MaxBundle || len(f.Address) > MaxBundleAddress {
		return Errorf(ProtocolError, "a bundle of puts needs a pipeline, a number, and an address of at most %d bytes",
			MaxBundleAddress)
	}
	return nil
}

// AppendMember appends what a Puts needs of f, which has no cargo and is in no transaction.
func (e *Encoder) AppendMember(dst []byte, f *Put) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(f.Message.Body)))
	dst = append(dst, f.Message.Body...)
	if (*details)(f).usual() {
		return append(dst, 0)
	}
	return e.codec.Append(dst, (*nestedDetails)(f))
}

// An Unbundler turns a Puts into what it stands for. Its zero value is ready.
type Unbundler struct {
	codec codec.Codec
	put   Put
}

// Each yields the Puts in f, each valid until the next. It ends at an error.
func (u *Unbundler) Each(f *Puts) iter.Seq2[*Put, error] {
	return func(yield func(*Put, error) bool) {
		defer u.forget()
		u.put = Put{Request: f.Pipeline, Pipeline: f.Pipeline, Address: f.Address, Wait: f.Wait, Number: f.Number}
		usual := false // u.put has those details already
		for rest, count := f.Members, 0; len(rest) > 0; count++ {
			body, afterBody, hasBody := cutCounted(rest)
			encoded, afterDetails, hasDetails := cutCounted(afterBody)
			ok := hasBody && hasDetails && count < MaxBundle
			if ok && (!usual || len(encoded) > 0) {
				ok = u.codec.Decode(encoded, (*details)(&u.put)) == nil
			}
			if !ok {
				yield(nil, errBundle)
				return
			}
			u.put.Message.Body = body
			if !yield(&u.put, nil) {
				return
			}
			u.put.Number++
			usual = len(encoded) == 0
			rest = afterDetails
		}
	}
}

// First returns the first Put in f, whose memory it shares.
func (f *Puts) First() (*Put, error) {
	for put, err := range new(Unbundler).Each(f) {
		if err != nil {
			return nil, err
		}
		return new(*put), nil
	}
	return nil, errBundle
}

// forget lets go of the frame's buffer.
func (u *Unbundler) forget() { u.put = Put{} }

// cutCounted splits off a length and that many bytes.
func cutCounted(data []byte) (counted, rest []byte, ok bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, false
	}
	end := n + int(length)
	return data[n:end:end], data[end:], true
}

// details are all that a member has besides its body. The usual ones are encoded as nothing.
type details Put

func (d *details) usual() bool {
	m := &d.Message
	return m.Type == 1 && m.Priority == 0 && len(m.CorrelID) == 0 && m.ReplyTo == "" && len(m.Properties) == 0 &&
		len(m.Header) == 0 && m.Reports == 0 &&
		d.Persistence == AsQueue && d.Lifetime == 0 && d.Key == "" && d.Delay == 0 && !d.ExactPriority
}

func (d *details) Fields(c *codec.Codec) {
	m := &d.Message
	usual := !c.More(true)
	codec.Int(c, &m.Type)
	codec.Int(c, &m.Priority)
	c.Bytes(&m.CorrelID)
	c.String(&m.ReplyTo)
	m.propertyFields(c, false)
	codec.Int(c, &d.Persistence)
	codec.Int(c, &d.Lifetime)
	c.Bytes(&m.Header)
	codec.Int(c, &m.Reports)
	c.String(&d.Key)
	codec.Int(c, &d.Delay)
	c.Bool(&d.ExactPriority)
	if usual {
		m.Type = 1
	}
}

type nestedDetails Put

func (d *nestedDetails) Fields(c *codec.Codec) { c.Nested((*details)(d)) }

// Acks is a bundle of Settles that remove their messages, outside any transaction.
type Acks struct {
	Stream uint64
	Tags   []byte // varints
}

func (*Acks) kind() kind { return kindAcks }

// Fields implements codec.Value.
func (f *Acks) Fields(c *codec.Codec) {
	codec.Int(c, &f.Stream)
	c.Rest(&f.Tags)
}

// Each yields the tags. It ends at an error.
func (f *Acks) Each() iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		for rest, count := f.Tags, 0; len(rest) > 0; count++ {
			tag, n := binary.Uvarint(rest)
			if n <= 0 || count == MaxBundle {
				yield(0, errBundle)
				return
			}
			if !yield(tag, nil) {
				return
			}
			rest = rest[n:]
		}
	}
}

// openBundle is the last frame in a Writer's queue, while members may join it.
type openBundle struct {
	head    Frame // or nil
	start   int
	members int
}

// QueueMember adds a member to the last frame queued, if that is the bundle that this very head began, and has
// room. Otherwise head, which has no members of its own, begins another.
func (w *Writer) QueueMember(head Frame, member []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	b := &w.bundle
	if b.head != head || b.members == MaxBundle || len(w.queued)-b.start+len(member) > bundleSize {
		start := len(w.queued)
		w.queue(head)
		*b = openBundle{head: head, start: start}
	}
	b.members++
	w.queued = append(w.queued, member...)
	binary.BigEndian.PutUint32(w.queued[b.start:], uint32(len(w.queued)-b.start-lengthSize))
	w.noteBacklog()
}
