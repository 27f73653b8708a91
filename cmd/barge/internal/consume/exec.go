package consume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
	"github.com/bargemq/barge/internal/backoff"
)

// A job is a get of one message, for the command. Its getter is interrupted by another job's failure too.
type job struct {
	getter
	signaled context.Context // ends at a real interrupt
}

func isCommandFailure(err error) bool {
	_, exited := errors.AsType[*exec.ExitError](err)
	return exited || errors.Is(err, errTimeLimit)
}

// settle ends the job's stream, given the outcome of its run.
func (j *job) settle(m *client.Message, outcome error) error {
	end := j.receiver.Decline // the command has succeeded, or has not run
	if isCommandFailure(outcome) {
		end = j.receiver.Close
		if !j.stoppedTogether(outcome) {
			_ = j.receiver.Backout(m) // if this fails, the connection's end has done it
		}
	}
	if err := j.dog.During(end); err != nil {
		return exit.MayRepeat(
			fmt.Errorf("the command has dealt with message %s, which may be delivered again: %w", m.ID, err))
	}
	return nil
}

// fetchOne starts a stream of one message, and leaves it open.
func (g *getter) fetchOne() (*client.Message, error) {
	waiting := g.Wait > 0
	for {
		g.receive(1, waiting)
		m, err := g.next(waiting, nil)
		if !errors.Is(err, errWaitOver) {
			return m, err
		}
		_ = g.receiver.Close(ended)
		waiting = false // only the manager can say that the queue is empty
	}
}

// stoppedTogether reports whether the command and this process have both been told to stop, as a whole service is.
func (j *job) stoppedTogether(err error) bool {
	failure, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return false
	}
	status := failure.Sys().(syscall.WaitStatus)
	killedBy := status.Signal()
	if status.Exited() { // a shell exits with 128 more than the signal that killed its child
		killedBy = syscall.Signal(status.ExitStatus() - 128)
	}
	if !interrupt.IsStop(killedBy) {
		return false
	}
	backoff.Sleep(j.signaled, interrupt.Grace) // our signal may come second
	return j.signaled.Err() != nil
}

// runFor runs the command for m, and acknowledges m if that succeeds.
func (g *getter) runFor(m *client.Message) error {
	saved, err := g.Saver.Save(m, g.dog)
	if err != nil {
		return fmt.Errorf("the message stays on %s: %w", g.Queue, err)
	}
	env, err := g.environment(m, saved)
	if err != nil {
		return err
	}
	body, err := inMemoryFile(m.Body)
	if err != nil {
		return fmt.Errorf("the message stays on %s: cannot pass on its body: %w", g.Queue, err)
	}
	defer func() { _ = body.Close() }()
	command := exec.Command(g.Command[0], g.Command[1:]...)
	command.Stdin = body
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	command.Env = env
	// Ctrl-C lets it finish. But if we die, the message goes to someone else, so it must stop.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := runWithin(command, g.TimeLimit); err != nil {
		return fmt.Errorf("%s failed, so the message is backed out: %w", g.Command[0], err)
	}
	if err := g.receiver.Ack(m); err != nil {
		return exit.MayRepeat(fmt.Errorf("the command has dealt with message %s, but %w", m.ID, err))
	}
	return nil
}

// inMemoryFile has all of data in it before anyone reads it. A pipe would give its
// reader a clean end wherever we had got to, if we were killed.
func inMemoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("barge-body", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "the body")
	_, err = file.Write(data)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
