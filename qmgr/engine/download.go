package engine

import (
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

func (s *clientSession) download(f *wire.Download) {
	c := s.e.state.Cargo(f.Cargo)
	exists := func(id index.QueueID) bool { return s.e.queue(id) != nil }
	if c == nil || f.Index >= uint64(len(c.Chunks)) || !c.IsOn(exists) {
		s.done(f.Request, wire.Errorf(wire.NoMessage, "the message has left its queue: read its attachments before acknowledging it"))
		return
	}
	if !c.IsOn(func(id index.QueueID) bool { return exists(id) && s.mayRead(s.e.queue(id)) }) {
		s.done(f.Request, s.Refuse(wire.Errorf(wire.NotAuthorised,
			"%s may no longer fetch from or browse the queue that the message is on", s.caller)))
		return
	}
	data, err := s.e.log.ReadBlob(c.Chunks[f.Index])
	if err != nil {
		s.done(f.Request, err)
		return
	}
	s.peer.Send(&wire.Chunk{Request: f.Request, Data: data}, 0)
}

// mayRead reports whether the session may fetch from or browse q, by any of its names.
func (s *clientSession) mayRead(q *queue) bool {
	if s.admin {
		return true
	}
	if sub := q.subscription(); sub != nil {
		return s.maySubscribeTo(sub)
	}
	byName := func(name string) bool {
		address := config.Address{Queue: name}
		return s.may(config.Fetch, address) || s.may(config.Browse, address)
	}
	if q.Def.Usage == config.Transmission || q.deleted || q.Def.Name == state.RetainedQueue || q.Limits != nil {
		return false
	}
	return byName(q.Def.Name) || slices.ContainsFunc(s.e.aliasesOf(q.Def.Name), byName)
}

// aliasesOf goes through the catalog once for each change to it, and not for each chunk that anyone asks for.
func (e *Engine) aliasesOf(queue string) []string {
	if e.aliases == nil {
		e.aliases = map[string][]string{}
		for name := range e.state.Catalog.Queues {
			_, target, isAlias := e.aliasAt(config.Address{Queue: name})
			if isAlias && e.isHere(target) {
				e.aliases[target.Queue] = append(e.aliases[target.Queue], name)
			}
		}
	}
	return e.aliases[queue]
}
