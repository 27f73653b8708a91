package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A triggerRig is a manager whose queue Q triggers process P through INIT.
type triggerRig struct {
	*et.Manager
	t               *testing.T
	monitor, client *et.Conn
}

func newTriggerRig(t *testing.T, keys config.Triggering) *triggerRig {
	r := &triggerRig{Manager: et.New(t, "QM", 1, "INIT"), t: t}
	r.Change(func(c *config.Catalog) {
		c.Put(config.Process{Name: "P", Command: "/bin/serve", UserData: "u", Source: config.FromCommand})
	})
	keys.Trigger = true
	keys.InitiationQueue = "INIT"
	keys.Process = "P"
	r.Alter("Q", func(q *config.Queue) { q.Triggering = keys })
	r.connect()
	return r
}

func (r *triggerRig) connect() {
	r.client = currentClient(r.Manager)
	r.monitor = r.open("INIT")
}

func (r *triggerRig) open(queue string) *et.Conn {
	c := currentClient(r.Manager)
	mustOpen(r.t, c, wire.OpenQueue{Queue: queue, Access: wire.ToFetch})
	return c
}

// expect takes the trigger messages, of which there must be some number.
func (r *triggerRig) expect(n int, why string) []et.Message {
	r.t.Helper()
	r.Dispatch()
	got := r.monitor.Take("INIT", 0)
	require.Len(r.t, got, n, why)
	return got
}

func (r *triggerRig) problem() string { return statusOf(r.t, r.Manager, "Q").TriggerProblem }

func TestFirstTriggersOnceForABacklog(t *testing.T) {
	r := newTriggerRig(t, config.Triggering{TriggerData: "d"})
	r.expect(0, "the queue is empty")
	r.client.Put("Q", "1", "2")
	made := r.expect(1, "only the first calls for one")[0]
	body, err := trigger.Decode(made.Body)
	require.NoError(t, err)
	want := trigger.Message{
		Queue: "Q", Process: "P", Data: "d", ApplicationType: 6, Command: "/bin/serve", UserData: "u",
	}
	require.Equal(t, want, body)
	header := wire.DecodeHeader(made.Header)
	require.Equal(t, "MQTRIG", header.Format)
	require.Equal(t, trigger.Encoding(), header.Encoding)
	require.False(t, made.Persistent)

	program, second := r.open("Q"), r.open("Q")
	program.Take("Q", 0)
	r.client.Put("Q", "3")
	r.expect(0, "a program has the queue open")
	program.Hangup()
	r.Advance(time.Hour)
	r.expect(0, "another still has")
	second.Hangup()
	r.expect(1, "the last has left a message")
	r.client.Take("Q", 0)
	r.Advance(time.Hour)
	r.expect(0, "the queue is empty again")
	require.EqualValues(t, 2, statusOf(t, r.Manager, "Q").TriggersMade)
}

func TestOnlyWhatAGetCouldTakeTriggers(t *testing.T) {
	r := newTriggerRig(t, config.Triggering{TriggerType: config.TriggerEvery, TriggerPriority: 5})
	mustStore(t, r.client, atPriority(4, "low"))
	mustStore(t, r.client, delayed(atPriority(5, "late"), time.Second))
	for _, tx := range []uint64{1, 1, 2} {
		put := atPriority(9, "staged")
		put.Tx = tx
		require.NoError(t, r.client.Ask(put))
	}
	require.NoError(t, r.client.Ask(&wire.End{Request: 1, Tx: 2}))
	r.expect(0, "nothing counts yet")
	r.open("Q")
	require.NoError(t, r.client.Ask(&wire.End{Request: 1, Tx: 1, Commit: true}))
	r.expect(2, "one for each of the commit, though the queue is open")
	r.Advance(2 * time.Second)
	r.expect(1, "the delay has ended")
}

func TestBackoutAfterTheCloseTriggers(t *testing.T) {
	r := newTriggerRig(t, config.Triggering{})
	r.client.Put("Q", "x")
	r.expect(1, "it has come")
	held := r.client.Hold("Q", 1)[0]
	require.NoError(t, r.client.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Tx: 5}))
	require.NoError(t, r.client.Ask(&wire.Close{Request: 1, Stream: held.Stream}))
	r.expect(0, "the transaction has it")
	require.NoError(t, r.client.Ask(&wire.End{Request: 1, Tx: 5}))
	r.expect(1, "it is back")
}

func TestDepthTurnsTriggeringOffAndStrandsNothing(t *testing.T) {
	r := newTriggerRig(t, config.Triggering{TriggerType: config.TriggerDepth, TriggerDepth: 3})
	r.client.Put("Q", "1", "2")
	r.expect(0, "too few")
	r.client.Put("Q", "3", "4")
	r.expect(1, "enough")
	require.False(t, r.Catalog().Queues["Q"].Trigger)

	r.PowerCut()
	require.False(t, r.Catalog().Queues["Q"].Trigger)
	r.connect()
	r.expect(1, "no program has come")
	r.open("Q").Hangup()
	r.client.Put("Q", "5")
	r.Advance(time.Hour)
	r.expect(0, "a program has come, and triggering is off")
	require.False(t, r.Catalog().Queues["Q"].TriggerUnanswered)
	r.Alter("Q", func(q *config.Queue) { q.Trigger = true })
	r.expect(1, "it is on again")
	require.False(t, r.Catalog().Queues["Q"].Trigger)
}

func TestUnansweredTriggerIsRepeatedEverMoreSlowly(t *testing.T) {
	r := newTriggerRig(t, config.Triggering{})
	r.client.Put("Q", "x")
	r.Advance(time.Hour)
	r.expect(1, "none is added to one that waits")
	require.Empty(t, r.problem())
	for _, wait := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
		r.Advance(wait - time.Second)
		r.expect(0, "too soon")
		r.Advance(time.Second)
		r.expect(1, "no program has come")
	}
	require.Contains(t, r.problem(), "process P has been triggered again")

	r.Change(func(c *config.Catalog) { c.Manager.TriggerInterval = config.Duration(time.Millisecond) })
	r.client.Put("Q", "y")
	r.expect(0, "within the interval")
	r.Advance(time.Millisecond)
	r.client.Put("Q", "z")
	r.expect(1, "an arrival after it")
	r.Advance(time.Second)
	r.expect(1, "the interval bounds the wait")
}

func TestTriggerFollowsTheRemovalOfEachObstacle(t *testing.T) {
	alter := func(name string, edit func(q *config.Queue, on bool)) func(*triggerRig, bool) {
		return func(r *triggerRig, on bool) { r.Alter(name, func(q *config.Queue) { edit(q, on) }) }
	}
	for problem, obstruct := range map[string]func(r *triggerRig, on bool){
		"its gets are inhibited":        alter("Q", func(q *config.Queue, on bool) { q.InhibitGet = on }),
		"initiation queue is inhibited": alter("INIT", func(q *config.Queue, on bool) { q.InhibitPut = on }),
		"a trigger of its own":          alter("INIT", func(q *config.Queue, on bool) { q.Trigger = on }),
		"has refused the trigger": func(r *triggerRig, on bool) {
			r.Alter("INIT", func(q *config.Queue) { q.MaxDepth = map[bool]int64{true: 0, false: 1}[on] })
		},
		"barge process define P": func(r *triggerRig, on bool) {
			r.Change(func(c *config.Catalog) {
				c.Put(config.Process{Name: "P", Source: config.FromCommand})
				if on {
					delete(c.Processes, "P")
				}
			})
		},
		"runmqtrm -m QM -q INIT": func(r *triggerRig, on bool) {
			if on {
				r.monitor.Hangup()
			} else {
				r.connect()
			}
		},
	} {
		t.Run(problem, func(t *testing.T) {
			r := newTriggerRig(t, config.Triggering{})
			obstruct(r, true)
			require.Empty(t, r.Health().Attention)
			r.client.Put("Q", "x")
			require.Zero(t, r.Depth("INIT"))
			require.Contains(t, r.Health().Attention[0], problem)
			obstruct(r, false)
			r.expect(1, "nothing is in the way")
			require.Empty(t, r.Health().Attention)
		})
	}
}

func TestDeletedQueueTriggersNoMore(t *testing.T) {
	r := newTriggerRig(t, config.Triggering{})
	r.Change(func(c *config.Catalog) { delete(c.Queues, "Q") })
	r.Alter("Q", func(*config.Queue) {})
	r.client.Put("Q", "x")
	r.monitor.Hangup()
	r.connect()
	r.expect(0, "the new one has no trigger")
}
