package chanmgr

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/time/rate"

	"github.com/bargemq/barge/ipc/wire"
)

// A watched connection lies under any TLS. It counts bytes, paces them, and fails
// when none comes for a time, so a long message on a slow link is not taken for silence.
type watched struct {
	net.Conn
	from    *net.TCPAddr // of a partner that has dialled in, perhaps through another replica
	silence atomic.Int64 // a time.Duration; 0 leaves the deadline to others

	// These are set before the link starts.
	stream  io.ReadWriter // Conn, and then a quick one, whose errors say less
	counts  *counts
	limiter *rate.Limiter // nil for no cap
	pacing  context.Context
	moved   func()

	abandoned bool // a write was cut short, so whatever followed would be read as rubbish
}

func watch(conn net.Conn) *watched { return &watched{Conn: conn, stream: conn} }

// A quick socket tells Go's scheduler of a write only if that must wait: see wire.Socket.
// It is for one writer at a time.
type quick struct{ wire.Socket }

func (q quick) Write(p []byte) (int, error) {
	n := q.WriteNow(p)
	if n == len(p) {
		return n, nil
	}
	rest, err := q.Socket.Write(p[n:])
	return n + rest, err
}

func (w *watched) Read(p []byte) (int, error) {
	if silence := time.Duration(w.silence.Load()); silence > 0 {
		if err := w.SetReadDeadline(time.Now().Add(silence)); err != nil {
			return 0, err
		}
	}
	n, err := w.stream.Read(p)
	if w.counts != nil {
		w.count(&w.counts.received, n)
	}
	return n, err
}

// newsBytes is more than a few heartbeats.
const newsBytes = 1024

func (w *watched) count(total *atomic.Int64, n int) {
	if total.Add(int64(n))%newsBytes < int64(n) {
		w.moved()
	}
}

func (w *watched) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := len(p) - written
		if w.limiter != nil {
			n = min(n, w.limiter.Burst())
			// Once the link has ended, only its last words go.
			if w.abandoned = w.abandoned || w.limiter.WaitN(w.pacing, n) != nil && len(p)-written > farewellBytes; w.abandoned {
				return written, net.ErrClosed
			}
		}
		n, err = w.stream.Write(p[written:][:n])
		if written += n; w.counts != nil {
			w.count(&w.counts.sent, n)
		}
	}
	return written, err
}

const farewellBytes = 4 << 10

// capAt has w send in slices of a twentieth of a second, so that the partner keeps hearing from it.
func (w *watched) capAt(ctx context.Context, bytesPerSecond int64) {
	if bytesPerSecond > 0 {
		w.limiter, w.pacing = rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/20, 1), 1<<20))), ctx
	}
}

func (w *watched) CloseWrite() error { return w.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (w *watched) RemoteAddr() net.Addr {
	if w.from != nil {
		return w.from
	}
	return w.Conn.RemoteAddr()
}

// compressionWindow is how far back a match may be. It is most of what compression costs in memory.
const compressionWindow = 256 << 10

// A compressor makes one zstd stream of a connection, so that a small message
// gains from those before it. Each write is sent at once.
type compressor struct {
	encoder *zstd.Encoder
	written int
}

// A block is of use only when it is whole. So the first are small, and a cut wastes
// about one part in blockShare of what the connection has carried.
const (
	leastBlock = 4 << 10
	blockShare = 8
)

func compress(dst io.Writer) io.Writer {
	encoder, _ := zstd.NewWriter(dst, zstd.WithWindowSize(compressionWindow), zstd.WithEncoderConcurrency(1), // these options are valid
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	return &compressor{encoder: encoder}
}

func (c *compressor) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.encoder.Write(p[written:min(len(p), written+max(leastBlock, c.written/blockShare))])
		written += n
		c.written += n
		if err == nil {
			err = c.encoder.Flush()
		}
	}
	return written, err
}

// A decompressor tells a broken connection from a broken stream.
type decompressor struct {
	decoder *zstd.Decoder
	broken  error
}

func decompress(src io.Reader) io.Reader {
	d := new(decompressor)
	d.decoder, _ = zstd.NewReader(readerFunc(func(p []byte) (n int, err error) { // these options are valid
		n, d.broken = src.Read(p)
		return n, d.broken
	}), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(4*compressionWindow))
	return d
}

func (d *decompressor) Read(p []byte) (int, error) {
	n, err := d.decoder.Read(p)
	switch {
	case err == nil || errors.Is(err, d.broken):
		return n, err
	case d.broken != nil:
		return n, d.broken
	}
	return n, wire.Errorf(wire.ProtocolError, "the compressed stream is malformed: %v", err)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
