package sim

import (
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// In every other world, the pipelined puts that qmgr takes in one step reach it as a bundle.

// nextFrame takes from 1 to most frames of those written, and returns them as one.
func (s *socket) nextFrame(most int) (f wire.Frame, taken int) {
	f = s.site.decode(s.in[0])
	first := asMember(f)
	if first == nil || s.site.seed%2 == 0 {
		s.in = s.in[1:]
		return f, 1
	}
	bundle := &wire.Puts{Pipeline: first.Pipeline, Address: first.Address, Wait: first.Wait, Number: first.Number}
	for ; taken < most && len(s.in) > 0; taken++ {
		put := asMember(s.site.decode(s.in[0]))
		follows := put != nil && put.Number == first.Number+uint64(taken)
		if !follows || put.Address != first.Address || put.Wait != first.Wait {
			break
		}
		bundle.Members = s.site.encoder.AppendMember(bundle.Members, put)
		s.in = s.in[1:]
	}
	return bundle, taken
}

// asMember returns nil unless f is a put that a bundle could stand for.
func asMember(f wire.Frame) *wire.Put {
	put, _ := f.(*wire.Put)
	if put == nil || put.Pipeline == 0 || put.Number == 0 || put.Tx != 0 || put.Message.Cargo != 0 {
		return nil
	}
	return put
}

// sendEach gives a client an answer for each put, as the Go client does.
func (s *socket) sendEach(f wire.Stored, after store.Index) {
	s.site.events[bundled]++
	count := 1 + f.More
	f.More = 0
	for range count {
		s.Send(&f, after)
		f.ID = f.ID.Next()
	}
}
