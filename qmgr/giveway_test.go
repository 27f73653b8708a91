package qmgr

import (
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGivingWayHasOthersRead(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	g, err := newWayGiver()
	require.NoError(t, err)
	from, to, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = to.Close() }()
	var read atomic.Int64
	go func() {
		defer func() { _ = from.Close() }()
		for n, _ := from.Read(make([]byte, 1)); n > 0; n, _ = from.Read(make([]byte, 1)) {
			read.Add(1)
		}
	}()
	const rounds = 200
	late := 0
	for sent := range int64(rounds) {
		_, err := to.Write([]byte{0})
		require.NoError(t, err)
		// The first has the reader made ready, and it may run only at a later one.
		for range 3 {
			g.giveWay()
		}
		if read.Load() == sent {
			late++
			require.Eventually(t, func() bool { return read.Load() > sent }, time.Minute, time.Millisecond)
		}
	}
	// A busy kernel may stop the reader's thread in its read. Without giving way, nearly every round is late.
	require.Less(t, late, rounds/10)
}
