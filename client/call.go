package client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/bargemq/barge/ipc/wire"
)

// A call collects the answers that carry one request's number.
type call struct {
	link    *link
	request uint64
	arrived chan struct{}
	stream  atomic.Pointer[stream] // set if the request is a Receive

	mu      sync.Mutex
	answers []answer
	taken   int
	refusal error // the first
}

// An answer is a Stored, a Delivery, a Done, or one of the rarer frames.
type answer struct {
	id         ID
	persistent bool
	duplicate  bool
	unheard    bool
	more       uint16 // see wire.Stored
	message    *Message
	other      wire.Frame
	err        error
}

// frameIn returns the frame that a request is answered by, if it was.
func frameIn[F wire.Frame](a answer, err error) (F, error) {
	f, ok := a.other.(F)
	switch {
	case err != nil:
	case a.err != nil:
		err = a.err
	case !ok:
		err = public(wire.Unexpected(a.other))
	}
	return f, err
}

func (l *link) newNumber() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	return l.last
}

func (l *link) open() *call {
	opened := &call{link: l, request: l.newNumber(), arrived: make(chan struct{}, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[opened.request] = opened
	return opened
}

func (call *call) forget() {
	call.mu.Lock()
	for _, a := range call.answers[call.taken:] {
		if a.message != nil {
			a.message.stopLoading()
		}
	}
	call.mu.Unlock()
	call.link.mu.Lock()
	defer call.link.mu.Unlock()
	delete(call.link.calls, call.request)
}

// abandon has the manager close whatever the call opened, and does not wait.
func (call *call) abandon() {
	call.forget()
	call.link.send(&wire.Close{Request: call.request, Stream: call.request})
}

func (call *call) add(answers ...answer) {
	call.mu.Lock()
	defer call.mu.Unlock()
	if call.taken > len(call.answers)/2 {
		kept := copy(call.answers, call.answers[call.taken:])
		clear(call.answers[kept:])
		call.answers, call.taken = call.answers[:kept], 0
	}
	call.answers = append(call.answers, answers...)
	for i := 0; i < len(answers) && call.refusal == nil; i++ {
		call.refusal = answers[i].err
	}
	call.signal()
}

// putBack makes a the next answer again.
func (call *call) putBack(a answer) {
	call.mu.Lock()
	defer call.mu.Unlock()
	call.answers = slices.Insert(call.answers, call.taken, a)
	call.signal()
}

func (call *call) refused() error {
	call.mu.Lock()
	defer call.mu.Unlock()
	return call.refusal
}

func (call *call) signal() {
	select {
	case call.arrived <- struct{}{}:
	default:
	}
	if call.link.readingFor.Load() == call {
		call.link.interrupt()
	}
}

func (call *call) takeSignal() bool {
	select {
	case <-call.arrived:
		return true
	default:
		return false
	}
}

func (call *call) take() (a answer, ok bool) {
	call.mu.Lock()
	defer call.mu.Unlock()
	if call.taken == len(call.answers) {
		return a, false
	}
	a, call.answers[call.taken] = call.answers[call.taken], answer{}
	if call.taken++; call.taken < len(call.answers) {
		call.signal() // there may be another waiter
	}
	return a, true
}

// next waits for an answer, or once ctx has ended takes one that has come. Its error says why none did.
func (call *call) next(ctx context.Context) (answer, error) {
	for late := false; ; {
		broken := call.link.broken()
		if a, ok := call.take(); ok {
			return a, nil
		} else if broken != nil {
			return a, broken
		} else if late {
			return a, context.Cause(ctx)
		}
		if late = ctx.Err() != nil; late {
			call.poll()
		} else {
			call.await(ctx)
		}
	}
}
