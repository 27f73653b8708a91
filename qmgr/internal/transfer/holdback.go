package transfer

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A declaration does not say which subscriptions or sites its message is for, so it cannot tell whether they have
// room. A message that was returned for one of those would be given room, sent and returned again without end.

// A holdBack stands in line for such a message. Until its turn comes, that address is given no room.
type holdBack struct {
	queues.Waiter
	refusal error
}

func (in *inbound) holdBack(key sidingKey, refusal error) {
	t := in.session.table
	in.release(key)
	h := &holdBack{refusal: refusal}
	h.Waiter = queues.Waiter{Partner: in.partner, Link: &in.Waiter, Proceed: func() {
		in.release(key)
		if it := in.byKey[key]; it != nil {
			t.queues.TryAgain(&it.Waiter)
		}
	}}
	if in.heldBack == nil {
		in.heldBack = map[sidingKey]*holdBack{}
	}
	in.heldBack[key] = h
	t.queues.Wait(&h.Waiter, key.priority, refusal)
}

func (in *inbound) release(key sidingKey) {
	if h := in.heldBack[key]; h != nil {
		in.session.table.queues.LeaveLine(&h.Waiter)
		delete(in.heldBack, key)
	}
}

func (in *inbound) releaseAll() {
	for _, key := range slices.SortedFunc(maps.Keys(in.heldBack), compareSidingKeys) {
		in.release(key)
	}
}
