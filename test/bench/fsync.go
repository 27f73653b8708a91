package main

import (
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
// sooner did not wait for one, and fails the run.
func proveSync(s *server, table *stat.Table, row string) error {
	const batch = 100
	l, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	putSerially := func() error {
		sent, err := l.produce(burst{producers: 1, inFlight: 1, limit: batch, span: patience})
		if err != nil {
			return err
		}
		fastest := sent.latencies.Quantile(0)
		table.Add(row, "fastest-confirm-ms", fastest.Seconds()*1e3)
		if fastest < syncDelay {
			return fmt.Errorf("a confirm took %s, less than the %s added to each sync: it waited for none, or strace could not attach", fastest, syncDelay)
		}
		return nil
	}
	putPipelined := func() error {
		_, err := l.produce(burst{producers: 1, inFlight: window, limit: 2 * batch, span: patience})
		return err
	}
	acknowledge := func() error {
		_, err := l.drain()
		return err
	}
	for _, phase := range []struct {
		metric string
		work   func() error
	}{
		{"syncs/100-serial-puts", putSerially},
		{"syncs/100-pipelined", putPipelined},
		{"syncs/200-acks", acknowledge},
	} {
		syncs, err := withSlowSyncs(s.site, phase.work)
		if err != nil {
			return err
		}
		table.Add(row, phase.metric, float64(syncs))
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
	time.Sleep(300 * time.Millisecond) // for it to attach
	err = work()
	time.Sleep(500 * time.Millisecond) // for syncs that trail the work
	_ = strace.Process.Signal(os.Interrupt)
	_ = strace.Wait() // it reports the interrupt as a failure
	if err != nil {
		return 0, err
	}
	trace, err := os.ReadFile(tracePath)
	return strings.Count(string(trace), "DELAYED"), err
}
