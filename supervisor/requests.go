package supervisor

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// serve answers one request of the barge command. Only root and the manager's
// own user can reach the socket.
func (s *supervisor) serve(conn net.Conn) {
	request, number, err := readRequest(conn)
	var frames []wire.Frame
	switch {
	case err != nil:
	case request.Verb == admin.Processes:
		frames, err = admin.Items(number, s.supervision(request.Revision))
	case request.Verb == admin.Health:
		frames, err = admin.Items(number, s.health())
	case request.Verb == admin.Stop:
		order := control.Stop
		if request.Now {
			order = control.StopNow
		}
		s.events <- func() { s.stop(order) }
	default:
		err = admin.UnknownVerb(request.Verb)
	}
	var answer []byte
	for _, f := range append(frames, wire.Outcome(number, err)) {
		answer = wire.Append(answer, f)
	}
	if _, err := conn.Write(answer); err == nil {
		// A caller that stays sees the connection end when this process does.
		_, _ = conn.Read(make([]byte, 1))
	}
	_ = conn.Close()
}

func readRequest(conn net.Conn) (request admin.Request, number uint64, err error) {
	if _, err := wire.ReadHello(conn); err != nil {
		return request, 0, err
	}
	if _, err := conn.Write(wire.Append(nil, &wire.Welcome{Version: wire.Version})); err != nil {
		return request, 0, err
	}
	f, err := wire.NewReader(conn).Next()
	if err != nil {
		return request, 0, err
	}
	command, ok := f.(*wire.Command)
	if !ok {
		return request, 0, wire.Unexpected(f)
	}
	request, err = admin.Parse(command)
	return request, command.Request, err
}

// An await is a caller's wait for the processes to match a revision of the catalog.
type await struct {
	revision uint64
	answer   chan<- []admin.Process
}

func (s *supervisor) supervision(revision uint64) admin.Supervision {
	answer := make(chan []admin.Process, 1)
	s.events <- func() {
		if revision == 0 {
			answer <- s.describe()
			return
		}
		s.awaiting = append(s.awaiting, await{revision, answer})
		s.advance()
	}
	processes := <-answer
	for i, p := range processes {
		processes[i].MemoryBytes = proportionalMemory(p.PID)
	}
	return admin.Supervision{Processes: processes}
}

func (s *supervisor) answerAwaiting() {
	s.awaiting = slices.DeleteFunc(s.awaiting, func(a await) bool {
		if a.revision <= s.revision {
			a.answer <- s.describe()
		}
		return a.revision <= s.revision
	})
}

func (s *supervisor) describe() []admin.Process {
	self := admin.Process{Role: admin.RoleSupervisor, Name: s.Name, PID: os.Getpid(), State: admin.ProcessStarting, Goroutines: runtime.NumGoroutine()}
	if s.stopping != "" {
		self.State = admin.ProcessStopping
	} else if s.ready {
		self.State = admin.ProcessRunning
	}
	all := []admin.Process{self}
	for _, p := range s.processes {
		process := admin.Process{Role: p.spec.Role, Name: cmp.Or(p.spec.Name, s.Name), State: p.state(), Restarts: p.restarts, LastError: p.lastError}
		if p.run != nil {
			process.PID, process.Goroutines = p.run.pid(), p.run.goroutines
		}
		all = append(all, process)
	}
	roles := []admin.Role{admin.RoleSupervisor, admin.RoleQmgr, admin.RoleListener, admin.RoleChanmgr}
	slices.SortFunc(all, func(a, b admin.Process) int {
		return cmp.Or(slices.Index(roles, a.Role)-slices.Index(roles, b.Role), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// proportionalMemory returns a process's PSS, which counts shared pages once
// among their sharers, or 0 if it has gone.
func proportionalMemory(pid int) (bytes int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	_, rest, _ := strings.Cut(string(text), "\nPss:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}
