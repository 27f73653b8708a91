package supervisor

import (
	"context"
	"fmt"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

// Cleaners and operators remove the files of a running manager. Each tick looks for
// its lock and sockets, and those that are missing are made again with no restart.

// listenForRequests makes the supervisor's own socket, in place of any that it had.
func (s *supervisor) listenForRequests() error {
	l, file, err := listen(s.Dir, home.SupervisorSocket)
	if err != nil {
		return err
	}
	if s.stopRequests != nil {
		s.stopRequests()
	}
	// Requests are served until the process exits, which is how a stop is answered.
	ctx, stop := context.WithCancel(context.Background())
	s.requests = file
	s.stopRequests = stop
	go control.Serve(ctx, l, s.Log, s.serve)
	return nil
}

// checkFiles looks from another goroutine, so that a disk that hangs does not hold up the loop.
func (s *supervisor) checkFiles() {
	if s.checkingFiles {
		return
	}
	s.checkingFiles = true
	files := []socketFile{s.requests}
	for _, p := range s.processes {
		for _, socket := range p.sockets {
			if socket.path != "" {
				files = append(files, socket.socketFile)
			}
		}
	}
	go func() {
		whole := s.lock.InPlace()
		for _, f := range files {
			whole = whole && f.inPlace()
		}
		// If the store has gone too, qmgr stops the manager. The path may be another's by then.
		ours := s.lock.Covers()
		if ours {
			s.Dir.FillReserve()
		}
		s.events <- func() {
			s.checkingFiles = false
			if whole {
				s.fileTrouble = ""
			} else if ours {
				s.noteMending(s.mendFiles())
			}
		}
	}()
}

func (s *supervisor) noteMending(failure error) {
	trouble := ""
	if failure != nil {
		trouble = fmt.Sprintf("a lock or socket has been removed, and cannot be made again: %v: "+
			"clear its place, and it will be", failure)
	}
	if trouble != "" && trouble != s.fileTrouble {
		s.Log.Error().Msg(trouble)
	}
	s.fileTrouble = trouble
}

// mendFiles takes the lock first, since only its holder may replace a socket.
func (s *supervisor) mendFiles() error {
	if err := s.Dir.MendRun(); err != nil {
		return err
	}
	if !s.lock.InPlace() {
		if err := s.Dir.WithRoom(s.lock.Renew); err != nil {
			return err
		}
		s.logMended(s.Dir.Lock())
	}
	var failure error
	for _, p := range s.processes {
		for n := range p.sockets {
			if err := s.mendSocket(p, n); err != nil {
				failure = err
			}
		}
	}
	if !s.requests.inPlace() {
		if err := s.listenForRequests(); err != nil {
			return err
		}
		s.logMended(s.requests.path)
	}
	return failure
}

func (s *supervisor) mendSocket(p *process, n int) error {
	old := p.sockets[n]
	if old.path == "" || old.inPlace() {
		return nil
	}
	renewed, err := openSocket(s.Dir, old.name)
	if err != nil {
		return err
	}
	p.sockets[n] = renewed
	old.close()
	s.logMended(renewed.path)
	if p.run == nil {
		return nil
	}
	if err := control.RenewSocket(p.run.lifeline, n, renewed.file); err != nil {
		p.run.kill(fmt.Errorf("it could not be given its new socket: %w", err)) // its next run will have it
	}
	return nil
}

func (s *supervisor) logMended(path string) {
	s.Log.Warn().Str("file", path).Msg("a file was removed or replaced, and has been made again")
}
