package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// What may wait to be written to a client before no more is read from qmgr, and then from the client.
const (
	deliveriesAhead = 128 << 10
	answersAhead    = 1 << 20
)

// A Machine is a protocol's half of a Duplex. It does no I/O but in Greet and Read, and all its
// other methods are called under one lock.
type Machine interface {
	// Greet reads the client's opening, calls Connect, and answers. Nothing else runs meanwhile.
	Greet(client io.ReadWriter) error
	// Read waits for more from the client, and touches nothing but what it reads into.
	Read(client io.Reader) error
	// Patience is how long Read may now wait, or 0 for ever.
	Patience() time.Duration
	// Step carries out all that has been read. An error ends the client's requests.
	Step() error
	// Hear takes a frame from qmgr, which is valid until it returns. An error ends the client's requests.
	Hear(f wire.Frame) error
	// Leave gives back all that the client has, and tells it why, if there is a cause.
	// If the client has died, any message that it had may be why.
	Leave(cause error, died bool)
	// Output returns the buffer of what is yet to be written to the client. The Duplex empties it.
	Output() *[]byte
}

// A Duplex serves a client whose requests succeed or fail apart. They reach qmgr, and are answered, in order.
//
// One goroutine reads the client, one reads qmgr, and one writes to each what it did not take at once. The readers
// wait while the writers are far behind, and that bounds the memory.
type Duplex struct {
	*bridge
	machine        Machine
	writer         *wire.Writer
	client, toQmgr wire.Socket
	due            time.Time // for the read in hand

	mu       sync.Mutex
	changed  sync.Cond // qmgr has been heard, or output taken
	toWrite  sync.Cond
	qmgrGone error
	over     bool // the machine has left
	writing  bool // writeOutput has a batch
	broken   bool // the client cannot be written to
}

// NewDuplex returns a Duplex for the client on a socket. The protocol's name is for the log.
func (g Gateway) NewDuplex(protocol string, socket net.Conn, who caller.Caller) *Duplex {
	who.Forgoes = wire.WaitsAside // with which a put could overtake another
	d := &Duplex{bridge: g.newBridge(protocol, socket, who), writer: g.Uploads.NewWriter()}
	d.client = wire.NewSocket(socket)
	d.changed.L = &d.mu
	d.toWrite.L = &d.mu
	return d
}

// Serve returns when the client has had the last word, and leaves the socket open.
// The error is what ended the client's requests.
func (d *Duplex) Serve(m Machine, lobby *control.Lobby) error {
	d.machine = m
	defer d.contain()
	defer context.AfterFunc(d.gateway.Life, func() { d.stop(errStopping) })()
	defer d.closeQmgr()
	client := d.Input(d.client, func() time.Time { return d.due })
	d.due = time.Now().Add(wire.GreetingTimeout)
	err := d.greetIn(lobby, func() error {
		return m.Greet(struct {
			io.Reader
			io.Writer
		}{client, d.socket})
	})
	if err != nil {
		return err
	}
	return d.run(client)
}

func (d *Duplex) closeQmgr() {
	if d.qmgr != nil {
		_ = d.qmgr.Close()
	}
}

// NoteRefusal logs a mistake for which the client has been cut off.
func (d *Duplex) NoteRefusal(cause error) { d.noteRefusal(cause) }

// Welcome returns qmgr's.
func (d *Duplex) Welcome() wire.Welcome { return d.welcome }

func (d *Duplex) run(client io.Reader) error {
	d.toQmgr = wire.NewSocket(d.qmgr)
	life, end := context.WithCancel(context.Background())
	var output, others sync.WaitGroup
	defer others.Wait()
	defer d.closeQmgr()
	defer d.writer.Close()
	defer end()
	output.Go(d.writeOutput)
	others.Go(func() { _ = d.writer.Run(d.qmgr) }) // hearQmgr sees the same failure
	others.Go(d.hearQmgr)
	others.Go(func() { d.watch(life) })
	defer output.Wait()

	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.finish()
	err := d.readRequests(client)
	d.leave(err)
	return err
}

// readRequests has the lock, but for while it waits.
func (d *Duplex) readRequests(client io.Reader) error {
	for {
		err := d.machine.Step()
		if err == nil {
			err = d.Await(func() bool { return len(*d.machine.Output()) < answersAhead })
		}
		if err == nil {
			err = d.read(client)
		}
		if err != nil {
			return err
		}
	}
}

func (d *Duplex) read(client io.Reader) error {
	patience := d.machine.Patience()
	d.flush()
	d.mu.Unlock()
	defer d.mu.Lock()
	_ = d.writer.AwaitRoom(context.Background()) // which ends with the session
	d.due = time.Time{}
	if patience > 0 {
		d.due = time.Now().Add(patience)
	}
	err := d.machine.Read(client)
	if err != nil {
		return lostClient{err}
	}
	return nil
}

// lostClient marks a failure to read.
type lostClient struct{ error }

func (l lostClient) Unwrap() error { return l.error }

func (d *Duplex) leave(err error) {
	d.limitWrites(farewellTime)
	_, lost := errors.AsType[lostClient](err)
	stopped := d.whyStopped()
	switch {
	case errors.Is(err, ErrDisconnected):
		d.machine.Leave(nil, false)
	case stopped != nil || !lost:
		d.machine.Leave(cmp.Or(stopped, err), false)
	case errors.Is(err, os.ErrDeadlineExceeded):
		d.limitWrites(time.Second) // it is probably dead, and others want its messages
		d.machine.Leave(wire.Errorf(wire.ConnectionBroken,
			"nothing has come for %s: send heartbeats as often as Barge asks", d.machine.Patience()), true)
	default:
		d.limitWrites(time.Second)
		d.machine.Leave(nil, true)
	}
}

func (d *Duplex) finish() {
	d.over = true
	d.toWrite.Signal()
	d.changed.Broadcast()
}

// flush writes what each socket takes at once, which costs less than to wake its writer.
func (d *Duplex) flush() {
	d.writer.Push(d.toQmgr)
	output := d.machine.Output()
	if len(*output) == 0 || d.writing {
		return
	}
	n := 0
	if !d.broken {
		n = d.client.WriteNow(*output)
	}
	if n < len(*output) {
		*output = (*output)[n:]
		d.toWrite.Signal()
		return
	}
	wire.Recycle(*output)
	*output = nil
	d.changed.Broadcast()
}

// Send queues a frame for qmgr.
func (d *Duplex) Send(f wire.Frame) { d.writer.Queue(f) }

// Excuse tells qmgr that the backouts to come are no failures.
func (d *Duplex) Excuse() { d.Send(&wire.Forget{Secret: d.welcome.Ticket.Secret}) }

// Await lets the Machine hear qmgr until something is so. It is only for Step and Leave, and fails if qmgr goes first.
func (d *Duplex) Await(done func() bool) error {
	for !done() {
		if d.qmgrGone != nil {
			return d.qmgrGone
		}
		d.flush()
		if !done() {
			d.awaitChange()
		}
	}
	return nil
}

// awaitChange cuts off a client that has frozen. It is not being read, so only its untaken output shows that.
func (d *Duplex) awaitChange() {
	patience := d.machine.Patience()
	if patience > 0 {
		defer time.AfterFunc(patience, d.cutOffIfBehind).Stop()
	}
	d.changed.Wait()
}

func (d *Duplex) cutOffIfBehind() {
	d.mu.Lock()
	behind := !d.over && len(*d.machine.Output()) >= deliveriesAhead
	d.mu.Unlock()
	if behind {
		_ = d.socket.Close()
	}
}

// After calls do under the lock, after a time, unless the Machine has left by then.
func (d *Duplex) After(wait time.Duration, do func()) {
	time.AfterFunc(wait, func() {
		defer d.contain()
		d.mu.Lock()
		defer d.mu.Unlock()
		if !d.over {
			do()
			d.flush()
		}
	})
}

var errManagerGone = wire.Errorf(wire.ConnectionBroken, "the manager has stopped or restarted: connect again; "+
	"whatever has had no answer may or may not have taken effect")

func (d *Duplex) hearQmgr() {
	defer d.contain()
	cause := errManagerGone
	defer func() { d.loseQmgr(cause) }()
	reader := wire.NewLeanReader(d.toQmgr)
	for {
		f, err := reader.Next()
		if err != nil {
			return
		}
		err = d.hearArrived(f, reader)
		if err != nil {
			cause = err
			return
		}
	}
}

// hearArrived takes f and the frames that arrived with it. It fails if qmgr has ended the session.
func (d *Duplex) hearArrived(f wire.Frame, reader *wire.Reader) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for err == nil && !d.over {
		done, isDone := f.(*wire.Done)
		if isDone && done.Request == 0 {
			return done.Err()
		}
		refusal := d.machine.Hear(f)
		if refusal != nil {
			d.stop(refusal)
		}
		if !reader.Ready() {
			break
		}
		f, err = reader.Next()
	}
	d.flush()
	d.changed.Broadcast()
	for len(*d.machine.Output()) >= deliveriesAhead && !d.over {
		d.changed.Wait()
	}
	return err
}

func (d *Duplex) loseQmgr(cause error) {
	d.stop(cause)
	d.writer.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.qmgrGone = cause
	d.changed.Broadcast()
}

// writeOutput goes on when the client cannot be written to, since the last requests of one that has left
// are still to be carried out.
func (d *Duplex) writeOutput() {
	defer d.contain()
	for {
		batch := d.takeOutput()
		if len(batch) == 0 {
			return
		}
		if !d.broken {
			_, err := d.socket.Write(batch)
			d.broken = err != nil
		}
		wire.Recycle(batch)
	}
}

// takeOutput returns nothing once the Machine has left and all is written.
func (d *Duplex) takeOutput() []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writing = false
	output := d.machine.Output()
	for len(*output) == 0 && !d.over {
		d.toWrite.Wait()
		output = d.machine.Output()
	}
	batch := *output
	d.writing = true
	*output = nil
	d.changed.Broadcast()
	return batch
}
