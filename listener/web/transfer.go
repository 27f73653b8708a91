package web

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/wire"
)

// stride is how much of a body must pass in each requestTime.
const stride = 64 << 10

// A transfer is a request that may take as long as it keeps moving. It reads the
// request's body and writes the answer's.
type transfer struct {
	http.ResponseWriter
	request  *http.Request // whose context ends at a stall
	watchdog *time.Timer
	moved    int // since the deadlines last did
}

// paced is handle for a route that carries a message.
func paced(route func(*transfer) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if r.Method == http.MethodPost { // a caller that has sent it all may stop sending
			ctx = context.WithoutCancel(ctx)
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		t := &transfer{ResponseWriter: w, request: r.WithContext(ctx), watchdog: time.AfterFunc(requestTime, func() { cancel(errTimeout) })}
		defer t.watchdog.Stop()
		if err := route(t); err != nil {
			fail(w, r, err)
		}
	})
}

// allow gives the next step a wait, and the usual time after it.
func (t *transfer) allow(wait time.Duration) {
	t.watchdog.Reset(wait + requestTime)
	// A second more lets the watchdog's refusal be sent.
	_ = http.NewResponseController(t.ResponseWriter).SetWriteDeadline(time.Now().Add(wait + requestTime + time.Second)) // or the write fails
}

func (t *transfer) strode(n int) bool {
	if t.moved += n; t.moved < stride {
		return false
	}
	t.moved = 0
	t.allow(0)
	return true
}

func (t *transfer) Read(p []byte) (int, error) {
	n, err := t.request.Body.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		t.allow(0)
	case err != nil:
		err = wire.Errorf(wire.ProtocolError, "the request's body did not all come: %v: send it again", err)
	case t.strode(n):
		err = http.NewResponseController(t.ResponseWriter).SetReadDeadline(time.Now().Add(requestTime))
	}
	return n, err
}

func (t *transfer) Write(p []byte) (n int, err error) {
	for part := range slices.Chunk(p, stride) {
		written, err := t.ResponseWriter.Write(part)
		if n += written; err != nil {
			return n, err
		}
		t.strode(written)
	}
	return n, nil
}

// send answers with the body of a skimmed message, as a download, so that no browser
// takes it for a page. If that fails, the caller sees the answer cut short.
func (t *transfer) send(conn *client.Conn, m *client.Message, contentType string) {
	h := t.Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Disposition", `attachment; filename="`+m.ID.String()+`"`)
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	h.Set("Content-Length", strconv.Itoa(m.Length))
	t.allow(0)
	if conn.WriteBody(t.request.Context(), t, m) != nil || http.NewResponseController(t.ResponseWriter).Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}

// arrived waits for the caller's host to acknowledge all that was sent, and reports whether it did.
func (t *transfer) arrived() bool {
	conn := t.request.Context().Value(visitKey{}).(*visit).Conn
	least, since := 0, time.Now()
	pause := backoff.Pause{First: 50 * time.Microsecond, Longest: 20 * time.Millisecond}
	for time.Since(since) < requestTime {
		left, err := unacknowledged(conn)
		if err != nil || left == 0 {
			return err == nil
		}
		if least == 0 || left <= least-stride {
			least, since = left, time.Now()
		}
		time.Sleep(pause.Next())
	}
	return false
}

// acknowledged counts all the bytes that the caller's host has confirmed on this connection.
func (t *transfer) acknowledged() uint64 {
	v := t.request.Context().Value(visitKey{}).(*visit)
	v.noteAcknowledged()
	return v.acknowledged.Load()
}

// noteAcknowledged does nothing once the socket has closed.
func (v *visit) noteAcknowledged() {
	raw, err := rawConnOf(v.Conn)
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			v.acknowledged.Store(info.Bytes_acked)
		}
	})
}

func rawConnOf(conn net.Conn) (syscall.RawConn, error) {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return socket.SyscallConn()
}

// unacknowledged counts the bytes that a peer has yet to confirm. It fails if they never will be.
func unacknowledged(conn net.Conn) (left int, err error) {
	raw, err := rawConnOf(conn)
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) {
		// The state is read first: an orderly close between the two is no failure.
		var info *unix.TCPInfo
		if info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err != nil {
			return
		}
		if left, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ); left > 0 && info.State == unix.BPF_TCP_CLOSE {
			err = syscall.ECONNRESET
		}
	})
	return left, errors.Join(closed, err)
}
