package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/test/bench/internal/stat"
	testsite "github.com/bargemq/barge/test/site"
)

// slowSync is what is added to each sync, to stand for a cheap disk.
const slowSync = 5 * time.Millisecond

// slowLauncher delays syncs through seccomp, which leaves all other calls at
// full speed, as strace does not.
var slowLauncher = sync.OnceValue(func() func(*exec.Cmd) error {
	return testsite.OnSync(func() unix.Errno {
		// time.Sleep is only good to a millisecond.
		left := unix.NsecToTimespec(slowSync.Nanoseconds())
		for {
			if err := unix.Nanosleep(&left, &left); !errors.Is(err, unix.EINTR) {
				return 0
			}
		}
	})
})

// onSlowDisk reports the share of what group commit allows: one sync for all
// the puts in flight.
func (c concurrent) onSlowDisk(f *fleet, driver string, row stat.Row) error {
	servers, err := f.replace(products[driver], func(s *Site) { s.Launch = slowLauncher() })
	if err != nil {
		return err
	}
	s := servers[0]
	syncTime, err := timeSyncAs(s.site)
	if err != nil {
		return err
	}
	sent, rate, err := c.measure(s)
	if err != nil {
		return err
	}
	if fastest := sent.latencies.Quantile(0); fastest < slowSync {
		return fmt.Errorf("a confirm took %s, less than the %s added to each sync, so it waited for none", fastest, slowSync)
	}
	allowed := float64(c.producers*c.inFlight) / syncTime.Seconds()
	row.Part("put").AddOps(sent.latencies, sent.took)
	row.Add(stat.Rate, rate)
	row.Add("sync-ms", syncTime.Seconds()*1e3)
	row.Add("allowed/s", allowed)
	row.Add("share-%", 100*rate/allowed)
	return nil
}

// timeSyncAs is timeSync in a process that is launched as the site's server was.
func timeSyncAs(site *Site) (time.Duration, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	var output strings.Builder
	probe := exec.Command(self, "-time-sync", site.Path("probe"))
	probe.Stdout, probe.Stderr = &output, os.Stderr
	if err := site.Launch(probe); err != nil {
		return 0, err
	}
	if err := probe.Wait(); err != nil {
		return 0, fmt.Errorf("timing a sync: %w", err)
	}
	return time.ParseDuration(strings.TrimSpace(output.String()))
}
