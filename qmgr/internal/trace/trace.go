package trace

import (
	"context"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/estate"
	"github.com/bargemq/barge/qmgr/internal/journal"
)

const maxQuery = max(2*wire.MaxCorrelID, wire.MaxKey)

// Trace tells of the messages that have an id, a key or a correlation id.
func (t *Tracer) Trace(ctx context.Context, text string) ([]admin.TraceEvent, error) {
	if text == "" || len(text) > maxQuery {
		return nil, wire.Errorf(wire.BadName,
			"give a message's id, key or correlation id, of at most %d bytes", maxQuery)
	}
	q := newQuery(text)
	whole := true
	accounts := t.look(ctx, func() (found []*history) {
		events := journal.Events(t.file.Path)
		if ids := identify(events, q); len(ids) > 0 {
			return follow(events, ids)
		}
		found, whole = t.search(ctx, q)
		return found
	})
	if len(accounts) == 0 {
		return nil, t.errNotFound(text, whole)
	}
	t.complete(ctx, accounts, maxHops)
	var all []admin.TraceEvent
	for _, a := range accounts {
		if !slices.ContainsFunc(a.events, isForMany) {
			forgetOutcomes(a.events)
		}
		all = append(all, a.events...)
	}
	return all, nil
}

func (t *Tracer) errNotFound(text string, searchedAll bool) error {
	reach := "the journal is empty or off"
	for e := range journal.Events(t.file.Path) {
		if e.At != 0 {
			reach = "the journal goes back to " + time.UnixMilli(e.At).Local().Format(time.DateTime)
			break
		}
	}
	if !searchedAll {
		reach += ", and there was no time to read every queue"
	}
	return wire.Errorf(wire.NoMessage, "no message here is known by %.100q: %s; "+
		"ask at the site where it was put, or raise journal_size", text, reach)
}

// TraceFor answers a partner, and only about messages that came from it. It gives outcomes for any message,
// since the partner may have sent it to others too.
func (t *Tracer) TraceFor(ctx context.Context, partner string, q estate.TraceQuestion) (all []admin.TraceEvent) {
	ids := q.IDs[:min(len(q.IDs), maxMessages)]
	accounts := t.look(ctx, func() []*history {
		all := follow(journal.Events(t.file.Path), ids)
		return slices.DeleteFunc(all, func(h *history) bool { return !slices.Contains(h.from, partner) })
	})
	t.complete(ctx, accounts, min(q.Hops, maxHops))
	for _, a := range accounts {
		all = append(all, shorten(a.events, maxAnswer/len(accounts))...)
	}
	return all
}

// An account is the events of one message: here, and then at the partners that it went to.
type account struct {
	id     wire.MessageID
	events []admin.TraceEvent
}

// look has one search run at a time, and adds where its messages are now.
func (t *Tracer) look(ctx context.Context, search func() []*history) (accounts []*account) {
	select {
	case <-ctx.Done():
		return nil
	case t.searching <- struct{}{}:
	}
	defer func() { <-t.searching }()
	t.Flush()
	histories := search()
	site := t.locate(histories)
	for _, h := range histories {
		h.conclude()
		accounts = append(accounts, &account{h.id, h.told(site)})
	}
	return accounts
}
