//go:build system

package amqp

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// The descriptors that the tests look for.
const (
	codeTransfer            = 0x14
	codeHeader              = 0x70
	codeDeliveryAnnotations = 0x71
	codeFooter              = 0x78
)

// A tap passes one connection on to a manager, and records it.
type tap struct {
	address                 string
	fromClient, fromManager recording
}

func newTap(t *testing.T, target string) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	p := &tap{address: listener.Addr().String()}
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, io.TeeReader(near, &p.fromClient))
			_ = far.Close()
		}()
		_, _ = io.Copy(near, io.TeeReader(far, &p.fromManager))
	}()
	return p
}

// A recording is one direction of a connection.
type recording struct {
	mu   sync.Mutex
	data []byte
}

func (r *recording) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data = append(r.data, data...)
	return len(data), nil
}

// transferred joins the payloads of the transfer frames.
func (r *recording) transferred() (payloads []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for rest := r.data; len(rest) > 0; {
		if bytes.HasPrefix(rest, []byte("AMQP")) {
			rest = rest[8:]
			continue
		}
		size := binary.BigEndian.Uint32(rest)
		body := rest[4*int(rest[4]) : size]
		rest = rest[size:]
		if len(body) > 0 && body[valueLength(body[1:])] == codeTransfer {
			payloads = append(payloads, body[valueLength(body):]...)
		}
	}
	return payloads
}

// valueLength measures the encoded value that data starts with. A type code's high half says how it is sized.
func valueLength(data []byte) int {
	switch kind := data[0] >> 4; kind {
	case 0x0:
		value := 1 + valueLength(data[1:])
		return value + valueLength(data[value:])
	case 0x4:
		return 1
	case 0xa, 0xc, 0xe:
		return 2 + int(data[1])
	case 0xb, 0xd, 0xf:
		return 5 + int(binary.BigEndian.Uint32(data[1:]))
	default:
		return 1 + 1<<(kind-5)
	}
}
