package engine

import (
	"fmt"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	maxTemporary = 50_000
	// maxTemporaryEach leaves some for others, and is two for each connection that a listener's one user can have.
	maxTemporaryEach = 40_000
)

// A creatorAccount is what one user, who is no administrator, has in temporary queues.
type creatorAccount struct {
	user   string
	queues int
	// bytes counts those whose model has max_bytes, a limit that the user could otherwise multiply.
	bytes int64
}

// countTemporary refuses a new temporary queue, or counts it.
func (e *Engine) countTemporary(q *queue) error {
	if e.temporaries >= maxTemporary {
		return wire.Errorf(wire.TooManyHandles, "the manager has %d temporary queues, which is the limit: close some",
			maxTemporary)
	}
	if s := q.creator.session; !s.admin {
		account := e.creators[s.caller.User]
		switch {
		case account == nil:
			account = &creatorAccount{user: s.caller.User}
			e.creators[s.caller.User] = account
		case account.queues >= maxTemporaryEach:
			return wire.Errorf(wire.TooManyHandles, "%s has %d temporary queues, which is the limit for one: close some",
				s.caller, maxTemporaryEach)
		}
		account.queues++
		q.account = account
		if q.Def.Model == "" {
			e.replies.open(q)
		} else if q.Def.MaxBytes > 0 {
			q.siblings = account
		}
	}
	e.temporaries++
	return nil
}

func (e *Engine) uncountTemporary(q *queue) {
	e.temporaries--
	if q.account == nil {
		return
	}
	e.replies.close(q)
	q.account.queues--
	if q.account.queues == 0 {
		delete(e.creators, q.account.user)
	}
}

// roomBesideSiblings counts only the other queues, so that any one may have all that its model allows.
func (e *Engine) roomBesideSiblings(n *need) error {
	q, limit := n.queue, e.memory.limit/userRepliesShare
	if n.hadRoom || q.siblings.bytes-q.bytes-q.reserved.bytes < limit {
		return nil
	}
	return fmt.Errorf("%w: the other temporary queues of its creator hold %s, so read some first",
		errRepliesUnread, sizeText(limit))
}
