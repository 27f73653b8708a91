package engine

import (
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

const (
	maxTemporary = 50_000
	// maxTemporaryEach leaves some for others, and is two for each connection that a listener's one user can have.
	maxTemporaryEach = 40_000
)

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
			account = &queues.CreatorAccount{User: s.caller.User}
			e.creators[s.caller.User] = account
		case account.Queues >= maxTemporaryEach:
			return wire.Errorf(wire.TooManyHandles, "%s has %d temporary queues, which is the limit for one: close some",
				s.caller, maxTemporaryEach)
		}
		account.Queues++
		q.account = account
		if q.Def.Model == "" {
			e.queues.Replies.Open(q.Live)
		} else if q.Def.MaxBytes > 0 {
			q.Siblings = account
		}
	}
	e.temporaries++
	return nil
}

func (e *Engine) uncountTemporary(q *queue) {
	if q.Limits != nil { // a subscription's is counted with that
		return
	}
	e.temporaries--
	if q.account == nil {
		return
	}
	e.queues.Replies.Close(q.Live)
	q.account.Queues--
	if q.account.Queues == 0 {
		delete(e.creators, q.account.User)
	}
}
