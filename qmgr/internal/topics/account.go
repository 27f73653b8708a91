package topics

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// Limits on the subscriptions that programs make. Those for a user do not bind an administrator.
const (
	maxTemporary   = 200_000
	maxEach        = 40_000
	maxSelectorsOf = 1 << 20
	// maxWork is how many bytes one user's selectors may compare for one publication.
	maxWork = 4 << 20
)

// An account is what one user's subscriptions take.
type account struct {
	subscriptions, selectors int
	temporary, durable       queues.CreatorAccount

	work   int
	during int64 // the publication that that was for
}

func (t *Table) open(sub *Subscription) {
	user := sub.Def.User
	sub.account = nil
	if user == "" {
		return
	}
	if t.users[user] == nil {
		t.users[user] = new(account)
	}
	sub.account = t.users[user]
	sub.account.subscriptions++
	sub.account.selectors += len(sub.Def.Where)
}

func (t *Table) close(sub *Subscription) {
	if sub.account == nil {
		return
	}
	sub.account.subscriptions--
	sub.account.selectors -= len(sub.Def.Where)
	if sub.account.subscriptions == 0 {
		delete(t.users, sub.Def.User)
	}
}

// allowanceOf returns the one that a subscription's messages count against, or nil. An administrator
// lifts a durable one's by having it refuse.
func (t *Table) allowanceOf(sub *Subscription) *queues.CreatorAccount {
	switch source := sub.Def.Source; {
	case source == config.Temporary && sub.account == nil:
		return &t.administrators
	case source == config.Temporary:
		return &sub.account.temporary
	case source == config.Dynamic && sub.account != nil && sub.Def.IfFull == config.DropOldest:
		return &sub.account.durable
	}
	return nil
}

// Admit refuses a program's new subscription, if there would be too many.
func (t *Table) Admit(def config.Subscription) error {
	switch a := t.users[def.User]; {
	case def.Source == config.Temporary && t.temporaries >= maxTemporary:
		return wire.Errorf(wire.TooManyHandles,
			"the manager has %d temporary subscriptions, which is the limit: close some", maxTemporary)
	case a == nil:
	case a.subscriptions >= maxEach:
		return wire.Errorf(wire.TooManyHandles,
			"user %.100q has %d subscriptions, which is the limit for one: end some", def.User, maxEach)
	case a.selectors+len(def.Where) > maxSelectorsOf:
		return wire.Errorf(wire.TooManyHandles, "the selectors of the subscriptions of user %.100q would have "+
			"over %d KiB in all, which is the limit: end some", def.User, maxSelectorsOf>>10)
	}
	return nil
}

// workFor returns where to count what a user's selectors do for a publication.
func (a *account) workFor(publication int64) *int {
	if a.during != publication {
		a.during = publication
		a.work = 0
	}
	return &a.work
}
