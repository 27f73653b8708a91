package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

type campaign struct {
	options
	random  *rand.Rand
	ring    []*machine
	singles []*machine // those of the ring that are not replicated
	group   *group     // nil without -replicas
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
	c.singles = slices.DeleteFunc(slices.Clone(c.ring), func(m *machine) bool { return m.group != nil })
	c.group = c.ring[slices.Index(siteNames, replicatedSite)].group
	machines := c.singles
	if c.group != nil {
		machines = slices.Concat(c.singles, c.group.members)
		if err := c.group.form(ctx); err != nil {
			return err
		}
	}
	if err := c.traffic.start(ctx, c.ring); err != nil {
		return err
	}
	if err := errors.Join(c.run(ctx), c.traffic.stop()); err != nil {
		return err
	}
	for _, m := range machines {
		err = errors.Join(err, m.Stop())
	}
	return err
}

const (
	// progressEvery is how often a long campaign says how far it has got.
	progressEvery = 30 * time.Second
	// compareEvery is how many volleys pass between comparisons of a group's stores.
	compareEvery = 5
)

func (c *campaign) run(ctx context.Context) error {
	volleys, told := c.plan(), time.Now()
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
		if c.group != nil && i%compareEvery == 0 {
			if err := errors.Join(c.awaitFlow(ctx, c.traffic.probe()), c.group.compareStores(ctx)); err != nil {
				return err
			}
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
	if c.group == nil {
		return nil
	}
	fmt.Printf("%d failovers\n", c.group.failovers())
	return c.group.compareStores(ctx)
}

// fire lets the producers run until every fault has landed, and returns when every process is back.
func (c *campaign) fire(ctx context.Context, v volley) error {
	if err := c.awaitFlow(ctx, c.traffic.resume(1+c.random.Int64N(30))); err != nil {
		return err
	}
	var striking errgroup.Group
	var aloft sync.WaitGroup
	for i, at := range c.random.Perm(len(c.singles))[:len(v.atSingles)] {
		f := v.atSingles[i]
		f.at = c.singles[at]
		aloft.Add(1)
		f.landed = sync.OnceFunc(func() {
			f.at.syncs.release()
			aloft.Done()
		})
		striking.Go(func() error { return f.run(ctx) })
	}
	if v.atGroup != nil {
		aloft.Add(1)
		striking.Go(func() error { return v.atGroup.runAt(ctx, c.group, aloft.Done) })
	}
	aloft.Wait()
	c.traffic.pause()
	return striking.Wait()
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
