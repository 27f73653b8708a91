package driver

import (
	"crypto/rand"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

func open(t *testing.T) *Driver {
	t.Helper()
	d, err := Open(memfs.New(64<<20), engine.Env{Random: rand.Reader})
	require.NoError(t, err)
	t.Cleanup(d.LockForGood)
	return d
}

func TestLockerPostsWhatWasSentUnderIt(t *testing.T) {
	d := open(t)
	ours, theirs := net.Pipe()
	require.NoError(t, theirs.SetDeadline(time.Now().Add(time.Minute)))
	peer := d.NewPeer(ours, func() {})

	lock := d.Locker()
	lock.Lock()
	peer.Send(&wire.Welcome{Manager: "first"}, 0)
	peer.Send(&wire.Welcome{Manager: "second"}, 0)
	lock.Unlock()

	reader := wire.NewReader(theirs)
	for _, want := range []string{"first", "second"} {
		f, err := reader.Next()
		require.NoError(t, err)
		require.Equal(t, want, f.(*wire.Welcome).Manager)
	}
}

func TestWatchEndsWithTheWorkThatFalsifiesItsCondition(t *testing.T) {
	d := open(t)
	busy := true
	over := d.WhenNoLonger(func() bool { return busy })
	ended := func() bool {
		select {
		case <-over:
			return true
		default:
			return false
		}
	}
	require.False(t, ended())

	d.Lock()
	busy = false
	d.DispatchAndUnlock()
	require.True(t, ended())
}

func TestTakingTheLockAllocatesNothing(t *testing.T) {
	d := open(t)
	require.Zero(t, testing.AllocsPerRun(1000, func() {
		d.Lock()
		d.DispatchUnlockAndSync()
		d.Locker().Lock()
		d.Engine().WatchClock()
		d.Locker().Unlock()
	}))
}
