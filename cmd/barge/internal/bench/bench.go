// Package bench measures a running manager's rates and latencies, on a queue that it makes and then deletes.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// A workload stops early at these, so as not to crowd a manager that is in use.
const (
	maxMessages = 2_000_000
	maxBytes    = 200 << 20
)

const maxInFlight = 16_384

// Options shape the workloads.
type Options struct {
	Size       int           // of each message
	InFlight   int           // unconfirmed puts, and prefetched messages, in the pipelined workloads
	Duration   time.Duration // for which each workload puts, at most
	Persistent bool
}

func (o Options) check() error {
	switch {
	case o.Size < 0 || o.Size > wire.MaxInline:
		return exit.Usagef("--size must be from 0 to %d", wire.MaxInline)
	case o.InFlight < 1 || o.InFlight > maxInFlight:
		return exit.Usagef("--in-flight must be from 1 to %d", maxInFlight)
	case o.Duration <= 0:
		return exit.Usagef("--duration must be more than 0")
	}
	return nil
}

type runner struct {
	Options
	mgr   *manager.Handle
	queue string
	conn  *client.Conn
	body  []byte
	last  int // the messages of the workload before, which a put has left on the queue
}

// Run runs each workload, and prints the results.
func Run(mgr *manager.Handle, o Options, asJSON bool) error {
	if err := o.check(); err != nil {
		return err
	}
	r := &runner{Options: o, mgr: mgr, queue: fmt.Sprint("SYSTEM.BENCH.", os.Getpid())}
	results, err := r.runOnNewQueue()
	if err != nil {
		return err
	}
	if asJSON {
		return display.JSON(results)
	}
	display.Notef("manager %s: messages of %d bytes, persistent %t, %d in flight",
		r.conn.Manager(), o.Size, o.Persistent, o.InFlight)
	return tabulate(results).Print()
}

func (r *runner) runOnNewQueue() ([]result, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	settings := []config.Setting{{Key: "persistent", Values: []string{strconv.FormatBool(r.Persistent)}}}
	define := admin.Request{Verb: admin.DefineQueue, Name: r.queue, Settings: settings}
	if _, err := manager.Ask[admin.Changed](r.mgr, define); err != nil {
		return nil, err
	}
	results, err := r.runAll(ctx)
	_, leftover := manager.Ask[admin.Changed](r.mgr, admin.Request{Verb: admin.DeleteQueue, Name: r.queue, Purge: true})
	if leftover != nil {
		err = errors.Join(err, fmt.Errorf("queue %s is left behind: %w", r.queue, leftover))
	}
	return results, err
}

func (r *runner) runAll(ctx context.Context) ([]result, error) {
	conn, err := r.mgr.Dial()
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	r.conn = conn
	r.body = make([]byte, r.Size)
	_, _ = rand.Read(r.body) // it never fails
	var results []result
	for _, w := range workloads {
		limited, cancel := context.WithTimeoutCause(ctx, 10*r.Duration+r.mgr.Timeout, r.mgr.TimeoutError())
		start := time.Now()
		latencies, err := w.run(r, limited)
		took := time.Since(start)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
		r.last = len(latencies)
		results = append(results, summarise(w.name, latencies, took))
	}
	return results, nil
}
