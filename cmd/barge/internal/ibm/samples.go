package ibm

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/internal/bodytext"
)

const (
	// statusSampleUsage is IBM's, for a queue's name that is missing.
	statusSampleUsage = 99
	// sampleWait is how long amqsget waits for each message.
	sampleWait = 15 * time.Second
	// longestLine is the longest message that Barge takes.
	longestLine = 100 << 20
)

// IBM's reason codes, where Barge has none or another.
const (
	reasonTooBig      = 2031
	reasonManagerName = 2058
	reasonUnexpected  = 2195
	reasonNoHost      = 2538
	firstOwnReason    = 9000
)

// A sample is amqsput or amqsget. As IBM's do, it exits 0 once it has connected, whatever fails after that.
type sample struct {
	name   string
	access client.Access
	use    string // what the queue is opened for
	work   func(conn *client.Conn, queue string)
}

var (
	putSample = sample{"AMQSPUT0", client.ToDeliver, "output", putLines}
	getSample = sample{"AMQSGET0", client.ToFetch, "input", printMessages}
)

// Amqsput puts each line of standard input, up to the first that is empty.
func Amqsput(args []string) int { return putSample.run(args, os.Getenv("MQSERVER") != "") }

// Amqsputc is Amqsput, always over the network.
func Amqsputc(args []string) int { return putSample.run(args, true) }

// Amqsget prints and removes messages, until none has come for 15 seconds.
func Amqsget(args []string) int { return getSample.run(args, os.Getenv("MQSERVER") != "") }

// Amqsgetc is Amqsget, always over the network.
func Amqsgetc(args []string) int { return getSample.run(args, true) }

func (s sample) run(args []string, remote bool) int {
	say("Sample %s start", s.name)
	if len(args) == 0 {
		say("Required parameter missing - queue name")
		return statusSampleUsage
	}
	if len(args) > 2 {
		display.Notef("Barge's samples take a queue and a manager, and no options: leave out %q", args[2])
		return statusSampleUsage
	}
	c := commandLine{operands: args}
	queue := c.operand(0)
	conn, err := connect(strings.TrimSpace(c.operand(1)), remote)
	if err != nil {
		return reportCall("MQCONNX", err) // of which the shell sees the low byte
	}
	defer func() { _ = conn.Close() }()
	if s.access == client.ToDeliver {
		say("target queue is %s", queue)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	handle, err := conn.Open(ctx, queue, s.access)
	if err != nil {
		reportCall("MQOPEN", err)
		say("unable to open queue for %s", s.use)
	} else {
		s.work(conn, handle.Name())
	}
	say("Sample %s end", s.name)
	return 0
}

func connect(name string, remote bool) (*client.Conn, error) {
	mgr, err := sampleManager(name, remote)
	if f, ok := errors.AsType[failure](err); ok {
		return nil, &client.Error{Reason: reasonManagerName, Text: f.cause}
	}
	if err != nil {
		return nil, err
	}
	conn, err := mgr.Dial()
	switch {
	case remote && errors.Is(err, client.ErrUnavailable):
		return nil, &client.Error{Reason: reasonNoHost, Text: err.Error()}
	case err == nil && remote && !isAny(name) && conn.Manager() != name:
		_ = conn.Close()
		text := fmt.Sprintf("the manager there is %s, not %s: correct the name, or leave it out", conn.Manager(), name)
		return nil, &client.Error{Reason: reasonManagerName, Text: text}
	}
	return conn, err
}

func sampleManager(name string, remote bool) (*manager.Handle, error) {
	user := os.Getenv("MQSAMP_USER_ID")
	if remote {
		return server(user)
	}
	if user != "" { // or the password would be put as a message
		return nil, &client.Error{
			Reason: client.ErrNotAuthorised.Reason,
			Text:   "a local caller is its own system user: unset MQSAMP_USER_ID, or set MQSERVER",
		}
	}
	l, err := find(name)
	return l.handle(), err
}

// reportCall prints IBM's line for a call that has failed, with the cause on standard error, and returns the reason.
func reportCall(verb string, err error) int {
	reason := reasonUnexpected
	e, known := errors.AsType[*client.Error](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		reason = client.ErrConnectionBroken.Reason
	case known && e.Reason > 0 && e.Reason < firstOwnReason:
		reason = e.Reason
	}
	say("%s ended with reason code %d", verb, reason)
	display.Notef("%v", err)
	return reason
}

func putLines(conn *client.Conn, queue string) {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, longestLine+1)
	lines.Split(splitAtNewline)
	for lines.Scan() && len(lines.Bytes()) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		_, err := conn.Put(ctx, queue, client.Message{Body: lines.Bytes(), Format: bodytext.StringFormat})
		cancel()
		if err != nil {
			reportCall("MQPUT", err)
			return
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		text := fmt.Sprintf("a line has over %d MiB: shorten it", longestLine>>20)
		reportCall("MQPUT", &client.Error{Reason: reasonTooBig, Text: text})
	case err != nil:
		reportCall("MQPUT", err)
	}
}

// splitAtNewline keeps a carriage return, which bufio.ScanLines would drop.
func splitAtNewline(data []byte, atEOF bool) (advance int, line []byte, err error) {
	line, _, found := bytes.Cut(data, []byte("\n"))
	switch {
	case found:
		return len(line) + 1, line, nil
	case atEOF && len(data) > 0:
		return len(data), data, nil
	}
	return 0, nil, nil
}

func printMessages(conn *client.Conn, queue string) {
	err := printMessage(conn, queue)
	for err == nil {
		err = printMessage(conn, queue)
	}
	if errors.Is(err, client.ErrNoMessage) {
		say("no more messages")
		return
	}
	reportCall("MQGET", err)
}

// printMessage removes a message only once it is printed, so that a closed pipe loses none.
func printMessage(conn *client.Conn, queue string) error {
	getting, cancelGet := context.WithTimeout(context.Background(), sampleWait+patience)
	defer cancelGet()
	tx := conn.Begin()
	m, err := tx.Get(getting, queue, sampleWait)
	if err != nil {
		return err
	}
	body := m.Body
	if text, ok := m.Text(); ok && m.CCSID != 0 {
		body = []byte(text)
	}
	_, err = fmt.Printf("message <%s>\n", display.SafeFor(os.Stdout, body))
	ending, cancelEnd := context.WithTimeout(context.Background(), patience)
	defer cancelEnd()
	if err != nil {
		return errors.Join(err, tx.Backout(ending))
	}
	return tx.Commit(ending)
}
