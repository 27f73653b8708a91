package datadir

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/home"
)

func TestLockOutwaitsAnOrphanAndNoOneElse(t *testing.T) {
	dir := home.Dir(t.TempDir())
	require.NoError(t, os.Mkdir(dir.Data(), 0o700))
	// A lock on an open file shuts out even its own process, as another's would.
	other, err := os.Create(dir.DataLock())
	require.NoError(t, err)
	require.NoError(t, unix.FcntlFlock(other.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))

	synctest.Test(t, func(t *testing.T) {
		_, err := Lock(dir, zerolog.Nop())
		require.True(t, home.IsLocked(err), err)

		time.AfterFunc(orphanTime/2, func() { _ = other.Close() })
		data, err := Lock(dir, zerolog.Nop())
		require.NoError(t, err)
		data.Close()
	})
}
