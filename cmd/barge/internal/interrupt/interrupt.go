// Package interrupt turns SIGINT, SIGTERM and SIGHUP into contexts, so that a command can finish
// a step, and say how far it has got, before a signal ends it.
package interrupt

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Grace is how long an interrupted command waits for answers that are on their way.
const Grace = time.Second

var stopSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// IsStop reports whether s is one of the signals that ask a process to stop.
func IsStop(s syscall.Signal) bool { return slices.Contains(stopSignals, s) }

// Error is the error of a command that a signal has cut short.
type Error struct{ number syscall.Signal }

func (e Error) Error() string { return "interrupted by " + unix.SignalName(e.number) }

// Caused reports whether err is or wraps an Error.
func Caused(err error) bool {
	_, ok := errors.AsType[Error](err)
	return ok
}

// Resend ends the process by the signal that caused err, so that a shell stops its loop too.
// It returns if there was none, or if the signal is ignored.
func Resend(err error) {
	if e, ok := errors.AsType[Error](err); ok {
		signal.Reset(e.number)
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), e.number)
	}
}

// Signals are the stages of an interrupt. The cause of each context is an Error.
type Signals struct {
	First      context.Context // ends at the first signal
	AfterGrace context.Context // ends Grace later
	Second     context.Context // ends at another signal after that

	unread chan os.Signal
}

// Catch starts to catch the signals. It leaves alone one that is ignored, as under nohup, unless it is named.
func Catch(evenIfIgnored ...syscall.Signal) *Signals {
	first, endFirst := context.WithCancelCause(context.Background())
	afterGrace, endGrace := context.WithCancelCause(context.Background())
	second, endSecond := context.WithCancelCause(context.Background())
	s := &Signals{First: first, AfterGrace: afterGrace, Second: second, unread: make(chan os.Signal, 1)}
	caught := make(chan os.Signal, 1)
	for _, number := range stopSignals {
		if !signal.Ignored(number) || slices.Contains(evenIfIgnored, number) {
			signal.Notify(caught, number)
			signal.Notify(s.unread, number)
		}
	}
	go func() {
		cause := Error{(<-caught).(syscall.Signal)}
		endFirst(cause)
		time.Sleep(Grace)
		endGrace(cause)
		if len(caught) > 0 { // timeout(1) sends each signal twice
			<-caught
		}
		<-caught
		endSecond(cause)
		signal.Stop(caught)
		signal.Stop(s.unread)
	}()
	return s
}

// Check returns an Error if a signal has come, even one that Go has yet to pass on. Call it at most once.
func (s *Signals) Check() error {
	signal.Stop(s.unread) // which waits until pending signals are delivered
	if len(s.unread) > 0 {
		<-s.First.Done()
	}
	return context.Cause(s.First)
}
