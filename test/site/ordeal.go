package site

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
)

// The names in the example configurations.
const (
	ordealQueue   = "ORDERS"
	ordealChannel = "BRANCH.HQ"
	ordealBody    = 256
)

// An Ordeal sends numbered persistent messages between the two example sites while
// every process at both is killed, in random order and at random moments.
type Ordeal struct {
	Branch, HQ *Site
	Messages   int // to have confirmed
	Rounds     int // how often each process is killed
	Seed       uint64
	// Killed, if set, is told of each kill.
	Killed func(at *Site, p admin.Process, confirmed int)

	confirmed atomic.Int64
	allowed   atomic.Int64 // keeps the messages from running out before the kills do
}

// Run returns the count of what was then found at head office.
func (o *Ordeal) Run(ctx context.Context) (Tally, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Before any kill, since only a connection that has been made waits for its manager.
	conn, err := client.Dial(ctx, string(o.Branch.Dir))
	if err != nil {
		return Tally{}, err
	}
	defer func() { _ = conn.Close() }()
	produced := make(chan struct{})
	go func() {
		defer close(produced)
		if err := o.produce(ctx, conn.Pipeline(ordealQueue)); err != nil {
			cancel(err)
		}
	}()
	kills, err := o.killAll(ctx)
	if err != nil {
		cancel(err)
	}
	if <-produced; ctx.Err() != nil {
		return Tally{}, context.Cause(ctx)
	}
	if err := o.awaitDelivered(ctx); err != nil {
		return Tally{}, err
	}
	arrived, err := o.drain(ctx)
	tally := Count(int(o.confirmed.Load()), arrived)
	tally.Kills = kills
	return tally, err
}

type victim struct {
	site  *Site
	index int // in its list of processes
}

func (o *Ordeal) killAll(ctx context.Context) (kills int, err error) {
	var victims []victim
	for _, s := range []*Site{o.Branch, o.HQ} {
		processes, err := s.AwaitRunning(ctx)
		if err != nil {
			return 0, err
		}
		for i := range len(processes) * o.Rounds {
			victims = append(victims, victim{s, i % len(processes)})
		}
	}
	random := rand.New(rand.NewPCG(o.Seed, 0))
	random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	for i, v := range victims {
		// Mostly the channel is in full flow. Sometimes it is still recovering.
		if random.IntN(4) > 0 {
			if err := o.awaitDelivered(ctx); err != nil {
				return i, err
			}
		}
		from, to := int64(i*o.Messages/len(victims)), int64((i+1)*o.Messages/len(victims))
		if err := o.kill(ctx, v, from+random.Int64N(to-from), to); err != nil {
			return i, err
		}
	}
	return len(victims), nil
}

// kill lets the producer run on to a count, and strikes when it passes another.
func (o *Ordeal) kill(ctx context.Context, v victim, at, allowed int64) error {
	processes, err := v.site.AwaitRunning(ctx)
	if err != nil {
		return err
	}
	o.allowed.Store(allowed)
	if err := AwaitCount(ctx, &o.confirmed, at); err != nil {
		return err
	}
	p := processes[v.index]
	if err := v.site.Kill(ctx, p); err != nil {
		return err
	}
	if o.Killed != nil {
		o.Killed(v.site, p, int(o.confirmed.Load()))
	}
	if p.Role == admin.RoleSupervisor {
		return v.site.Start(ctx)
	}
	return nil
}

// AwaitCount waits for count to reach want. It looks often, since a burst of messages is over in milliseconds.
func AwaitCount(ctx context.Context, count *atomic.Int64, want int64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*Patience, errors.New("the messages have stopped"))
	defer cancel()
	for count.Load() < want && ctx.Err() == nil {
		time.Sleep(200 * time.Microsecond)
	}
	return context.Cause(ctx)
}

func (o *Ordeal) awaitDelivered(ctx context.Context) error {
	return Until(ctx, func() error {
		channel, err := o.Branch.Channel(ctx, ordealChannel)
		if err == nil && (channel.Backlog > 0 || channel.State != admin.Running) {
			err = fmt.Errorf("the channel is %s with %d to send: %s", channel.State, channel.Backlog, channel.LastError)
		}
		return err
	})
}

// produce uses one pipeline throughout, and takes any error for a failure.
func (o *Ordeal) produce(ctx context.Context, pipeline *client.Pipeline) (err error) {
	body := make([]byte, ordealBody)
	for err == nil && o.confirmed.Load() < int64(o.Messages) {
		switch pending, confirmed := int64(pipeline.Unconfirmed()), o.confirmed.Load(); {
		case pending < 256 && confirmed+pending < o.allowed.Load():
			binary.BigEndian.PutUint64(body, uint64(confirmed+pending))
			err = pipeline.Send(ctx, client.Message{Body: body})
		case pending > 0:
			if _, err = pipeline.Confirm(ctx); err == nil {
				o.confirmed.Add(1)
			}
		default:
			err = AwaitCount(ctx, &o.allowed, confirmed+1)
		}
	}
	return err
}

func (o *Ordeal) drain(ctx context.Context) (numbers []uint64, err error) {
	conn, err := client.Dial(ctx, string(o.HQ.Dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	r := conn.Receive(ordealQueue, client.ReceiveOptions{NoWait: true})
	for {
		m, err := r.Next(ctx)
		switch {
		case errors.Is(err, client.ErrNoMessage):
			return numbers, r.Close(ctx)
		case err != nil:
			return nil, err
		case len(m.Body) != ordealBody:
			return nil, fmt.Errorf("a message of %d bytes arrived", len(m.Body))
		}
		numbers = append(numbers, binary.BigEndian.Uint64(m.Body))
		if err := r.Ack(m); err != nil {
			return nil, err
		}
	}
}
