// Package mqclient puts and gets through a listener in the classic protocol, as the old client of that
// name did. It is barge classic.
package mqclient

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/produce"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/wire"
)

// A Call is one put or get.
type Call struct {
	Address string // the listener's HOST or HOST:PORT
	Queue   string
	Type    int64         // to put, or to select as msgrcv does
	File    string        // to put, or to append to; "" and - are standard input or output
	Lines   bool          // end each message that is got with a newline
	Wait    time.Duration // for a get's first message, or 0 for ever
	Timeout time.Duration // for an unresponsive listener
}

var errReset = errors.New("the listener refused the request, or failed: " +
	"the classic protocol gives no reason, so see the manager's log")

// Put sends the input as one message, and returns once it is stored.
func Put(c Call) error {
	if c.Type < 1 {
		return exit.Usagef("--type %d is not valid: use 1 or more", c.Type)
	}
	input, err := produce.Source{File: c.File}.Open()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	data, err := io.ReadAll(io.LimitReader(input, classic.MaxData+1))
	if err != nil {
		return err
	}
	conn, err := c.send(classic.Put, data)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// The listener closes in order only once the message is stored.
	closeErr := c.finishSending(conn)
	n, err := conn.Read(make([]byte, 1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Errorf(wire.OutcomeUnknown,
			"the message is not stored after %s, and may yet be: the queue may be full", c.Timeout)
	case n > 0:
		return fmt.Errorf("%s does not speak the classic protocol", c.hostPort())
	case closeErr != nil || !errors.Is(err, io.EOF):
		return errReset
	}
	return nil
}

// Get waits for a message, and writes it and whatever else is queued. They have left the queue by then.
func Get(c Call) error {
	if c.File == "" || c.File == "-" {
		return c.getInto(os.Stdout)
	}
	out, err := os.OpenFile(c.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	err = c.getInto(out)
	return errors.Join(err, out.Close())
}

func (c Call) getInto(out *os.File) error {
	conn, err := c.send(classic.Get, nil)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if c.Wait > 0 {
		// Closing our side ends the wait, and still lets through a message that was on its way.
		timer := time.AfterFunc(c.Wait, func() { _ = c.finishSending(conn) })
		defer timer.Stop()
	}
	frames := bufio.NewReader(conn)
	for got := 0; ; got++ {
		f, err := classic.Read(frames, config.Layout64)
		switch {
		case errors.Is(err, io.EOF) && got == 0:
			return exit.NoMessageOn(c.Queue)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%w (%w)", errReset, err)
		}
		if c.Lines {
			f.Data = append(f.Data, '\n')
		}
		if _, err := out.Write(display.SafeFor(out, f.Data)); err != nil {
			return err
		}
		_ = conn.SetReadDeadline(time.Now().Add(c.Timeout))
	}
}

// send connects, and sends one frame.
func (c Call) send(op classic.Op, data []byte) (*net.TCPConn, error) {
	frame := classic.Frame{Op: op, Queue: c.Queue, Type: c.Type, Data: data}
	request, err := frame.Encode()
	if err != nil {
		return nil, exit.Usagef("%v", err)
	}
	conn, err := net.DialTimeout("tcp", c.hostPort(), c.Timeout)
	if err != nil {
		return nil, wire.Errorf(wire.Unavailable, "cannot reach a listener at %s: %v", c.hostPort(), err)
	}
	if _, err := conn.Write(request); err != nil {
		return nil, errors.Join(errReset, conn.Close())
	}
	return conn.(*net.TCPConn), nil
}

// finishSending closes our side, and gives the listener the timeout in which to answer.
func (c Call) finishSending(conn *net.TCPConn) error {
	return errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(c.Timeout)))
}

func (c Call) hostPort() string {
	if _, _, err := net.SplitHostPort(c.Address); err != nil {
		return net.JoinHostPort(strings.Trim(c.Address, "[]"), classic.DefaultPort)
	}
	return c.Address
}
