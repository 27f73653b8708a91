package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

const (
	// maxHead and maxHeaders have room for all of a message's properties, escaped.
	maxHead    = 128 << 10
	maxHeaders = 2 * wire.MaxProperties
	// maxGreeting is the head of a CONNECT, from someone who has yet to show anything.
	maxGreeting = 4 << 10
	// maxLabel is for what a connection remembers: the ids of receipts, subscriptions and transactions.
	maxLabel   = 255
	readBuffer = 16 << 10
)

type header struct{ name, value string }

// A frame is the command and headers of one from a client. Its strings share memory.
type frame struct {
	command string
	headers []header
}

// lookup returns the first of a repeated header, which is the one that counts.
func (f *frame) lookup(name string) (value string, given bool) {
	for _, h := range f.headers {
		if h.name == name {
			return h.value, true
		}
	}
	return "", false
}

func (f *frame) get(name string) string {
	value, _ := f.lookup(name)
	return value
}

func malformed(format string, args ...any) error {
	return wire.Errorf(wire.ProtocolError, format, args...)
}

// A parser reads frames. It holds a head whole, and a body only in pieces.
type parser struct {
	in       *bufio.Reader
	version  version // 0 until it has been agreed
	midFrame bool
	head     []byte
	frame    frame
	left     int // of the body, or untilNUL
}

const untilNUL = -1

func newParser(in io.Reader) *parser { return &parser{in: bufio.NewReaderSize(in, readBuffer)} }

// next reads up to a frame's body. The frame, which is valid until the next
// call, has what could be read even after an error.
func (p *parser) next() (*frame, error) {
	f := &p.frame
	f.command, f.headers = "", f.headers[:0]
	if err := p.skipHeartbeats(); err != nil {
		return f, err
	}
	p.midFrame, p.left = true, untilNUL
	head, err := p.readHead()
	if err != nil {
		return f, err
	}
	for line := range strings.Lines(head) {
		if line = strings.TrimSuffix(line[:len(line)-1], "\r"); f.command == "" {
			f.command = line
		} else if err := p.addHeader(line); err != nil {
			return f, err
		}
	}
	// Only a SEND has a body. PHP's client copies a message's content-length onto its ACK.
	if text, given := f.lookup("content-length"); given && f.command == "SEND" {
		length, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
		if err != nil {
			return f, malformed("content-length %.32q is not a count of bytes", text)
		} else if length > wire.MaxBody {
			return f, gateway.ErrBodyTooLong
		}
		p.left = int(length)
	}
	return f, nil
}

func (p *parser) skipHeartbeats() error {
	for {
		b, err := p.in.ReadByte()
		if err != nil {
			return err
		} else if b != '\n' && b != '\r' {
			return p.in.UnreadByte()
		}
	}
}

// readHead returns the lines before the blank one. It judges bytes as they come,
// since a client that has ended its frame too soon sends no more.
func (p *parser) readHead() (string, error) {
	limit := maxHead
	if p.version == 0 {
		limit = maxGreeting
	}
	p.head = p.head[:0]
	for lineAt := 0; ; {
		piece, whole, err := p.upTo('\n', limit+1-len(p.head))
		if err != nil {
			return "", err
		}
		if bytes.IndexByte(piece, 0) >= 0 {
			return "", malformed("the frame has a NUL among its headers: put a blank line after them")
		}
		if p.head = append(p.head, piece...); len(p.head) > limit {
			return "", malformed("the frame's headers are over %d KiB: send fewer, or shorter ones", limit>>10)
		}
		if line := p.head[lineAt:]; whole && (len(line) == 0 || string(line) == "\r") {
			return string(p.head[:lineAt]), nil
		} else if whole {
			p.head = append(p.head, '\n')
			lineAt = len(p.head)
		}
	}
}

var errCutFrame error = gateway.Dropped{
	Refusal: malformed("the connection ended within a frame, which has been dropped"),
}

// arrived waits for some bytes of a frame, and returns at most so many without consuming them.
func (p *parser) arrived(most int) ([]byte, error) {
	if _, err := p.in.Peek(1); errors.Is(err, io.EOF) {
		return nil, errCutFrame
	} else if err != nil {
		return nil, err
	}
	return p.in.Peek(min(most, p.in.Buffered()))
}

// upTo consumes what has arrived before a delimiter, and the delimiter if that has too.
func (p *parser) upTo(delimiter byte, most int) (piece []byte, found bool, err error) {
	if piece, err = p.arrived(most); err != nil {
		return nil, false, err
	}
	used := len(piece)
	if at := bytes.IndexByte(piece, delimiter); at >= 0 {
		piece, used, found = piece[:at], at+1, true
	}
	_, err = p.in.Discard(used)
	return piece, found, err
}

func (p *parser) addHeader(line string) error {
	f := &p.frame
	name, value, found := strings.Cut(line, ":")
	switch {
	case !found || name == "":
		return malformed("the header %.64q is not of the form name:value", line)
	case len(f.headers) == maxHeaders:
		return malformed("the frame has over %d headers: send fewer", maxHeaders)
	case p.version == v10:
		value = unpad(value)
	case p.version == 0 && f.command == "STOMP":
		// Clients differ on whether this synonym of CONNECT has escapes.
		if plain, ok := unescape(value); ok {
			value = plain
		}
	case p.version != 0:
		var nameOK, valueOK bool
		name, nameOK = unescape(name)
		if value, valueOK = unescape(value); !nameOK || !valueOK {
			return malformed(`the header %.64q has an unknown escape: write a backslash as \\`, line)
		}
	}
	f.headers = append(f.headers, header{name, value})
	return nil
}

// unpad drops the blank after the colon, which the examples in the specification of 1.0 have.
func unpad(value string) string { return strings.TrimPrefix(value, " ") }

// body appends to a buffer until that has so many bytes or the frame has ended, and says which.
func (p *parser) body(to []byte, size int) (_ []byte, ended bool, err error) {
	for len(to) < size && p.midFrame {
		var piece []byte
		switch p.left {
		case untilNUL:
			piece, ended, err = p.upTo(0, size-len(to))
		case 0:
			if _, ended, err = p.upTo(0, 1); err == nil && !ended {
				err = malformed("the body is longer than its content-length: count bytes, and not characters")
			}
		default:
			piece, err = p.arrived(min(p.left, size-len(to)))
			p.left -= len(piece)
			_, _ = p.in.Discard(len(piece)) // they are in its buffer
		}
		if err != nil {
			return to, false, err
		}
		to, p.midFrame = append(to, piece...), !ended
	}
	return to, !p.midFrame, nil
}

// Read reads the body of the current frame.
func (p *parser) Read(into []byte) (int, error) {
	read, ended, err := p.body(into[:0], len(into))
	if ended {
		err = io.EOF
	}
	return len(read), err
}

// noBody ends a frame that is not a SEND. It allows for the blank lines that people type.
func (p *parser) noBody() error {
	rest, ended, err := p.body(nil, 64)
	if err == nil && (!ended || len(bytes.TrimSpace(rest)) > 0) {
		return malformed("the %.32s frame has a body, which only SEND may", p.frame.command)
	}
	return err
}
