//go:build system

package system

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var halvedDelay = mutant{"a delay is halved", "qmgr/engine/put.go", ".Add(f.Delay)", ".Add(f.Delay / 2)"}

func TestTorture(t *testing.T) {
	t.Parallel()
	need(t, "mkfs.ext4")
	torture := filepath.Join(t.TempDir(), "torture")
	output(t, exec.Command("go", "build", "-trimpath", "-o", torture, checkout+"/test/torture"))
	campaign := func(t *testing.T, programs, flags string) (cmd *exec.Cmd, out string) {
		out = filepath.Join(t.TempDir(), "out")
		common := []string{"-bin", programs, "-out", out, "-scale", "0"}
		return exec.Command(torture, append(common, strings.Fields(flags)...)...), out
	}

	t.Run("every kind of fault", func(t *testing.T) {
		cmd, out := campaign(t, bin, "-kills 24 -power-cuts 4 -recovery-kills 1 -freezes 4 -hangs 3 "+
			"-link-cuts 3 -link-stalls 1 -full-disks 2 -failed-syncs 2 -queue-removals 2 -client-kills 12")
		report := output(t, cmd)
		t.Log(report)
		require.Regexp(t, `faults +58 `, report)
		require.Contains(t, report, "6 consumer, 6 producer")
		for _, exercised := range []string{
			`faults +58 +`, `of several parts +`, `linearized +`, `keys put again +`, `messages passed .* with `,
			`with a delay +`, `through the kernel +`,
		} {
			require.Regexp(t, exercised+"[1-9]", report)
		}
		require.True(t, strings.HasSuffix(report, output(t, exec.Command(torture, "-check", out))), "the saved history is judged differently")
		require.NoError(t, nothingLeft(out))
	})

	t.Run("every kind of fault in a group", func(t *testing.T) {
		need(t, "ip")
		cmd, out := campaign(t, bin, "-replicas -leader-kills 4 -handovers 2 -leader-power-cuts 2 -blackouts 1 "+
			"-partitions 1 -one-way-partitions 2 -frozen-leaders 1 -stalled-disks 1 -full-replicas 2 "+
			"-damaged-replicas 2 -replacements 1 -replica-kills 10 -follower-power-cuts 1 -replica-client-kills 2 "+
			"-kills 12 -power-cuts 2")
		report := output(t, cmd)
		t.Log(report)
		require.Regexp(t, `faults +46 `, report)
		require.Regexp(t, `[1-9]\d failovers`, report)
		require.NoError(t, nothingLeft(out))
	})

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run("nothing is left after "+signal.String(), func(t *testing.T) {
			cmd, out := campaign(t, bin, "-kills 5000")
			require.NoError(t, cmd.Start())
			t.Cleanup(func() { _ = cmd.Process.Kill() })
			eventually(t, func() error {
				if history, _ := os.ReadFile(out + "/history.jsonl"); !bytes.Contains(history, []byte(`"fault"`)) {
					return errors.New("no fault has struck")
				}
				return nil
			})
			require.ErrorContains(t, nothingLeft(out), "/proc/")
			require.ErrorContains(t, nothingLeft(out), "/sys/block/loop")
			require.NoError(t, cmd.Process.Signal(signal))
			require.Error(t, cmd.Wait())
			eventually(t, func() error { return nothingLeft(out) })
		})
	}

	for _, c := range []struct{ mutant, faults, finding string }{
		// So much vanishes that the managers may notice before the checker can.
		{"no sync", "-power-cuts 12", `\n  (lost|doubled): |is held for an operator|have been left as they are`},
		{"put confirmed early", "-power-cuts 30", `\n  lost: `},
		{"no duplicate detection on a channel", "-kills 24 -link-cuts 12", `\n  doubled: `},
		{"no key is found", "-client-kills 12", `(?s)\n  doubled: .*\n  forgotten: `},
		{halvedDelay.name, "-kills 12", `\n  early: `},
	} {
		t.Run(c.mutant, func(t *testing.T) {
			all := slices.Concat(mutants, workflowMutants, []mutant{halvedDelay})
			m := all[slices.IndexFunc(all, func(m mutant) bool { return m.name == c.mutant })]
			cmd, _ := campaign(t, m.programs(t), c.faults)
			report, err := cmd.CombinedOutput()
			t.Logf("%s", report)
			require.Error(t, err, "it went unnoticed")
			require.Regexp(t, c.finding, string(report))
		})
	}
}

// programs returns a directory like bin, whose qmgr has the fault.
func (m mutant) programs(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"barge", "barge-supervisor", "barge-listener", "barge-chanmgr"} {
		require.NoError(t, os.Link(filepath.Join(bin, name), filepath.Join(dir, name)))
	}
	output(t, exec.Command("go", "build", "-trimpath", m.overlay(t), "-o", dir+"/", checkout+"/cmd/barge-qmgr"))
	return dir
}

// nothingLeft looks for the processes, mounts and loop devices of the campaign in out.
// Its kernel queues are in a namespace that ends with its last process.
func nothingLeft(out string) (err error) {
	for _, pattern := range []string{"/proc/*/cmdline", "/proc/self/mounts", "/sys/block/loop*/loop/backing_file"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(out)) {
				err = errors.Join(err, fmt.Errorf("%s has %q", path, text))
			}
		}
	}
	return err
}
