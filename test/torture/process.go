package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/torture/check"
)

// A process is the campaign's hold on a program. See program.go for the other end.
type process struct {
	job
	index   int // of its job
	at      *machine
	traffic *traffic
	due     func() bool // nil for a consumer

	cmd    *exec.Cmd
	doomed atomic.Bool
	gone   chan struct{} // closed when it has ended, and its history is complete
}

// start connects the ballast and runs the programs.
func (t *traffic) start(ctx context.Context, ring []*machine) error {
	for _, m := range ring {
		conn, err := client.Dial(ctx, string(m.Dir))
		if err != nil {
			return err
		}
		t.ballast[m.name].program = program{recorder: t, conn: conn}
	}
	for i, j := range t.jobs() {
		p := &process{job: j, index: i, at: ring[slices.Index(siteNames, j.site)], traffic: t}
		if j.shares {
			p.due = t.inStep()
		} else if j.feeds != nil {
			p.due = t.due(j.feeds...)
		}
		if err := p.start(); err != nil {
			return errors.Join(err, t.stop())
		}
		t.processes = append(t.processes, p)
	}
	return nil
}

// stop ends the programs, and returns whatever has gone wrong with them or their history.
func (t *traffic) stop() (err error) {
	for _, p := range t.processes {
		err = errors.Join(err, p.end(syscall.SIGTERM))
	}
	return errors.Join(err, t.failure)
}

// start returns once the program has asked for its assignment.
func (p *process) start() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours := os.NewFile(uintptr(pair[0]), "program")
	theirs := os.NewFile(uintptr(pair[1]), "campaign")
	life, died := context.WithCancel(context.Background())
	calls := &Calls{process: p, life: life, begun: make(chan struct{}), open: map[int64]check.Op{}}
	server := rpc.NewServer()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), programVariable+"=1")
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{theirs}
	if err := errors.Join(server.Register(calls), cmd.Start(), theirs.Close()); err != nil {
		died()
		return errors.Join(err, ours.Close())
	}
	gone := make(chan struct{})
	p.cmd = cmd
	p.gone = gone
	p.doomed.Store(false)
	var serving sync.WaitGroup
	serving.Go(func() { server.ServeConn(ours) })
	go func() {
		defer close(gone)
		err := cmd.Wait()
		died()
		serving.Wait()
		calls.abandon()
		if !p.doomed.Load() {
			death := fmt.Errorf("program %d at %s died of its own accord", p.index, p.site)
			p.traffic.update(func() { p.traffic.failure = errors.Join(death, err) })
		}
	}()
	select {
	case <-calls.begun:
		return nil
	case <-gone:
		return fmt.Errorf("program %d did not start", p.index)
	}
}

func (p *process) end(signal syscall.Signal) error {
	p.doomed.Store(true)
	if err := p.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("program %d at %s: %w", p.index, p.site, err)
	}
	<-p.gone
	return nil
}

// Calls are what a program asks of the campaign, from its start to its death. They are exported for net/rpc.
type Calls struct {
	*process
	life  context.Context
	begun chan struct{}

	// The traffic's lock guards these.
	open    map[int64]check.Op
	working bool // it counts in the traffic's busy
}

// An Assignment is all that a program is told.
type Assignment struct {
	Setup
	Job    int
	Target string
	// After is the number after which a producer with keys starts.
	After int64
}

// Begin is a program's first call.
func (c *Calls) Begin(_ struct{}, a *Assignment) error {
	defer close(c.begun)
	*a = Assignment{Setup: c.traffic.setup, Job: c.index, Target: string(c.at.Dir)}
	if c.network {
		a.Target = "barge://" + c.at.address
	}
	if c.at.group != nil {
		a.Target = c.at.group.target(c.index, c.network)
	}
	if c.mortal != nil {
		c.traffic.update(func() { a.After = max(0, c.mortal.confirmed-rand.Int64N(maxRewind+1)) })
	}
	return nil
}

// AwaitTurn ends a producer's turn, and returns when its next has come.
func (c *Calls) AwaitTurn(struct{}, *struct{}) error { //nolint:unparam // net/rpc needs the error
	c.rest()
	c.traffic.await(c.life, func() bool {
		c.working = c.due()
		if c.working {
			c.traffic.busy++
		}
		return c.working
	})
	return nil
}

func (c *Calls) rest() {
	c.traffic.update(func() {
		if c.working {
			c.traffic.busy--
		}
		c.working = false
	})
}

// Number gives that of a queue's next message.
func (c *Calls) Number(queue string, n *int64) error { //nolint:unparam // net/rpc needs the error
	f := c.traffic.shared
	for _, routed := range c.traffic.routed {
		if routed.Name == queue {
			f = routed
		}
	}
	*n = c.traffic.number(f)
	return nil
}

// Invoke records an operation before it is begun.
func (c *Calls) Invoke(op check.Op, invoked *check.Op) error {
	*invoked = c.traffic.invoke(op)
	c.traffic.mu.Lock()
	defer c.traffic.mu.Unlock()
	c.open[invoked.ID] = *invoked
	return nil
}

// Conclude records its outcome.
func (c *Calls) Conclude(op check.Op, _ *struct{}) error {
	c.traffic.conclude(op)
	c.traffic.mu.Lock()
	defer c.traffic.mu.Unlock()
	delete(c.open, op.ID)
	return nil
}

// abandon is for a program that has died. Nobody knows what became of the operations that it had begun.
func (c *Calls) abandon() {
	for _, id := range slices.Sorted(maps.Keys(c.open)) {
		op := c.open[id]
		op.Outcome = check.Unknown
		c.traffic.conclude(op)
	}
	c.rest()
}
