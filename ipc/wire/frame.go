// Package wire is the protocol that clients, qmgr and channels speak.
//
// The caller sends Magic and a Hello. It is answered by a Welcome, or by a Done
// that says why not. After that both sides send frames at will:
//
//	length u32, big-endian | kind u8 | fields (see codec)
//
// The length covers the kind and the fields. The caller numbers its requests
// from 1, and answers carry that number. A Done for request 0 ends the
// connection. A new kind of frame, or a new field that must not be ignored, is
// sent only to a peer that offered its feature bit.
package wire

import (
	"encoding/binary"

	"github.com/bargemq/barge/ipc/codec"
)

// MaxFrame is the largest length that a frame may state.
const MaxFrame = MaxInline + 256<<10

const lengthSize = 4

// A Frame is one of this package's frame types.
type Frame interface {
	codec.Value
	kind() kind
}

type kind uint8

// A released kind keeps its number.
const (
	kindHello   kind = 1
	kindWelcome kind = 2
	kindDone    kind = 3

	kindPut       kind = 10
	kindStored    kind = 11
	kindReceive   kind = 12
	kindDelivery  kind = 13
	kindCredit    kind = 14
	kindSettle    kind = 15
	kindClose     kind = 16
	kindEnd       kind = 17
	kindFlush     kind = 18
	kindBrowse    kind = 19
	kindCommand   kind = 20
	kindItem      kind = 21
	kindOnDemand  kind = 22
	kindUpload    kind = 23
	kindDownload  kind = 24
	kindChunk     kind = 25
	kindOpenQueue kind = 26
	kindHandle    kind = 27
	kindRecall    kind = 28
	kindRecalled  kind = 29
	kindForget    kind = 30
	kindDeclare   kind = 31
	kindRoom      kind = 32

	kindDrained   kind = 33
	kindClaim     kind = 34
	kindPuts      kind = 35
	kindAcks      kind = 36
	kindAttach    kind = 40
	kindOpen      kind = 41
	kindOpened    kind = 42
	kindResumed   kind = 43
	kindBatch     kind = 44
	kindConfirm   kind = 45
	kindHeartbeat kind = 46
	kindPart      kind = 47
	kindFinish    kind = 48
	kindWithdraw  kind = 49
	kindReturn    kind = 50
	kindShortage  kind = 51
	kindFragment  kind = 52
	kindBacklog   kind = 53
	kindTalk      kind = 54
)

var newFrame = [...]func() Frame{
	kindHello:     func() Frame { return new(Hello) },
	kindWelcome:   func() Frame { return new(Welcome) },
	kindDone:      func() Frame { return new(Done) },
	kindPut:       func() Frame { return new(Put) },
	kindStored:    func() Frame { return new(Stored) },
	kindReceive:   func() Frame { return new(Receive) },
	kindDelivery:  func() Frame { return new(Delivery) },
	kindCredit:    func() Frame { return new(Credit) },
	kindSettle:    func() Frame { return new(Settle) },
	kindClose:     func() Frame { return new(Close) },
	kindEnd:       func() Frame { return new(End) },
	kindFlush:     func() Frame { return new(Flush) },
	kindBrowse:    func() Frame { return new(Browse) },
	kindCommand:   func() Frame { return new(Command) },
	kindItem:      func() Frame { return new(Item) },
	kindOnDemand:  func() Frame { return new(OnDemand) },
	kindUpload:    func() Frame { return new(Upload) },
	kindDownload:  func() Frame { return new(Download) },
	kindChunk:     func() Frame { return new(Chunk) },
	kindOpenQueue: func() Frame { return new(OpenQueue) },
	kindHandle:    func() Frame { return new(Handle) },
	kindRecall:    func() Frame { return new(Recall) },
	kindRecalled:  func() Frame { return new(Recalled) },
	kindForget:    func() Frame { return new(Forget) },
	kindAttach:    func() Frame { return new(Attach) },
	kindOpen:      func() Frame { return new(Open) },
	kindOpened:    func() Frame { return new(Opened) },
	kindResumed:   func() Frame { return new(Resumed) },
	kindBatch:     func() Frame { return new(Batch) },
	kindConfirm:   func() Frame { return new(Confirm) },
	kindHeartbeat: func() Frame { return new(Heartbeat) },
	kindPart:      func() Frame { return new(Part) },
	kindFinish:    func() Frame { return new(Finish) },
	kindDeclare:   func() Frame { return new(Declare) },
	kindRoom:      func() Frame { return new(Room) },
	kindWithdraw:  func() Frame { return new(Withdraw) },
	kindReturn:    func() Frame { return new(Return) },
	kindDrained:   func() Frame { return new(Drained) },
	kindClaim:     func() Frame { return new(Claim) },
	kindPuts:      func() Frame { return new(Puts) },
	kindAcks:      func() Frame { return new(Acks) },
	kindShortage:  func() Frame { return new(Shortage) },
	kindFragment:  func() Frame { return new(Fragment) },
	kindBacklog:   func() Frame { return new(Backlog) },
	kindTalk:      func() Frame { return new(Talk) },
}

// Append appends f to dst as it goes on the wire.
func Append(dst []byte, f Frame) []byte { return new(Encoder).Append(dst, f) }

// An Encoder saves Append's allocation. Its zero value is ready.
type Encoder struct{ codec codec.Codec }

// Append appends f to dst as it goes on the wire.
func (e *Encoder) Append(dst []byte, f Frame) []byte {
	start := len(dst)
	dst = e.codec.Append(append(dst, 0, 0, 0, 0, byte(f.kind())), f)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-lengthSize))
	return dst
}

// Done is the last answer to a request. Reason 0 means success.
type Done struct {
	Request uint64
	Reason  Reason
	Text    string
}

// Outcome returns the Done that reports err, which may be nil.
func Outcome(request uint64, err error) *Done {
	if err == nil {
		return &Done{Request: request}
	}
	return &Done{Request: request, Reason: ReasonOf(err), Text: err.Error()}
}

// Err returns the failure that f reports, or nil.
func (f *Done) Err() error {
	if f.Reason == 0 {
		return nil
	}
	return &Error{Reason: f.Reason, Text: f.Text}
}

func (*Done) kind() kind { return kindDone }

// Fields implements codec.Value.
func (f *Done) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	codec.Int(c, &f.Reason)
	c.String(&f.Text)
}

// Unexpected is the error for a frame that has no place where it came.
func Unexpected(f Frame) error {
	return Errorf(ProtocolError, "a frame of type %T is out of place", f)
}
