package queues

import (
	"fmt"

	"github.com/bargemq/barge/ipc/wire"
)

// Whoever may make a request may open queues for the replies, and put to them. So those
// queues together have a limit for each user, and for all users, as parts of the memory.
const (
	userRepliesShare = 8
	allRepliesShare  = 2
)

// A replyAccount is what one user's reply queues hold, cargo included.
type replyAccount struct {
	user   string
	queues int
	bytes  int64
}

// ReplyAccounts are those of all users.
type ReplyAccounts struct {
	byUser map[string]*replyAccount
	memory int64 // what all of them hold there
}

// errRepliesUnread is not waited out: a requester that reads nothing could then stop a channel.
var errRepliesUnread = wire.Errorf(wire.QueueFull, "too many replies are unread")

// Open has a new reply queue count against its creator.
func (all *ReplyAccounts) Open(q *Live) {
	user := q.Def.Creator
	if all.byUser[user] == nil {
		all.byUser[user] = &replyAccount{user: user}
	}
	q.replies = all.byUser[user]
	q.replies.queues++
}

// Close undoes Open, if q has had that.
func (all *ReplyAccounts) Close(q *Live) {
	if q.replies == nil {
		return
	}
	q.replies.queues--
	if q.replies.queues == 0 {
		delete(all.byUser, q.replies.user)
	}
}

// roomForReply lets one message overdraw a user's limit, so that the longest reply still fits.
func (set *Set) roomForReply(n *Need) error {
	each := set.Memory.Limit / userRepliesShare
	all := set.Memory.Limit / allRepliesShare
	switch {
	case n.HadRoom:
	case n.Queue.replies.bytes >= each:
		return fmt.Errorf("%w: those for one user may take %s, so read some first", errRepliesUnread, SizeText(each))
	case set.Replies.memory >= all:
		return fmt.Errorf("%w: those for all users may take %s, so read some first", errRepliesUnread, SizeText(all))
	}
	return nil
}

// A CreatorAccount is what one user, who is no administrator, has in temporary queues. Subscriptions
// that share an allowance have one too.
type CreatorAccount struct {
	User   string
	Queues int
	// bytes counts those whose model has max_bytes, a limit that the user could otherwise multiply.
	bytes int64
	// These are for subscriptions. What is planned is for the message that is being staged.
	inMemory, planned int64
}

// roomBesideSiblings counts only the other queues, so that any one may have all that its model allows.
func (set *Set) roomBesideSiblings(n *Need) error {
	q := n.Queue
	limit := set.Memory.Limit / userRepliesShare
	if n.HadRoom || q.Siblings.bytes-q.Bytes-q.Reserved.Bytes < limit {
		return nil
	}
	return fmt.Errorf("%w: the other temporary queues of its creator hold %s, so read some first",
		errRepliesUnread, SizeText(limit))
}
