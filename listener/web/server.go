// Package web is a listener's HTTP server. It bounds connections, guards against other
// sites' pages, answers probes, and passes WebSockets to STOMP.
//
// Its other routes come from the listener's internal packages httpapi, mqrest, console and
// metrics. None has rights of its own: each request reaches qmgr on a connection made as
// its caller, so every privilege is checked there.
package web

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/gateway"
	"github.com/bargemq/barge/listener/internal/httpcall"
	"github.com/bargemq/barge/listener/stomp"
)

const (
	maxConnections = 1024
	maxHeaders     = 32 << 10
	headerTime     = 10 * time.Second
	// answerTime includes the work for a request. A route that needs longer moves the deadlines itself.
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

	gateway  gateway.Gateway
	listener string
	hosts    map[string]bool
	origins  []string
	stomp    *stomp.Server // if the listener speaks it

	arrivals  arrivals
	lobby     control.Lobby
	readiness readiness
}

// Start returns a Server that serves until ctx ends.
func Start(
	ctx context.Context, def config.Listener, child *control.Child, refusals *control.Refusals,
	overWebSocket *stomp.Server,
) *Server {
	g := gateway.New(ctx, child, refusals)
	s := &Server{
		Uploads:  g.Uploads,
		gateway:  g,
		listener: def.Name,
		hosts:    knownHosts(def),
		origins:  def.Origins,
		stomp:    overWebSocket,
		arrivals: arrivals{life: ctx, conns: make(chan net.Conn)},
		lobby:    control.Lobby{Size: maxConnections},
	}
	server := &http.Server{
		Handler:           s.guard(s.routes()),
		MaxHeaderBytes:    maxHeaders,
		ReadHeaderTimeout: headerTime,
		ReadTimeout:       httpcall.RequestTime,
		WriteTimeout:      answerTime,
		IdleTimeout:       idleTime,
		ErrorLog:          log.New(control.Sparingly(child.Log), "", 0),
		ConnContext:       httpcall.WithConn,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateHijacked {
				conn.(*httpcall.Conn).LeaveLobby()
			}
		},
	}
	go func() {
		_ = server.Serve(s.arrivals) // which fails only as ctx ends
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		_ = server.Shutdown(grace)
		_ = server.Close()
	}()
	return s
}

// Serve returns when it has finished with conn.
func (s *Server) Serve(conn net.Conn, who caller.Caller) {
	c := httpcall.NewConn(conn, who, s.gateway.WithUploads(s.Uploads))
	c.LeaveLobby = s.lobby.Enter(control.Source(who.From), inBackground{conn})
	defer c.LeaveLobby()
	select {
	case s.arrivals.conns <- c:
		c.AwaitClose()
	case <-s.gateway.Life.Done():
	}
}

// Refuse tells a caller that will not be served why, and closes conn.
func Refuse(conn net.Conn, cause error) {
	refused := httpcall.RefusalOf(cause)
	body, _ := json.Marshal(refused) // a number and a string
	response := http.Response{
		StatusCode:    refused.Status,
		ProtoMajor:    1,
		ProtoMinor:    1,
		Close:         true,
		Header:        http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)),
		Body:          io.NopCloser(bytes.NewReader(body)),
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = response.Write(conn)
	wire.Hangup(conn)
}

// inBackground spares the lobby a wait: closing TLS writes to a peer that may not be reading.
type inBackground struct{ io.Closer }

func (b inBackground) Close() error {
	go func() { _ = b.Closer.Close() }()
	return nil
}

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
