package memfs_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/qmgr/store/memfs"
)

func write(t *testing.T, disk *memfs.FS, text string, sync bool) {
	f, err := disk.Open("f")
	require.NoError(t, err)
	_, err = f.WriteAt([]byte(text), 0)
	require.NoError(t, err)
	if sync {
		require.NoError(t, f.Sync())
	}
}

func read(t *testing.T, disk *memfs.FS) string {
	f, err := disk.Open("f")
	require.NoError(t, err)
	text := make([]byte, 3)
	_, err = f.ReadAt(text, 0)
	require.NoError(t, err)
	return string(text)
}

func TestDiskAndWhatAFaultLeavesOfItChangeApart(t *testing.T) {
	powerCut := func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(rand.New(rand.NewPCG(1, 1))) }
	faults := map[string]func(*memfs.FS) *memfs.FS{"kill": (*memfs.FS).AfterKill, "power cut": powerCut}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			disk := memfs.New(1 << 10)
			_, err := disk.Create("f", 3)
			require.NoError(t, err)
			require.NoError(t, disk.SyncDir())
			write(t, disk, "old", true)
			untouched := fault(disk)
			written := fault(disk)
			damaged := fault(disk)

			write(t, disk, "new", true)
			write(t, written, "own", false)
			written.ForgetDirty("f")
			damaged.Damage("f", func(data []byte) []byte { return append(data[:0], "bad"...) })

			require.Equal(t, "new", read(t, powerCut(disk)))
			require.Equal(t, "own", read(t, written))
			require.Equal(t, "old", read(t, powerCut(written)))
			require.Equal(t, "bad", read(t, damaged))
			require.Equal(t, "old", read(t, untouched))
			require.Equal(t, "old", read(t, powerCut(untouched)))
		})
	}
}
