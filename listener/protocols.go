package listener

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/amqp"
	"github.com/bargemq/barge/listener/internal/classic"
	"github.com/bargemq/barge/listener/internal/native"
	"github.com/bargemq/barge/listener/stomp"
	"github.com/bargemq/barge/listener/web"
)

// A protocol is all that the listener knows of one.
type protocol struct {
	name config.Protocol
	// begins reports whether a caller's first byte, or its first within TLS, is this protocol's.
	begins func(first byte) bool
	// start is called once, if the listener speaks the protocol.
	start func(*listener) server
	// refuse is nil if the protocol has no way to say why.
	refuse refuser

	notSpoken      error // refuses a caller if the listener does not speak the protocol
	notInPlainText error // if not nil, refuses a caller that comes without the listener's TLS

	plainOnly     bool          // it is never spoken within TLS
	takesUnknown  bool          // if spoken, it gets the callers that no other spoken protocol recognises
	closeConfirms bool          // an orderly close means success, so any other must be a reset
	patience      time.Duration // for the first byte, if that is longer than usual
}

// A server returns when it has finished with an arrival.
type server func(context.Context, *arrival) error

// A refuser tells a caller why it will not be served.
type refuser func(conn net.Conn, cause error)

// protocols are started in this order. STOMP comes before HTTP, which passes it WebSockets.
var protocols = []*protocol{
	nativeProtocol,
	{
		name:           config.STOMP,
		begins:         stomp.Begins,
		start:          startSTOMP,
		refuse:         stomp.Refuse,
		notSpoken:      errNotSpoken("STOMP", config.STOMP),
		notInPlainText: errPlainText("turn on the client's TLS or SSL"),
	},
	{
		name:           config.HTTP,
		begins:         web.Begins,
		start:          startHTTP,
		refuse:         web.Refuse,
		notSpoken:      errNotSpoken("HTTP", config.HTTP),
		notInPlainText: errPlainText("use https://"),
	},
	{
		name:           config.AMQP,
		begins:         amqp.Begins,
		start:          startAMQP,
		refuse:         amqp.Refuse,
		notSpoken:      errNotSpoken("AMQP", config.AMQP),
		notInPlainText: errPlainText("use amqps://"),
	},
	{
		name:   config.Classic,
		begins: classic.Begins,
		start:  startClassic,
		notSpoken: errors.New(
			`the caller seems to speak the classic protocol: add "classic" to the listener's protocols`),
		plainOnly:     true,
		takesUnknown:  true,
		closeConfirms: true,
		patience:      classic.Patience,
	},
}

// nativeProtocol is also the one in which a caller that nobody recognises is refused.
// It takes plain text on any listener, since a channel starts its own TLS after the introduction.
var nativeProtocol = &protocol{
	name:      config.Native,
	begins:    native.Begins,
	start:     startNative,
	refuse:    wire.Refuse,
	notSpoken: errNotSpoken("Barge's own protocol", config.Native),
}

func errNotSpoken(title string, name config.Protocol) error {
	return wire.Errorf(wire.ProtocolError, `this listener does not speak %s: add "%s" to its protocols`, title, name)
}

func errPlainText(fix string) error {
	return wire.Errorf(wire.ProtocolError, "this listener takes only TLS, and was called in plain text: %s", fix)
}

func startNative(l *listener) server {
	s := native.NewServer(l.gateway, l.def, l.manager)
	return func(ctx context.Context, a *arrival) error {
		if conn, ok := a.conn.(peeked); ok {
			return s.Relay(ctx, conn, conn.stride, a.who, a.detach)
		}
		return s.HandOver(ctx, a.socket)
	}
}

func startSTOMP(l *listener) server {
	g := l.gateway
	l.stomp = stomp.NewServer(g.Life, g.Child, g.Refusals)
	l.stomp.Uploads = g.Uploads
	return detached(l.stomp.Serve)
}

func startHTTP(l *listener) server {
	g := l.gateway
	s := web.Start(g.Life, l.def, g.Child, g.Refusals, l.stomp)
	s.Uploads = g.Uploads
	return detached(s.Serve)
}

func startAMQP(l *listener) server { return detached(amqp.NewServer(l.gateway).Serve) }

func startClassic(l *listener) server {
	s := classic.NewServer(l.gateway, l.def)
	return func(ctx context.Context, a *arrival) error {
		a.leaveLobby()
		return s.Serve(ctx, a.socket)
	}
}

// detached is the server of a protocol that sees to its own limits and refusals, and to a stop.
func detached(serve func(net.Conn, caller.Caller)) server {
	return func(_ context.Context, a *arrival) error {
		a.detach()
		serve(a.conn, a.who)
		return nil
	}
}

func (l *listener) startProtocols() {
	l.servers = map[config.Protocol]server{}
	l.patience = wire.GreetingTimeout
	for _, p := range protocols {
		if l.speaks(p) {
			l.servers[p.name] = p.start(l)
			l.patience = max(l.patience, p.patience)
		}
	}
}

func (l *listener) speaks(p *protocol) bool { return slices.Contains(l.def.Protocols, p.name) }

// recognise returns the protocol in which to serve a caller, or to refuse it.
func (l *listener) recognise(first byte) *protocol {
	likely := nativeProtocol
	at := slices.IndexFunc(protocols, func(p *protocol) bool { return p.begins(first) })
	if at >= 0 {
		likely = protocols[at]
		if likely == nativeProtocol || l.speaks(likely) {
			return likely
		}
	}
	for _, p := range protocols {
		if p.takesUnknown && l.speaks(p) {
			return p
		}
	}
	return likely
}
