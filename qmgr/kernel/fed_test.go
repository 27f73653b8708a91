package kernel

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/qmgr/engine"
)

// A bench is a real queue, and a model of which message is where in it.
type bench struct {
	t      *testing.T
	id     sysv.Queue
	fed    fedList
	sent   uint64
	inside []engine.Feeding // a Seq of 0 is a program's own
}

func newBench(t *testing.T) *bench {
	id, err := sysv.Create(sysv.Private, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, id.Remove()) })
	return &bench{t: t, id: id}
}

func (b *bench) send(mtype int64, body string, fed bool) {
	f := engine.Feeding{Message: sysv.NewMessage(mtype, []byte(body))}
	require.NoError(b.t, b.id.TrySend(f.Message))
	if fed {
		b.sent++
		f.Seq = b.sent // and so the same as its number
		b.fed.add(f)
	}
	b.inside = append(b.inside, f)
}

func (b *bench) read(selector sysv.Selector) {
	m, err := b.id.TryReceive(make(sysv.Message, 64), selector)
	if errors.Is(err, sysv.ErrNoMessage) {
		return
	}
	require.NoError(b.t, err)
	at := slices.IndexFunc(b.inside, func(f engine.Feeding) bool { return slices.Equal(f.Message, m) })
	b.inside = slices.Delete(b.inside, at, at+1)
}

// forget fails if any of the messages is still in the kernel.
func (b *bench) forget(numbers []uint64) {
	if len(numbers) == 0 {
		return
	}
	require.ElementsMatch(b.t, numbers, b.fed.take(numbers))
	for _, f := range b.inside {
		require.NotContains(b.t, numbers, f.Seq)
	}
}

func (b *bench) look() sighting {
	seen, left, err := b.fed.surplus(b.id)
	require.NoError(b.t, err)
	b.forget(left)
	return seen
}

func TestDepthAloneFollowsAQueueOfOneType(t *testing.T) {
	b := newBench(t)
	for n := range 3000 {
		b.send(1, strconv.Itoa(n), true)
	}
	require.False(t, new(tracker).needsCensus(b.look()), "nothing has been read")
	for range 1000 {
		b.read(sysv.Selector{})
	}
	seen := b.look()
	require.Equal(t, 2000, b.fed.count())
	require.True(t, b.fed.addsUp(seen.Info))

	c := newCensus(seen)
	done, err := c.advance(b.id, seen.Messages, 0)
	require.NoError(t, err)
	require.False(t, done)
	require.Len(t, c.present, 1, "a slice with no time makes one copy")
}

// Programs write twins of the fed messages, and read by every kind of selector, between a census's copies.
func TestOnlyMessagesThatHaveLeftAreForgotten(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			random, b := rand.New(rand.NewPCG(seed, 0)), newBench(t)
			types, programsWrite := 1+random.Int64N(4), seed%2 == 0
			c := newCensus(b.look())
			step := func() (done bool) {
				done, err := c.advance(b.id, b.look().Messages, 0)
				require.NoError(t, err)
				if done {
					b.forget(b.fed.missing(c))
					c = newCensus(b.look())
				}
				return done
			}
			for range 500 {
				mtype := 1 + random.Int64N(types)
				switch random.IntN(8) {
				case 0, 1:
					b.send(mtype, strconv.Itoa(random.IntN(3)), !programsWrite || random.IntN(3) > 0)
				case 2:
					b.read(sysv.Selector{Type: random.Int64N(2*types+1) - types})
				case 3:
					b.read(sysv.Selector{Type: mtype, Except: true})
				default:
					step()
				}
			}
			for finished := 0; finished < 2; {
				if step() {
					finished++
				}
			}
			if programsWrite {
				require.LessOrEqual(t, b.fed.count(), len(b.inside))
			} else {
				require.Equal(t, len(b.inside), b.fed.count())
			}
		})
	}
}
