package state

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// salvageable returns a state with one queue, and a Salvager that has replayed that much.
func salvageable(t *testing.T) (*State, *Queue, *Salvager) {
	s := New()
	def := config.NewQueue("Q", config.FromFile)
	var change config.Change
	change.Queues.Set = []config.Queue{def}
	s.Redefine(NewChange(change), nil)
	q := NewQueue(def)
	s.AddQueue(q)
	salvager := NewSalvager()
	passOn(t, s, salvager)
	return s, q, salvager
}

func passOn(t *testing.T, s *State, to *Salvager) {
	require.NoError(t, to.Replay(slices.Clone(s.Pending())))
	s.Committed()
}

func TestSalvageKeepsOnceAMessageWhoseChangeOfLaneIsLost(t *testing.T) {
	s, q, salvager := salvageable(t)
	p := s.Stage(q, 3, index.Entry{Persistent: true, Pos: 1, Size: 1, Backouts: 1}, 0, 0)
	s.Publish(p)
	passOn(t, s, salvager)

	s.Delay(p, 1e12)
	require.NoError(t, s.Snapshot().Checkpoint(salvager.Replay))
	require.Equal(t, q.Count, salvager.Queue(q.ID).Count)

	s.EndDelay(q.Place(index.DelayedLane, p.Seq), 1e6)
	require.NoError(t, s.Snapshot().Checkpoint(salvager.Replay))
	require.Equal(t, q.Count, salvager.Queue(q.ID).Count)
}

func TestSalvageKnowsOfACopyThoughWordOfSharingIsLost(t *testing.T) {
	s, q, salvager := salvageable(t)
	s.Use(UsesSharing)
	s.Committed()
	p := s.Stage(q, 0, index.Entry{Persistent: true, Pos: 1, Size: 1}, 0, 0)
	s.MarkCopy(p.Seq, Copy{To: "AUDIT@HQ"})
	s.Publish(p)
	passOn(t, s, salvager)
	require.Equal(t, UsesSharing, salvager.Uses)
}
