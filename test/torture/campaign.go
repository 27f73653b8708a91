package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// A volley is faults that strike different sites at about the same time.
type volley []*fault

// plan deals the faults into volleys, in an order that only the seed decides.
func plan(counts []*uint, random *rand.Rand) (volleys []volley) {
	var quick volley
	for i, k := range kinds {
		var faults volley
		for turn := range int(*counts[i]) {
			faults = append(faults, &fault{kind: k, turn: turn, random: rand.New(rand.NewPCG(random.Uint64(), 0))})
		}
		if k.slow {
			volleys = slices.AppendSeq(volleys, slices.Chunk(faults, len(siteNames)))
		} else {
			quick = append(quick, faults...)
		}
	}
	random.Shuffle(len(quick), func(i, j int) { quick[i], quick[j] = quick[j], quick[i] })
	for len(quick) > 0 {
		n := min(len(quick), 1+random.IntN(len(siteNames)+1), len(siteNames))
		volleys, quick = append(volleys, quick[:n]), quick[n:]
	}
	random.Shuffle(len(volleys), func(i, j int) { volleys[i], volleys[j] = volleys[j], volleys[i] })
	return volleys
}

type campaign struct {
	options
	random  *rand.Rand
	ring    []*machine
	traffic *traffic
}

func runCampaign(ctx context.Context, o options) (err error) {
	c := &campaign{options: o, random: rand.New(rand.NewPCG(o.seed, 0))}
	if c.traffic, err = newTraffic(o.out, o.Setup); err != nil {
		return err
	}
	if c.ring, err = newRing(o, c.traffic.queues()); err != nil {
		return err
	}
	for _, m := range c.ring {
		if err := m.Start(ctx); err != nil {
			return err
		}
		if err := errors.Join(m.roll(ctx), m.disk.sync()); err != nil {
			return err
		}
	}
	run, machines := c.run, c.ring
	if g := c.ring[slices.Index(siteNames, replicatedSite)].group; g != nil {
		run = func(ctx context.Context) error { return c.runFailovers(ctx, g) }
		machines = slices.Concat(c.ring, g.members[1:])
		if err := g.form(ctx); err != nil {
			return err
		}
	}
	if err := c.traffic.start(ctx, c.ring); err != nil {
		return err
	}
	if err := errors.Join(run(ctx), c.traffic.stop()); err != nil {
		return err
	}
	for _, m := range machines {
		err = errors.Join(err, m.Stop())
	}
	return err
}

// progressEvery is how often a long campaign says how far it has got.
const progressEvery = 30 * time.Second

func (c *campaign) run(ctx context.Context) error {
	volleys, told := plan(c.counts, c.random), time.Now()
	for i, v := range volleys {
		// Mostly every route is in full flow. Sometimes they are still recovering.
		if i == 0 || c.random.IntN(3) > 0 {
			if err := c.awaitFlow(ctx, c.traffic.probe()); err != nil {
				return err
			}
		}
		if err := c.fire(ctx, v); err != nil {
			return err
		}
		if time.Since(told) > progressEvery {
			told = time.Now()
			fmt.Printf("%d%% done after %s\n", 100*i/len(volleys), c.traffic.now().Round(time.Second))
		}
	}
	return c.finish(ctx)
}

func (c *campaign) finish(ctx context.Context) error {
	if err := c.drain(ctx); err != nil {
		return err
	}
	c.traffic.write(check.Event{Drained: true})
	fmt.Printf("drained after %s\n", c.traffic.now().Round(time.Second))
	return nil
}

// fire lets the producers run until every fault has landed, and returns when every process is back.
func (c *campaign) fire(ctx context.Context, v volley) error {
	if err := c.awaitFlow(ctx, c.traffic.resume(1+c.random.Int64N(30))); err != nil {
		return err
	}
	var group errgroup.Group
	var aloft atomic.Int64
	aloft.Store(int64(len(v)))
	for i, at := range c.random.Perm(len(c.ring))[:len(v)] {
		f := v[i]
		f.at, f.traffic = c.ring[at], c.traffic
		f.landed = sync.OnceFunc(func() {
			if f.at.syncs.release(); aloft.Add(-1) == 0 {
				c.traffic.pause()
			}
		})
		group.Go(func() error { return f.run(ctx) })
	}
	return group.Wait()
}

func (f *fault) run(ctx context.Context) error {
	f.record = check.Fault{Kind: f.name, Site: f.at.name, Start: f.traffic.now()}
	err := f.do(f, ctx)
	if f.landed(); err == nil {
		err = f.at.roll(ctx, f.doomed...)
	}
	if f.record.End == 0 {
		f.record.End = f.traffic.now()
	}
	if f.traffic.write(check.Event{Fault: &f.record}); err != nil {
		return fmt.Errorf("%s at %s, at %s: %w", f.name, f.at.name, f.record.Start, err)
	}
	return nil
}

// awaitFlow waits for messages to arrive. A channel that is held would wait for an operator, so that fails at once.
func (c *campaign) awaitFlow(ctx context.Context, arrived func() bool) error {
	for deadline := time.Now().Add(c.patience); ; {
		moment, cancel := context.WithTimeout(ctx, time.Second)
		done := c.traffic.await(moment, arrived)
		if cancel(); done {
			return nil
		}
		if c.traffic.hasFailed() {
			return fmt.Errorf("the traffic has failed, by %s", c.traffic.now())
		}
		channels, held := c.describeChannels(ctx)
		if held {
			return fmt.Errorf("a channel is held for an operator, at %s:\n%s", c.traffic.now(), channels)
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the messages have stopped, at %s:\n%s%s", c.traffic.now(), c.traffic, channels)
		}
	}
}

func (c *campaign) describeChannels(ctx context.Context) (text string, held bool) {
	for _, m := range c.ring {
		status, err := m.Channel(ctx, m.channel)
		if err != nil {
			status.LastError = err.Error()
		}
		text += fmt.Sprintf("  channel %s is %s with %d to send: %s\n", m.channel, status.State, status.Backlog, status.LastError)
		held = held || status.Reason == wire.ChannelHeld
	}
	return text, held
}

// drain waits until no manager holds a message, on any queue.
func (c *campaign) drain(ctx context.Context) error {
	if err := c.awaitFlow(ctx, c.traffic.probe()); err != nil {
		return err
	}
	if err := c.awaitFlow(ctx, c.traffic.idle); err != nil {
		return err
	}
	// Twice round, since a message may move on between two looks.
	for _, m := range slices.Repeat(c.ring, 2) {
		if err := site.Until(ctx, func() error {
			health, err := m.Health(ctx)
			if err == nil && health.Messages > 0 {
				err = fmt.Errorf("%s still holds %d messages, %d of them dead letters", m.name, health.Messages, health.DeadLetters)
			}
			return err
		}); err != nil {
			return err
		}
		if m.group != nil {
			continue // whose processes come and go with the lead
		}
		if err := m.roll(ctx); err != nil {
			return err
		}
	}
	return nil
}
