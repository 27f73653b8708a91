package wire

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/bargemq/barge/ipc/codec"
)

// A message's cargo is its long body, if it has one, and then its attachments,
// end to end. It travels and is stored apart from the message, in chunks.
const (
	// ChunkSize is the size of every chunk but a cargo's last.
	ChunkSize = 64 << 10
	// LongBodyAt is the length above which a producer should send a body as cargo.
	LongBodyAt = 256 << 10

	MaxAttachments    = 256
	MaxAttachmentName = 255
	// MaxCargo keeps the list of a cargo's chunks, which is in memory, within 256 MiB.
	MaxCargo = 1 << 40
)

// An Attachment describes a file in a message's cargo.
type Attachment struct {
	Name   string
	Size   int64
	SHA256 [32]byte // as its producer worked it out
}

func attachmentFields(c *codec.Codec, a *Attachment) {
	c.String(&a.Name)
	codec.Int(c, &a.Size)
	c.Array(a.SHA256[:])
}

// CheckAttachments refuses names that are not those of different files in one directory.
func CheckAttachments(attachments []Attachment) error {
	if len(attachments) > MaxAttachments {
		return Errorf(BadMessage, "the message has %d attachments: use at most %d, or attach an archive", len(attachments), MaxAttachments)
	}
	for i, a := range attachments {
		if a.Name == "" || a.Name == "." || a.Name == ".." || len(a.Name) > MaxAttachmentName ||
			!utf8.ValidString(a.Name) || strings.ContainsRune(a.Name, '/') || strings.ContainsFunc(a.Name, unicode.IsControl) {
			return Errorf(BadMessage, "%.300q cannot name an attachment: use a file name of up to %d bytes of UTF-8, with no / or control character",
				a.Name, MaxAttachmentName)
		}
		if a.Size < 0 || a.Size > MaxCargo {
			return ErrCargoTooLarge
		}
		for _, earlier := range attachments[:i] {
			if earlier.Name == a.Name {
				return Errorf(BadMessage, "two attachments are named %q: rename one", a.Name)
			}
		}
	}
	return nil
}

// ErrCargoTooLarge refuses more than MaxCargo.
var ErrCargoTooLarge = Errorf(TooLong, "a message's attachments may take 1 TiB in all: spread them over several messages")

// Upload adds a chunk to the cargo of a Put that is to come, and that names it by
// Request. It is answered only if it fails, and then the Put fails too. A Close
// of Request abandons it.
type Upload struct {
	Request uint64
	// Address and Length are the message's, so that a refusal can come early.
	Address string
	Length  int
	Data    []byte
	Wait    time.Duration // as a Put's
}

func (*Upload) kind() kind { return kindUpload }

// Fields implements codec.Value.
func (f *Upload) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.Address)
	codec.Int(c, &f.Length)
	c.Bytes(&f.Data)
	codec.Int(c, &f.Wait)
}

// Download asks for one Chunk. A cargo's id is random, and known only to those
// who were given its message. They must still have the right to read its queue.
type Download struct {
	Request, Cargo, Index uint64
}

func (*Download) kind() kind { return kindDownload }

// Fields implements codec.Value.
func (f *Download) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	codec.Int(c, &f.Cargo)
	codec.Int(c, &f.Index)
}

// Chunk answers a Download.
type Chunk struct {
	Request uint64
	Data    []byte
}

func (*Chunk) kind() kind { return kindChunk }

// Fields implements codec.Value.
func (f *Chunk) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.Bytes(&f.Data)
}

// MaxPartials is how many cargoes a channel's receiver holds ahead of their messages.
const MaxPartials = 64

// Part carries a chunk over a channel, ahead of its message. With no Data it says
// that the message will not be coming.
type Part struct {
	Cargo, Index uint64
	Data         []byte
	Offset       int // how much of the chunk has come in fragments
}

func (*Part) kind() kind { return kindPart }

// Fields implements codec.Value.
func (f *Part) Fields(c *codec.Codec) {
	codec.Int(c, &f.Cargo)
	codec.Int(c, &f.Index)
	c.Bytes(&f.Data)
	codec.Int(c, &f.Offset)
}

// A Partial is how much of a sender's cargo a receiver has.
type Partial struct{ Cargo, Chunks uint64 }
