package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestSenderSaysNothingAfterItsFinish(t *testing.T) {
	t.Parallel()
	m := everyObject(t)
	c := m.Client(et.Admin)
	for priority := range uint8(2) { // each has a siding of its own
		put := et.Put("R", "body")
		put.Message.Priority = priority
		require.NoError(t, c.Ask(c.Attach(put, make([]byte, 20*wire.ChunkSize))))
	}
	out := attachSender(t, m)
	var taken uint64
	for begun := map[uint64]bool{}; len(begun) < 2; {
		if part, isPart := out.Next().(*wire.Part); isPart {
			begun[part.Cargo], taken = true, taken+wire.Cost(part.Data)
			require.NoError(t, out.Do(&wire.Confirm{Taken: taken}))
		}
	}
	m.Quiesce()
	require.NoError(t, out.Do(&wire.Confirm{Taken: taken, Crowded: true}))
	var last wire.Frame
	for out.Pending() > 0 {
		last = out.Next()
	}
	require.IsType(t, &wire.Finish{}, last)
}
