package protocol_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

var faults = []struct {
	name   string
	strike func(*world)
}{
	{"cut", (*world).cut},
	{"sender killed", func(w *world) { w.restart(w.from, w.from.Kill) }},
	{"receiver killed", func(w *world) { w.restart(w.to, w.to.Kill) }},
	{"sender loses power", func(w *world) { w.restart(w.from, w.from.PowerCut) }},
	{"receiver loses power", func(w *world) { w.restart(w.to, w.to.PowerCut) }},
	{"both lose power", func(w *world) { w.restart(w.from, w.from.PowerCut); w.restart(w.to, w.to.PowerCut) }},
}

// transfer moves a dozen messages to a small queue, so that batches overlap and
// some are taken in part. It calls before ahead of each step, checks the result,
// and returns the number of steps.
func transfer(t *testing.T, seed uint64, before func(w *world, step int)) (steps int) {
	const total = 12
	w := newWorld(t, seed)
	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 4 })
	var sent, got, gotVolatile []string
	puts := 0
	produce := func() {
		put := et.Put("Q@B", fmt.Sprintf("%02d", puts))
		if puts++; puts%4 == 0 {
			put.Persistence = wire.NonPersistent
		} else {
			sent = append(sent, string(put.Message.Body))
		}
		require.NoError(t, w.from.Client(et.Admin).Ask(put))
	}
	consume := func(limit int) {
		for _, m := range w.to.Client(et.Admin).Take("Q", limit) {
			if m.Persistent {
				got = append(got, string(m.Body))
			} else {
				gotVolatile = append(gotVolatile, string(m.Body))
			}
		}
	}

	for c := w.connect(); ; steps++ {
		require.Less(t, steps, 5000, "it never ends")
		before(w, steps)
		if c.sender.err != nil || c.receiver.err != nil {
			// Only a fault, or a stale connection's fence, may end a link.
			for _, err := range []error{c.sender.err, c.receiver.err} {
				require.Contains(t, []wire.Reason{0, wire.Failed, wire.Replaced}, wire.ReasonOf(err), err)
			}
			c = w.connect()
		}
		var extra []func()
		if puts < total {
			extra = append(extra, func() {
				for range min(1+w.random.IntN(3), total-puts) {
					produce()
				}
			})
		}
		if w.to.Depth("Q") == 4 {
			extra = append(extra, func() { consume(2) })
		}
		if !w.step(extra...) {
			break
		}
	}
	consume(0)
	require.Equal(t, sent, got)
	require.IsIncreasing(t, gotVolatile)
	require.Zero(t, w.sender().Backlog)
	require.Zero(t, w.sender().LostByPartner)
	return steps
}

func TestFaultBetweenEveryTwoSteps(t *testing.T) {
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(3) {
				steps := transfer(t, seed, func(*world, int) {})
				require.Greater(t, steps, 30)
				for at := range steps + 1 {
					transfer(t, seed, func(w *world, step int) {
						if step == at {
							fault.strike(w)
						}
					})
				}
			}
		})
	}
}

func TestFaultsDuringRecoveryFromFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			transfer(t, seed, func(w *world, step int) {
				if step < 200 && w.random.IntN(20) == 0 {
					faults[w.random.IntN(len(faults))].strike(w)
				}
			})
		})
	}
}
