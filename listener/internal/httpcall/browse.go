package httpcall

import (
	"context"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/bodytext"
	"github.com/bargemq/barge/ipc/wire"
)

// maxBrowsing requests have messages in memory at a time. Others wait.
const maxBrowsing = 4

var errBusy = wire.Errorf(wire.Unavailable,
	"%d other requests have been reading messages all this while: try again", maxBrowsing)

// Turns bound how many requests have pages of messages in memory.
type Turns chan struct{}

// NewTurns returns Turns that are all free.
func NewTurns() Turns { return make(Turns, maxBrowsing) }

// TryTake takes a turn if one is free.
func (t Turns) TryTake() bool {
	select {
	case t <- struct{}{}:
		return true
	default:
		return false
	}
}

// Take waits for a turn.
func (t Turns) Take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errBusy
	}
}

// Return ends a turn.
func (t Turns) Return() { <-t }

// Do runs work in a turn.
func (t Turns) Do(ctx context.Context, work func() error) error {
	if err := t.Take(ctx); err != nil {
		return err
	}
	defer t.Return()
	return work()
}

// StartOf returns what there is of a skimmed message's body. It leaves out a character
// that the cut has split, so that text is not taken for binary.
func StartOf(m *client.Message) []byte {
	start := m.Body
	if len(start) >= m.Length {
		return start
	}
	return bodytext.WholeCharacters(start)
}
