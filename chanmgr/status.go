package chanmgr

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// reportPause keeps a link that pauses at every message from flooding qmgr.
const reportPause = 20 * time.Millisecond

// status sums up a channel's links, for the log and for qmgr.
type status struct {
	sparse, pauses zerolog.Logger // each with its own ration of lines
	changed        chan struct{}

	mu      sync.Mutex
	idle    admin.ChannelState // when no link is running
	links   map[*link]string   // the running ones, and why each is paused
	failure string             // the last, until a link runs again
	reason  wire.Reason
	refused time.Time // if that failure came before a link was running
	current admin.Link
}

func newStatus(def config.Channel, log zerolog.Logger) *status {
	s := &status{sparse: control.Sparingly(log), pauses: control.Sparingly(log), changed: make(chan struct{}, 1), idle: admin.Inactive, links: map[*link]string{}}
	if def.Address != "" {
		s.idle = admin.Binding
	}
	s.update(func() {})
	return s
}

func (s *status) running(l *link, partner, paused string) {
	s.update(func() {
		if _, known := s.links[l]; !known {
			s.sparse.Info().Str("partner", partner).Msg("channel is running")
		}
		if s.links[l], s.failure, s.reason, s.refused = paused, "", 0, (time.Time{}); paused != "" {
			s.pauses.Warn().Str("partner", partner).Str("reason", paused).Msg("channel is paused")
		}
	})
}

func (s *status) forget(l *link) {
	s.update(func() { delete(s.links, l) })
}

// failed logs a lasting fault once, however often it is retried.
func (s *status) failed(err error, ran bool) {
	s.update(func() {
		if err.Error() != s.failure {
			s.sparse.Warn().Err(err).Msg("channel is not connected")
		}
		// A broken connection has no reason code, and is no refusal.
		if s.reason, s.refused = wire.ReasonOf(err), (time.Time{}); s.idle == admin.Inactive && !ran && s.reason != wire.Failed {
			s.refused = time.Now()
		}
		if s.failure = err.Error(); s.idle == admin.Binding {
			s.idle = admin.Retrying
		}
	})
}

func (s *status) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	next := admin.Link{State: s.idle, Since: s.current.Since, LastError: s.failure, PID: os.Getpid(), Reason: s.reason, Refused: s.refused}
	for _, paused := range s.links {
		if paused != "" {
			next.State, next.LastError = admin.Paused, paused
			break
		}
		next.State = admin.Running
	}
	if next.State != s.current.State {
		next.Since = time.Now()
	}
	if next != s.current {
		s.current = next
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

// keepReporting keeps qmgr informed, through its restarts, until ctx ends.
func (s *status) keepReporting(ctx context.Context, child *control.Child) {
	for ctx.Err() == nil {
		if conn, _, err := child.ConnectToQmgr(ctx); err == nil {
			s.report(ctx, conn)
		}
		sleep(ctx, reportPause)
	}
}

func (s *status) report(ctx context.Context, conn net.Conn) {
	ctx, broken := context.WithCancel(ctx)
	defer broken()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		_, _ = io.Copy(io.Discard, conn) // the answers say nothing
		broken()
	}()
	for {
		s.mu.Lock()
		request, err := json.Marshal(admin.Request{Verb: admin.ReportLink, Link: s.current})
		s.mu.Unlock()
		if err == nil {
			_, err = conn.Write(wire.Append(nil, &wire.Command{Request: 1, JSON: request}))
		}
		if err != nil || !sleep(ctx, reportPause) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
	}
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
