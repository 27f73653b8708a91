package engine

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

func (s *Session) download(f *wire.Download) {
	c := s.e.cargo[f.Cargo]
	if c == nil || f.Index >= uint64(len(c.chunks)) || s.e.queueByID[c.on] == nil {
		s.done(f.Request, wire.Errorf(wire.NoMessage, "the message has left its queue: read its attachments before acknowledging it"))
		return
	}
	if !s.mayRead(s.e.queueByID[c.on]) {
		s.done(f.Request, s.Refuse(wire.Errorf(wire.NotAuthorised,
			"%s may no longer fetch from or browse the queue that the message is on", s.caller)))
		return
	}
	data, err := s.e.log.ReadBlob(c.chunks[f.Index])
	if err != nil {
		s.done(f.Request, err)
		return
	}
	s.peer.Send(&wire.Chunk{Request: f.Request, Data: data}, 0)
}

// mayRead reports whether the session may fetch from or browse q, by any of its names.
func (s *Session) mayRead(q *queue) bool {
	if s.admin {
		return true
	}
	byName := func(name string) bool {
		address := config.Address{Queue: name}
		return s.may(config.Fetch, address) || s.may(config.Browse, address)
	}
	leadsThere := func(alias string) bool {
		_, target, isAlias := s.e.aliasAt(config.Address{Queue: alias})
		return isAlias && target.Queue == q.def.Name && s.e.isHere(target) && byName(alias)
	}
	switch {
	case q.def.Usage == config.Transmission || q.deleted:
		return false
	case byName(q.def.Name) || leadsThere(s.readThrough):
		return true
	}
	for name, def := range s.e.catalog.Queues {
		if def.Type == config.Alias && leadsThere(name) {
			s.readThrough = name
			return true
		}
	}
	return false
}
