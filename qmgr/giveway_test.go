package qmgr

import (
	"os"
	"runtime"
	"sync/atomic"
	"testing"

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
	for sent := range int64(200) {
		_, err := to.Write([]byte{0})
		require.NoError(t, err)
		// The first has the reader made ready, and it may run only at a later one.
		for range 3 {
			g.giveWay()
		}
		require.Equal(t, sent+1, read.Load())
	}
}
