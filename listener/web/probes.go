package web

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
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
		ctx, cancel := context.WithTimeout(s.arrivals.life, readyPatience)
		defer cancel()
		conn, err := s.connectAsListener(ctx)
		if last.checked, last.ready = time.Now(), err == nil; last.ready {
			_ = conn.Close()
		}
	}
	return last.ready
}

// connectAsListener tries once, and is for no caller's work.
func (s *Server) connectAsListener(ctx context.Context) (*admin.Conn, error) {
	conn, welcome, err := s.child.Dir.Connect(ctx, home.ClientSocket, wire.Hello{Role: wire.RoleListener, Name: s.listener})
	if err != nil {
		return nil, caller.Unreachable("the manager", errNoQmgr)
	}
	return admin.NewConn(conn, welcome), nil
}

var errNoQmgr = wire.Errorf(wire.Unavailable, "qmgr is not answering")
