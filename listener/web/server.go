// Package web is a listener's HTTP: probes, the JSON routes and the console.
//
// It has no rights of its own. Each request reaches qmgr on a connection made as
// its caller, so every privilege is checked there.
package web

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/stomp"
)

const (
	maxConnections = 1024
	maxHeaders     = 32 << 10
	headerTime     = 10 * time.Second
	// requestTime bounds the reading of a request, and then the work for it.
	requestTime = 30 * time.Second
	// answerTime includes that work. A route that needs longer moves the deadlines itself.
	answerTime = 2 * time.Minute
	idleTime   = 2 * time.Minute
	// stopGrace lets the answer to a change that restarts this listener get through.
	stopGrace = 500 * time.Millisecond
)

// Begins reports whether a request can begin with a byte. CONNECT is not served,
// which leaves its letter to other protocols.
func Begins(first byte) bool { return strings.IndexByte("DGHOPT", first) >= 0 }

// A Server serves the connections that a listener has found to speak HTTP.
type Server struct {
	// Uploads may be replaced before the first Serve, to share it with other protocols.
	Uploads *wire.Budget

	child    *control.Child
	refusals *control.Refusals
	listener string
	hosts    map[string]bool
	origins  []string
	stomp    *stomp.Server // if the listener speaks it

	arrivals  arrivals
	lobby     control.Lobby
	readiness readiness
	sending   chan struct{} // bounds the long pages that wait for their callers to read them
	browsing  chan struct{} // bounds the messages in memory
}

// Start returns a Server that serves until ctx ends.
func Start(ctx context.Context, def config.Listener, child *control.Child, refusals *control.Refusals, overWebSocket *stomp.Server) *Server {
	s := &Server{
		child: child, refusals: refusals, listener: def.Name, hosts: knownHosts(def), origins: def.Origins, stomp: overWebSocket,
		arrivals: arrivals{ctx, make(chan net.Conn)}, lobby: control.Lobby{Size: maxConnections}, browsing: make(chan struct{}, maxBrowsing),
		sending: make(chan struct{}, maxBrowsing),
	}
	s.Uploads = wire.NewBudget(string(child.Dir))
	server := &http.Server{
		Handler:        s.guard(s.routes()),
		MaxHeaderBytes: maxHeaders, ReadHeaderTimeout: headerTime, ReadTimeout: requestTime, WriteTimeout: answerTime, IdleTimeout: idleTime,
		ErrorLog: log.New(control.Sparingly(child.Log), "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, visitKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateHijacked { // whoever has taken it bounds its own
				conn.(*visit).leave()
			}
		},
	}
	go func() {
		_ = server.Serve(s.arrivals) // which fails only as ctx ends
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		_, _ = server.Shutdown(grace), server.Close()
	}()
	return s
}

// Serve returns when it has finished with conn.
func (s *Server) Serve(conn net.Conn, who caller.Caller) {
	v := &visit{Conn: conn, caller: who, uploads: s.Uploads, closed: make(chan struct{})}
	v.leave = s.lobby.Enter(control.Source(who.From), inBackground{conn})
	defer v.leave()
	select {
	case s.arrivals.conns <- v:
		<-v.closed
	case <-s.arrivals.life.Done():
	}
}

// inBackground spares the lobby a wait: closing TLS writes to a peer that may not be reading.
type inBackground struct{ io.Closer }

func (b inBackground) Close() error {
	go func() { _ = b.Closer.Close() }()
	return nil
}

// A visit is one connection.
type visit struct {
	net.Conn
	caller  caller.Caller
	uploads *wire.Budget
	leave   func()
	once    sync.Once
	closed  chan struct{}

	acknowledged atomic.Uint64
}

type visitKey struct{}

func (v *visit) Close() error {
	defer v.once.Do(func() { close(v.closed) })
	v.noteAcknowledged() // package http closes at a failed write, before the route can look
	return v.Conn.Close()
}

// CloseWrite lets a refusal reach a caller that is still sending. TCP and TLS both have it.
func (v *visit) CloseWrite() error { return v.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// arrivals is the net.Listener that package http wants.
type arrivals struct {
	life  context.Context
	conns chan net.Conn
}

func (a arrivals) Accept() (net.Conn, error) {
	select {
	case conn := <-a.conns:
		return conn, nil
	case <-a.life.Done():
		return nil, net.ErrClosed
	}
}

func (arrivals) Close() error   { return nil }
func (arrivals) Addr() net.Addr { return new(net.TCPAddr) }
