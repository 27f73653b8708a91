package engine

import "github.com/bargemq/barge/ipc/wire"

// A bundle's members are carried out one by one, just as their own frames would be. What they
// share is the commit, the record of their numbers, and the answer.

// A gathering is puts that have been stored, and are yet to be committed and confirmed.
// None outlasts its frame, or a turn of the engine's lock.
type gathering struct {
	stored   wire.Stored // for the first, with More for the rest
	next     wire.Stored // what one that joins them would be answered
	open     bool
	appended uint64 // the Set's count, before the first
}

func (s *clientSession) putAll(f *wire.Puts) error {
	if err := f.Check(); err != nil {
		return err
	}
	defer s.confirmGathered()
	for put, err := range s.unbundler.Each(f) {
		s.members++
		if err == nil {
			err = s.putMember(put)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putMember is handle for one of a bundle's.
func (s *clientSession) putMember(f *wire.Put) error {
	if err := s.checkNumber(f.Number); err != nil {
		return err
	}
	if s.joinsDelay(f) {
		return nil
	}
	appended := s.e.queues.Appended
	priority, err := s.attempt(f, &s.newcomer)
	if err == nil {
		s.gather(f.Number, appended)
		return nil
	}
	s.confirmGathered()
	return s.seeThrough(f, s.conclude(f, &s.newcomer, priority, err))
}

// gather takes the put that s.stored would answer.
func (s *clientSession) gather(number, appended uint64) {
	s.record(number)
	g := &s.gathered
	if g.open && s.stored == g.next {
		g.stored.More++
	} else {
		s.confirmGathered()
		*g = gathering{stored: s.stored, next: s.stored, open: true, appended: appended}
	}
	g.next.ID = g.next.ID.Next()
	if s.e.queues.CommitIsLong() {
		s.confirmGathered()
	}
}

func (s *clientSession) confirmGathered() {
	g := &s.gathered
	if !g.open {
		return
	}
	g.open = false
	after := s.e.queues.Commit()
	if s.e.queues.Appended != g.appended { // an earlier commit may have taken them along
		after = s.e.queues.Written
	}
	s.written = max(s.written, after)
	s.peer.Send(&g.stored, after)
}

func (s *clientSession) acknowledgeAll(f *wire.Acks) error {
	defer s.commit()
	st := s.streams[f.Stream]
	for tag, err := range f.Each() {
		s.members++
		if err == nil {
			err = s.settleOn(st, &wire.Settle{Stream: f.Stream, Tag: tag})
		}
		if err != nil {
			return err
		}
		if s.e.queues.CommitIsLong() {
			s.commit()
		}
	}
	return nil
}
