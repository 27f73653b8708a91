package engine

import (
	"github.com/bargemq/barge/ipc/wire"
)

// A clientID is sole among one user's sessions, so that no user can keep another from connecting.
type clientID struct{ user, name string }

func (s *clientSession) claim(name string) error {
	s.disclaim()
	id := clientID{user: s.caller.User, name: name}
	switch {
	case name == "":
		return nil
	case len(name) > wire.MaxLabel:
		return wire.Errorf(wire.BadName, "the client id is %d bytes: use at most %d", len(name), wire.MaxLabel)
	case s.e.clientIDs[id]:
		return wire.Errorf(wire.InUse, "another connection has the client id %q: close that, or choose another", name)
	}
	s.e.clientIDs[id] = true
	s.claimed = id
	return nil
}

func (s *clientSession) disclaim() {
	delete(s.e.clientIDs, s.claimed)
	s.claimed = clientID{}
}
