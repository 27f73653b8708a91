package gateway

import (
	"slices"

	"github.com/bargemq/barge/ipc/wire"
)

// An Outcome is what a client has made of a message.
type Outcome int

// The outcomes.
const (
	Accepted Outcome = iota // remove it
	Requeued                // give it back, and count a backout
	Rejected                // move it aside, as if it had reached its queue's threshold
)

// Settle decides a delivery, within tx if that is not nil, and gives credit for another.
// It reports false, and does nothing, if the delivery is not unsettled.
func (r *Request) Settle(sub *Subscription, tag uint64, outcome Outcome, tx *Transaction) bool {
	s := r.session
	tags := sub.release(tag)
	if len(tags) == 0 {
		return false
	}
	for _, tag := range tags {
		settle := wire.Settle{Stream: sub.stream, Tag: tag, Backout: outcome != Accepted, Aside: outcome == Rejected}
		switch {
		case tx == nil:
			s.sendInOrder(&settle)
		case settle.Backout:
			tx.used = true
			tx.backouts = append(tx.backouts, settle)
		default:
			tx.used = true
			settle.Tx = tx.id
			s.sendInOrder(&settle)
		}
	}
	s.sendInOrder(&wire.Credit{Stream: sub.stream, Messages: uint32(len(tags)), Demand: sub.takeDemand()})
	return true
}

// release returns the tags that the settling of one covers, and forgets them.
func (sub *Subscription) release(tag uint64) []uint64 {
	at, found := slices.BinarySearch(sub.unsettled, tag)
	if !found {
		return nil
	}
	if sub.Mode == Cumulative || at == 0 {
		tags := sub.unsettled[:at+1]
		sub.unsettled = sub.unsettled[at+1:]
		return tags
	}
	sub.unsettled = slices.Delete(sub.unsettled, at, at+1)
	return []uint64{tag}
}
