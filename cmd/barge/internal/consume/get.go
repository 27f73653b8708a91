package consume

import (
	"context"
	"errors"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
)

// With Follow, these bound the pause after a failure.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
)

const forever time.Duration = math.MaxInt64

// GetOptions are the Options of a get.
type GetOptions struct {
	Options
	Subscription *Subscription // if set, it is read in place of Queue
	Wait         time.Duration // for each message
	Follow       bool          // wait until interrupted, through restarts of the manager
	Command      []string      // to run for each message, which is then not printed
	Jobs         int           // how many of those may run at once, from 1
	TimeLimit    time.Duration // for each of them, or 0 for none
}

type getter struct {
	GetOptions
	mgr  *manager.Handle
	conn *client.Conn
	dog  *watchdog.Watchdog
	// An interrupt stops a get between messages, so that all that was printed is acknowledged.
	interrupted context.Context
	receiver    *client.Receiver
	taken       int
}

// Get takes messages off a queue, and prints them or gives them to a command.
// A second interrupt ends the process at once.
func Get(mgr *manager.Handle, o GetOptions) error {
	if o.Follow {
		o.Wait = forever
	}
	conn, err := mgr.Dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	signals := interrupt.Catch(syscall.SIGINT)
	context.AfterFunc(signals.Second, func() {
		_ = conn.Close() // so that the manager does not count it as a failure of a message
		interrupt.Resend(context.Cause(signals.First))
		os.Exit(int(exit.Failed))
	})
	g := &getter{GetOptions: o, mgr: mgr, conn: conn, dog: mgr.Watchdog(0), interrupted: signals.First}
	if o.Subscription != nil {
		if err := g.subscribe(); err != nil {
			return err
		}
	}
	if len(o.Command) > 0 {
		return g.outcome(g.executeAll())
	}
	return g.outcome(g.printAll())
}

// outcome returns the error of a get that has ended with err.
func (g *getter) outcome(err error) error {
	switch {
	case g.Follow && g.endedCleanly(err):
		return nil
	case err == nil && g.taken == 0:
		return exit.NoMessageOn(g.source())
	case interrupt.Caused(err): // which get reports by an exit status, and not by the signal
		return exit.Errorf(exit.StatusOf(err), "%v", err)
	}
	return err
}

// endedCleanly reports whether an interrupt has ended the get, with no message left in doubt.
func (g *getter) endedCleanly(err error) bool {
	if g.interrupted.Err() == nil || exit.StatusOf(err) == exit.Unknown {
		return false
	}
	return errors.Is(err, context.Cause(g.interrupted)) || isOutage(err)
}

// isOutage reports whether err is one that Follow waits out.
func isOutage(err error) bool {
	return exit.IsMayRepeat(err) ||
		errors.Is(err, client.ErrQuiescing) ||
		errors.Is(err, client.ErrUnavailable) ||
		errors.Is(err, client.ErrConnectionBroken) ||
		errors.Is(err, client.ErrGetInhibited)
}

// receive starts a stream of up to limit messages, or of all for 0.
func (g *getter) receive(limit int, waiting bool) {
	options := client.ReceiveOptions{Limit: limit, NoWait: !waiting, NoAttachments: !g.Saver.Accepts()}
	g.receiver = g.conn.Receive(g.Queue, options, g.Selectors...)
}

var errWaitOver = errors.New("the wait is over")

// With a context that has ended, a receiver returns only what has already come.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// next returns the stream's next message. If that has yet to come, it first calls beforeWait, unless that is nil.
func (g *getter) next(waiting bool, beforeWait func() error) (*client.Message, error) {
	if g.interrupted.Err() != nil {
		return nil, context.Cause(g.interrupted)
	}
	m, err := g.receiver.Next(ended)
	if !errors.Is(err, context.Canceled) {
		return m, g.subscribeAgain(err)
	}
	if beforeWait != nil {
		if err := beforeWait(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := g.waitContext(waiting)
	defer cancel()
	m, err = g.receiver.Next(ctx)
	return m, g.subscribeAgain(err)
}

func (g *getter) waitContext(waiting bool) (context.Context, context.CancelFunc) {
	if waiting {
		return context.WithTimeoutCause(g.interrupted, g.Wait, errWaitOver)
	}
	return context.WithTimeoutCause(g.interrupted, g.mgr.Timeout, g.mgr.TimeoutError())
}
