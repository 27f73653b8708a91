package httpcall

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// stride is how much of a body must pass in each RequestTime.
const stride = 64 << 10

// A Transfer is a request that may take as long as it keeps moving. It reads the
// request's body and writes the answer's.
type Transfer struct {
	http.ResponseWriter
	Request *http.Request // whose context ends at a stall

	watchdog *time.Timer
	moved    int // bytes, since the deadlines were last extended
}

// HandleTransfer is Handle for a route that carries a message.
func HandleTransfer(format ErrorFormat, route func(*Transfer) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if r.Method == http.MethodPost { // a caller that has sent it all may stop sending
			ctx = context.WithoutCancel(ctx)
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		watchdog := time.AfterFunc(RequestTime, func() { cancel(errTimeout) })
		defer watchdog.Stop()
		if err := route(&Transfer{ResponseWriter: w, Request: r.WithContext(ctx), watchdog: watchdog}); err != nil {
			Fail(w, r, format, err)
		}
	})
}

// Allow gives the next step a wait, and the usual time after it.
func (t *Transfer) Allow(wait time.Duration) {
	t.watchdog.Reset(wait + RequestTime)
	// A second more lets the watchdog's refusal be sent.
	due := time.Now().Add(wait + RequestTime + time.Second)
	_ = http.NewResponseController(t.ResponseWriter).SetWriteDeadline(due) // if it fails, so does the write
}

// advance counts bytes that have passed, and reports whether they have earned more time.
func (t *Transfer) advance(n int) bool {
	t.moved += n
	if t.moved < stride {
		return false
	}
	t.moved = 0
	t.Allow(0)
	return true
}

func (t *Transfer) Read(p []byte) (int, error) {
	n, err := t.Request.Body.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		t.Allow(0)
	case err != nil:
		err = wire.Errorf(wire.ProtocolError, "the request's body did not all come: %v: send it again", err)
	case t.advance(n):
		err = http.NewResponseController(t.ResponseWriter).SetReadDeadline(time.Now().Add(RequestTime))
	}
	return n, err
}

func (t *Transfer) Write(p []byte) (n int, err error) {
	for part := range slices.Chunk(p, stride) {
		written, err := t.ResponseWriter.Write(part)
		n += written
		if err != nil {
			return n, err
		}
		t.advance(written)
	}
	return n, nil
}

// Send answers with the body of a skimmed message, as a download, so that no browser
// takes it for a page. If that fails, the caller sees the answer cut short.
func (t *Transfer) Send(conn gateway.Conn, m *client.Message, contentType string) {
	h := t.Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Disposition", `attachment; filename="`+m.ID.String()+`"`)
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	h.Set("Content-Length", strconv.Itoa(m.Length))
	t.Allow(0)
	err := conn.WriteBody(t.Request.Context(), t, m)
	if err == nil {
		err = http.NewResponseController(t.ResponseWriter).Flush()
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// AwaitArrival waits for the caller's host to acknowledge all that was sent, and reports whether it did.
func (t *Transfer) AwaitArrival() bool {
	conn := ConnOf(t.Request)
	least := 0
	since := time.Now()
	pause := backoff.Pause{First: 50 * time.Microsecond, Longest: 20 * time.Millisecond}
	for time.Since(since) < RequestTime {
		left, err := conn.unacknowledged()
		if err != nil || left == 0 {
			return err == nil
		}
		if least == 0 || left <= least-stride {
			least = left
			since = time.Now()
		}
		time.Sleep(pause.Next())
	}
	return false
}
