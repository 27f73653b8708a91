package message

import (
	"bytes"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

type bodyKind uint8

const (
	dataBody     bodyKind = iota // data sections, a null value or nothing
	textBody                     // a string
	binaryBody                   // a binary value
	sectionsBody                 // anything else
)

// A bodyReader is how far a Reader is through a body.
type bodyReader struct {
	kind    bodyKind
	last    codec.Descriptor // of the last section of the body
	left    int              // of that
	pending []byte           // the start of the next
}

// ReadBody takes the next bytes of a message, and gives emit those that are of Barge's body.
func (r *Reader) ReadBody(data []byte, final bool, emit func([]byte)) error {
	b := &r.body
	waited := len(b.pending) > 0
	if waited {
		b.pending = append(b.pending, data...)
		data = b.pending
	}
	if waited && !final && len(data) <= maxForm {
		return nil
	}
	b.pending = nil
	for len(data) > 0 {
		if b.left > 0 {
			piece := data[:min(b.left, len(data))]
			b.left -= len(piece)
			emit(piece)
			data = data[len(piece):]
			continue
		}
		if !final && len(data) <= maxForm { // a footer is read whole
			b.pending = bytes.Clone(data)
			return nil
		}
		prefix, err := r.beginSection(data)
		if err != nil {
			return err
		}
		data = data[prefix:]
	}
	if final && b.left > 0 {
		return frame.Malformed(codec.ErrShort)
	}
	return nil
}

// Promised returns how much more of the body is known to be coming.
func (r *Reader) Promised() int { return r.body.left }

// beginSection returns how much of the section is not of Barge's body.
func (r *Reader) beginSection(data []byte) (prefix int, err error) {
	b := &r.body
	outline, err := codec.OutlineOf(data)
	if err == nil && outline.End <= len(data) {
		_, _, err = codec.Split(data)
	}
	switch {
	case err != nil:
		return 0, frame.Malformed(err)
	case !mayFollow(b.last, outline), outline.Descriptor == codec.Footer && r.form.footer != nil:
		return 0, errOutOfPlace(outline.Descriptor)
	case outline.Descriptor == codec.Footer && outline.End > maxForm:
		return 0, errLongForm
	case outline.Descriptor == codec.Footer && outline.End > len(data):
		return 0, frame.Malformed(codec.ErrShort)
	}
	if outline.Descriptor == codec.Footer { // which rhea sends before the body
		r.form.footer = bytes.Clone(data[:outline.End])
		return outline.End, nil
	}
	b.last = outline.Descriptor
	b.kind = kindOf(outline)
	if b.kind != sectionsBody {
		prefix = outline.Start
	}
	b.left = outline.End - prefix
	return prefix, r.addPart(data[:prefix], b.left)
}

func (r *Reader) addPart(prefix []byte, length int) error {
	parts := r.form.parts
	switch {
	case len(prefix) == 0 && len(parts) > 0:
		parts[len(parts)-1].length += length
	case len(prefix) > maxPrefix:
		return errLongForm
	case len(parts) == maxParts:
		return wire.Errorf(wire.BadMessage, "the message has over %d data sections: join some", maxParts)
	default:
		r.form.parts = append(r.form.parts, part{prefix: bytes.Clone(prefix), length: length})
	}
	return nil
}

func mayFollow(last codec.Descriptor, next codec.Outline) bool {
	kind := next.Code.Kind()
	mayRepeat := last == codec.Unknown || last == next.Descriptor
	switch next.Descriptor {
	case codec.Data:
		return mayRepeat && kind == codec.BinaryKind
	case codec.Sequence:
		return mayRepeat && kind == codec.ListKind
	case codec.BodyValue:
		return last == codec.Unknown
	}
	return next.Descriptor == codec.Footer
}

func kindOf(section codec.Outline) bodyKind {
	kind := section.Code.Kind()
	switch {
	case section.Descriptor == codec.Data || kind == codec.NullKind:
		return dataBody
	case kind == codec.StringKind:
		return textBody
	case kind == codec.BinaryKind:
		return binaryBody
	}
	return sectionsBody
}

// A Body puts back, around the pieces of Barge's body, what a Reader took out.
type Body struct {
	parts  []part
	left   int // of the part that has been begun
	footer []byte
}

// Append adds the next piece, and whatever comes between it and the one after. It may be empty.
func (b *Body) Append(dst, piece []byte) []byte {
	for {
		n := min(b.left, len(piece))
		dst = append(dst, piece[:n]...)
		piece = piece[n:]
		b.left -= n
		if b.left > 0 {
			return dst
		}
		if len(b.parts) == 0 {
			dst = append(dst, b.footer...)
			b.footer = nil
			return dst
		}
		dst = append(dst, b.parts[0].prefix...)
		b.left = b.parts[0].length
		b.parts = b.parts[1:]
	}
}

// ValueIn returns the body of a short message, if that is a value, or else nil.
func ValueIn(data []byte) codec.Value {
	for len(data) > 0 {
		section, rest, err := codec.Split(data)
		if err != nil {
			return nil
		}
		descriptor, value := section.Described()
		if descriptor == codec.BodyValue {
			return value
		}
		data = rest
	}
	return nil
}
