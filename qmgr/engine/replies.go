package engine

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

type replyAccounts struct {
	byUser map[string]*replyAccount
	memory int64 // what all of them hold there
}

// errRepliesUnread is not waited out: a requester that reads nothing could then stop a channel.
var errRepliesUnread = wire.Errorf(wire.QueueFull, "too many replies are unread")

func (all *replyAccounts) open(q *queue) {
	user := q.Def.Creator
	if all.byUser[user] == nil {
		all.byUser[user] = &replyAccount{user: user}
	}
	q.replies = all.byUser[user]
	q.replies.queues++
}

func (all *replyAccounts) close(q *queue) {
	if q.replies == nil {
		return
	}
	q.replies.queues--
	if q.replies.queues == 0 {
		delete(all.byUser, q.replies.user)
	}
}

// roomForReply lets one message overdraw a user's limit, so that the longest reply still fits.
func (e *Engine) roomForReply(n *need) error {
	each, all := e.memory.limit/userRepliesShare, e.memory.limit/allRepliesShare
	switch {
	case n.hadRoom:
	case n.queue.replies.bytes >= each:
		return fmt.Errorf("%w: those for one user may take %s, so read some first", errRepliesUnread, sizeText(each))
	case e.replies.memory >= all:
		return fmt.Errorf("%w: those for all users may take %s, so read some first", errRepliesUnread, sizeText(all))
	}
	return nil
}
