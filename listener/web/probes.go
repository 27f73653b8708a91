package web

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	readyPatience = 2 * time.Second
	// readyMemory keeps strangers from making work for qmgr.
	readyMemory = 250 * time.Millisecond
)

type readiness struct {
	mu      sync.Mutex
	checked time.Time
	ready   bool
}

// live needs nothing of qmgr: a listener exits with its supervisor, which restarts the rest.
func live(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	if s.qmgrIsServing() {
		live(w, r)
	} else {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}

func (s *Server) qmgrIsServing() bool {
	last := &s.readiness
	last.mu.Lock()
	defer last.mu.Unlock()
	if time.Since(last.checked) > readyMemory {
		ctx, cancel := context.WithTimeout(s.gateway.Life, readyPatience)
		defer cancel()
		conn, err := s.gateway.OwnAdmin(ctx, s.listener)
		last.checked = time.Now()
		last.ready = err == nil
		if last.ready {
			_ = conn.Close()
		}
	}
	return last.ready
}
