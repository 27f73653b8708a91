package queues

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// What the dead-letter queue holds of one partner's forbidden messages, at most. A
// partner that has had its share floods only itself.
const (
	MaxForbidden      = 100
	maxForbiddenBytes = 8 << 20
	// On a small store, it is one part in forbiddenShare of that.
	forbiddenShare = 16
)

// Allowance returns how many bytes a partner may store with no right to.
func (set *Set) Allowance() int64 {
	_, capacity := set.DiskRoom()
	return min(maxForbiddenBytes, capacity/forbiddenShare)
}

// CountForbidden counts a forbidden message that joins the dead-letter queue or, with a sign of -1, leaves it.
func (set *Set) CountForbidden(weight int64, partner state.SequenceID, sign int64) {
	used := set.Forbidden[partner]
	used.Add(Share{1, weight}, sign)
	set.Forbidden[partner] = used
}

// maxLateReplies is how much the dead-letter queue may hold and still take late replies, which need no grant.
const maxLateReplies = 32 << 20

// TakesLateReplies reports whether the dead-letter queue still has room for what needs no grant.
func (set *Set) TakesLateReplies() bool {
	q, err := set.DeadLetterQueue()
	return err != nil || q.Bytes+q.Reserved.Bytes < min(maxLateReplies, set.Memory.Limit/userRepliesShare)
}

// LongestLateReply is the most cargo that one may bring to the dead-letter queue, which it needs no grant for.
func (set *Set) LongestLateReply() int64 {
	const share = 4
	_, capacity := set.DiskRoom()
	return min(config.MaxLength, capacity/share)
}

// CargoLimit returns how much one caller may have on its way to q, or 0 if there is no limit.
func (set *Set) CargoLimit(q *Live, late bool) int64 {
	switch {
	case late:
		return set.Allowance()
	case q.SharesLimit():
		return set.Memory.Limit / userRepliesShare
	}
	return int64(q.Def.MaxBytes)
}
