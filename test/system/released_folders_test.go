//go:build system

package system

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

func TestReleasedManagersCarryAWatchedFolder(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, w way) {
		out := t.TempDir()
		file := filepath.Join(out, "day", "n.csv")
		changed := time.Unix(1_500_000_000, 5)
		require.NoError(t, os.Mkdir(filepath.Dir(file), 0o755))
		for range 2 {
			require.NoError(t, os.Rename(noiseFile(t, "n.csv"), file))
			require.NoError(t, os.Chmod(file, 0o750))
			require.NoError(t, os.Chtimes(file, changed, changed))
			w.first.barge("put", w.address, "--watch", out, "--once", "--settle", "1s")
		}
		w.last.awaitDepth("IN", 2)

		in := t.TempDir()
		o := harness.Run(t, current().command(w.last, "get", "IN", "--save-to", in, "--by-origin"))
		require.Zero(t, o.Status, o.Stderr)
		requireNoiseFile(t, filepath.Join(in, "M0", "day"), "n.csv")
		info, err := os.Stat(filepath.Join(in, "M0", "day", "n.csv"))
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o750), info.Mode())
		require.WithinDuration(t, changed, info.ModTime(), 0)

		// The released command sees an ordinary attachment.
		o = harness.Run(t, released(t).command(w.last, "get", "IN", "--save-to", in))
		require.Zero(t, o.Status, o.Stderr)
		requireNoiseFile(t, in, "n.csv")
	})
}

func TestReleasedManagerIsGivenNoFileToSendWithoutAKey(t *testing.T) {
	t.Parallel()
	m := released(t).start(t, queueIn)
	out := filepath.Dir(noiseFile(t, "n.csv"))
	o := harness.Run(t, current().command(m, "put", "IN", "--watch", out, "--settle", "0"))
	o.RequireFailure(t, 1, "runs the first release of Barge")
	requireNoiseFile(t, out, "n.csv")
}
