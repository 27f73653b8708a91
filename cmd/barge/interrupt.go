package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// interruptGrace is how long an interrupted command waits for answers that are on their way.
const interruptGrace = time.Second

var stopSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// An interruption is the error of a command that a signal has cut short.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string { return "interrupted by " + unix.SignalName(i.signal) }

// resend ends the process by the signal, so that a shell stops its loop too.
func (i interruption) resend() {
	signal.Reset(i.signal)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), i.signal) // or else the caller exits
}

// interrupts let a command say how far it has got before a signal ends it.
// The cause of each context is an interruption.
type interrupts struct {
	first      context.Context // ends at the first signal
	afterGrace context.Context // ends interruptGrace later
	second     context.Context // ends at another signal after that
	unread     chan os.Signal
}

// catchInterrupts leaves alone a signal that is ignored, as under nohup, unless it is named.
func catchInterrupts(evenIfIgnored ...syscall.Signal) *interrupts {
	first, endFirst := context.WithCancelCause(context.Background())
	second, endSecond := context.WithCancelCause(context.Background())
	afterGrace, endGrace := context.WithCancelCause(context.Background())
	i := &interrupts{first: first, afterGrace: afterGrace, second: second, unread: make(chan os.Signal, 1)}
	signals := make(chan os.Signal, 1)
	for _, s := range stopSignals {
		if !signal.Ignored(s) || slices.Contains(evenIfIgnored, s) {
			signal.Notify(signals, s)
			signal.Notify(i.unread, s)
		}
	}
	go func() {
		cause := interruption{(<-signals).(syscall.Signal)}
		endFirst(cause)
		time.Sleep(interruptGrace)
		endGrace(cause)
		if len(signals) > 0 { // timeout(1) sends each signal twice
			<-signals
		}
		<-signals
		endSecond(cause)
		signal.Stop(signals)
		signal.Stop(i.unread)
	}()
	return i
}

// check returns the interruption if a signal has come, even one that Go has yet to pass on.
// Call it at most once.
func (i *interrupts) check() error {
	signal.Stop(i.unread) // which waits for those
	if len(i.unread) > 0 {
		<-i.first.Done()
	}
	return context.Cause(i.first)
}
