package transfer

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A transmission is a transmission queue, with what its channel keeps there. It is the queue's queues.Sender.
type transmission struct {
	*queues.Live
	table *Table

	outbound   *outbound // nil unless a link is up
	sidings    *sidings  // nil if there are none
	disturbed  bool      // see Disturb
	hadHeaders bool      // its last receiver did
	demands    string    // the on-demand channel that a message starts
	rested     time.Time // when that last came to rest
}

// transmissionOf returns the queue that a sender serves.
func (t *Table) transmissionOf(def config.Channel) *transmission {
	q := t.queues.Named(def.Serves())
	if q.Sender == nil {
		q.Sender = &transmission{Live: q, table: t}
	}
	return q.Sender.(*transmission)
}

func (q *transmission) Waiting() bool {
	return q.outbound != nil || q.sidings != nil || q.demands != ""
}

func (q *transmission) BecameAvailable(priority uint8, seq uint64) {
	if q.sidings.behind(priority, seq) {
		q.sidings.stragglers.ReplaceOrInsert(index.RankOf(priority, seq))
	}
}

func (q *transmission) BecameUnavailable(priority uint8, seq uint64) {
	if q.sidings.behind(priority, seq) {
		q.Disturb()
	}
}

func (q *transmission) Disturb() {
	if q.sidings != nil || q.outbound != nil {
		q.disturbed = true
		q.table.queues.WakeTakers(q.Live)
	}
}

func (q *transmission) IsShipping(c *state.Cargo) bool {
	return q.outbound != nil && q.outbound.shipped[c.ID] > 0
}

func (q *transmission) HeldUpBy() []string {
	if q.outbound == nil {
		return nil
	}
	return q.outbound.heldUpBy
}

// Demand starts the on-demand channel, if there is one, of a queue that has messages.
func (t *Table) Demand(live *queues.Live) {
	if q, ok := live.Sender.(*transmission); ok && q.demands != "" && q.Backlog() > 0 {
		t.Wake(q.demands)
	}
}

// Serve has a queue's channel, if there is one, send what it can.
func (t *Table) Serve(live *queues.Live) {
	q, ok := live.Sender.(*transmission)
	if !ok {
		return
	}
	t.tidySidings(q)
	if q.outbound != nil {
		q.outbound.send()
	}
}
