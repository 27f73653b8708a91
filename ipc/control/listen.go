package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

// ErrNoAddress matches a failure of ListenTCP that may pass when the network comes up.
var ErrNoAddress = errors.New("the host does not have the address")

type noAddress struct{ error }

func (e noAddress) Unwrap() []error { return []error{e.error, ErrNoAddress} }

// isNoAddress includes a link-local address whose interface is missing, which the kernel calls invalid.
func isNoAddress(err error, address string) bool {
	_, unresolved := errors.AsType[*net.DNSError](err)
	noInterface := strings.Contains(address, "%") && (errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.EINVAL))
	return unresolved || noInterface || errors.Is(err, syscall.EADDRNOTAVAIL)
}

// ListenTCP opens a listener's port.
func ListenTCP(ctx context.Context, spec Spec) (*net.TCPListener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", spec.Address)
	if err == nil {
		return l.(*net.TCPListener), nil
	}
	advice := "correct its address"
	absent := isNoAddress(err, spec.Address)
	switch {
	case absent:
		advice = "bring up the network that has it, or correct its address"
	case errors.Is(err, syscall.EADDRINUSE):
		advice = "stop the program that has the port, or choose another"
	case errors.Is(err, syscall.EACCES):
		advice = "choose a port above 1023"
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		err = lookup
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	err = fmt.Errorf("listener %s cannot listen on %s: %w: %s", spec.Name, spec.Address, err, advice)
	if absent {
		return nil, noAddress{err}
	}
	return nil, err
}

// Serve runs handle on each connection that l accepts, until ctx ends. It then
// closes l and waits for the handlers, which must watch ctx themselves.
func Serve(ctx context.Context, l net.Listener, log zerolog.Logger, handle func(net.Conn)) {
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for log := Sparingly(log); ctx.Err() == nil; {
		conn, err := l.Accept()
		if err == nil {
			handlers.Go(func() { handle(conn) })
		} else if ctx.Err() == nil {
			log.Error().Err(err).Msg("cannot accept a connection")
			time.Sleep(100 * time.Millisecond) // out of descriptors, most likely
		}
	}
}
