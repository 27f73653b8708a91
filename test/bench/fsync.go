package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

const (
	syncDelay = 20 * time.Millisecond
	syncCalls = "fsync,fdatasync,syncfs,msync"
)

// proveSync slows each of the server's syncs by syncDelay. A confirm that comes
// sooner did not wait for one. That fails Barge, and marks a peer as not durable.
func proveSync(s *server, row stat.Row) error {
	const batch = 50
	l, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	fastest := patience
	put := func(inFlight int) func() error {
		return func() error {
			sent, err := l.produce(burst{producers: 1, inFlight: inFlight, limit: int(l.sent.Load()) + batch, span: patience})
			fastest = min(fastest, sent.latencies.Quantile(0))
			return err
		}
	}
	acknowledge := func() error {
		_, err := l.drain()
		return err
	}
	for _, phase := range []struct {
		metric string
		work   func() error
	}{
		{"syncs/50-serial-puts", put(1)},
		{"syncs/50-pipelined", put(window)},
		{"syncs/100-acks", acknowledge},
	} {
		syncs, err := withSlowSyncs(s.site, phase.work)
		if err != nil {
			return err
		}
		row.Add(phase.metric, float64(syncs))
	}
	row.Add("fastest-confirm-ms", fastest.Seconds()*1e3)
	if fastest >= syncDelay {
		row.Add(stat.Durable, 1)
		return nil
	}
	row.Add(stat.Durable, 0)
	if is[*barge](s.Driver) {
		return fmt.Errorf("a confirm took %s, less than the %s added to each sync, so it waited for none", fastest, syncDelay)
	}
	return nil
}

// withSlowSyncs does work while strace delays the site's syncs, and counts them.
func withSlowSyncs(site *Site, work func() error) (syncs int, err error) {
	tracePath := site.Path("trace")
	strace := exec.Command("strace", "-qq", "-f", "-o", tracePath,
		"-e", "trace="+syncCalls,
		"-e", fmt.Sprintf("inject=%s:delay_exit=%d", syncCalls, syncDelay.Microseconds()),
		"-p", strings.Join(site.Pids(), ","))
	strace.Stderr = os.Stderr
	if err := strace.Start(); err != nil {
		return 0, err
	}
	// Unless it attaches, a peer that syncs would be taken for one that does not.
	if err = until(context.Background(), func() error { return checkTraced(site.Pids()) }); err == nil {
		err = work()
		time.Sleep(200 * time.Millisecond) // for syncs that trail the work
	}
	_ = strace.Process.Signal(os.Interrupt)
	_ = strace.Wait() // it reports the interrupt as a failure
	if err != nil {
		return 0, err
	}
	trace, err := os.ReadFile(tracePath)
	return strings.Count(string(trace), "DELAYED"), err
}
