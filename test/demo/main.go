// Command demo sends messages between the two example sites while it kills their
// processes, and then while head office loses a machine. It counts what arrives. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

var (
	bin      = flag.String("bin", "bin", "the directory of Barge's programs")
	docs     = flag.String("docs", "docs", "the directory of the manual")
	messages = flag.Int("messages", 100_000, "how many messages to send")
	pause    = flag.Duration("pause", 300*time.Millisecond, "time to read each line")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	// A closed output must not prevent the cleaning up. Nor is SIGPIPE a stop: a killed manager's socket raises it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	branchFile, hqFile, err := site.Examples(*docs)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "barge-demo-")
	if err != nil {
		return err
	}
	var sites []*site.Site
	office := new(site.Group)
	defer func() {
		for _, s := range append(sites, office.Members...) {
			err = errors.Join(err, s.Stop())
		}
		if err = errors.Join(err, os.RemoveAll(scratch)); err == nil {
			fmt.Println("The managers have stopped, and their files and kernel queues are gone.")
		}
	}()
	for _, file := range []struct{ name, text string }{{"HQ", hqFile}, {"BRANCH", branchFile}} {
		s, err := site.New(*bin, filepath.Join(scratch, file.name), file.text)
		if err != nil {
			return err
		}
		sites = append(sites, s)
		if err := s.Start(ctx); err != nil {
			return err
		}
	}
	if err := show(ctx, sites[1], sites[0]); err != nil {
		return err
	}
	office = site.NewGroup(sites[0])
	return showLoss(ctx, sites[1], office)
}

func showLoss(ctx context.Context, branch *site.Site, office *site.Group) error {
	fmt.Println("\nGiving HQ two more machines, with `barge replica invite` and `barge replica join`.")
	if err := office.Grow(ctx, 3); err != nil {
		return err
	}
	fmt.Printf("Sending %d more, and losing the leader's machine for good halfway.\n", *messages)
	ordeal := &site.Ordeal{Branch: branch, Messages: *messages}
	t, pause, err := ordeal.LoseLeader(ctx, office)
	if err != nil {
		return err
	}
	fmt.Printf("\nMessages crossed again after %.1f s. A survivor's queue was read and counted:\n", pause.Seconds())
	return printTally(t)
}

func show(ctx context.Context, branch, hq *site.Site) error {
	fmt.Printf("Two managers are running, from %s.\n", filepath.Join(*docs, "examples"))
	fmt.Printf("Sending %d persistent messages from BRANCH to HQ, and killing every process twice.\n\n", *messages)
	const row = "%9v  %12v   %s\n"
	fmt.Printf(row, "confirmed", "yet to cross", "kill -9")
	ordeal := &site.Ordeal{Branch: branch, HQ: hq, Messages: *messages, Rounds: 2, Seed: rand.Uint64()}
	ordeal.Killed = func(at *site.Site, p admin.Process, confirmed int) {
		backlog := "(down)"
		if channel, err := branch.Channel(ctx, "BRANCH.HQ"); err == nil {
			backlog = fmt.Sprint(channel.Backlog)
		}
		name, victim := filepath.Base(string(at.Dir)), string(p.Role)
		if p.Name != name {
			victim += " " + p.Name
		}
		fmt.Printf(row, confirmed, backlog, name+"'s "+victim)
		time.Sleep(*pause)
	}
	t, err := ordeal.Run(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\nAfter %d kills, HQ's queue was read and counted:\n", t.Kills)
	return printTally(t)
}

func printTally(t site.Tally) error {
	fmt.Printf("  confirmed %d, arrived %d, lost %d, doubled %d, out of order %d\n", t.Confirmed, t.ConfirmedArrived, t.Lost, t.Doubled, t.OutOfOrder)
	if !t.Sound() {
		return fmt.Errorf("the count is wrong: %+v", t)
	}
	return nil
}
