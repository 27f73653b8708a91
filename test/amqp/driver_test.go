//go:build system

package amqp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

// A library is a client, with a program in testdata that drives it. The program's argument is its settings, and its
// first line is "ok" once it has connected. It then reads commands, and answers each with a line. The answer is
// "ok" unless another is shown here, or "error" and the AMQP condition.
//
//	sender ADDRESS [settled]             attaches the link that sends
//	receiver ADDRESS [settled|second]    attaches the link that receives, with no credit; ADDRESS may be "dynamic"
//	                                     -> the source's address
//	send TEXT [REPLY-TO]                 sends a durable message -> accepted, rejected CONDITION, or sent if settled
//	credit N                             adds to the receiver's credit
//	drain                                waits until the manager has given up the credit
//	receive                              waits for a message -> TEXT DELIVERY-COUNT [REPLY-TO]
//	settle OUTCOME                       settles the oldest received; with "second", waits for the manager to settle
//	send-sample NAME                     sends a message with every type, and that kind of body -> as send
//	receive-sample NAME                  receives and accepts one -> same, or how it differs
//	close                                closes the connection, and waits for the answer
//
// An OUTCOME is accepted, released, rejected, or a kind of modified: modified, failed or undeliverable.
type library struct {
	name    string
	command func(t *testing.T, settings string) *exec.Cmd
}

var libraries = []library{
	{"Proton", func(t *testing.T, settings string) *exec.Cmd {
		return python(t, "testdata/proton/driver.py", settings)
	}},
	{"rhea", func(t *testing.T, settings string) *exec.Cmd {
		return program(t, "node", "testdata/rhea/driver.js", settings)
	}},
	{"go-amqp", func(t *testing.T, settings string) *exec.Cmd {
		driver := os.Getenv("GO_AMQP")
		require.NotEmpty(t, driver, "GO_AMQP must name the program in testdata/go-amqp: `make test-system` sets it")
		return program(t, driver, settings)
	}},
}

// withEachLibrary runs a subtest for each, in parallel.
func withEachLibrary(t *testing.T, test func(*testing.T, library)) {
	t.Parallel()
	for _, l := range libraries {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

// settings say how a driver connects.
type settings struct {
	Address     string `json:"address"`
	Mechanism   string `json:"mechanism"` // of SASL, or empty for none
	User        string `json:"user"`
	Password    string `json:"password"`
	CA          string `json:"ca"` // if not empty, it uses TLS
	Certificate string `json:"certificate"`
	IdleMillis  int    `json:"idle"` // how long a silence it bears, if not 0; it advertises half
}

func anonymous(address string) settings { return settings{Address: address, Mechanism: "ANONYMOUS"} }

func (m manager) anonymousOverTLS() settings {
	return settings{Address: m.overTLS, Mechanism: "ANONYMOUS", CA: m.authority.CA}
}

// A driver is a library's program, running.
type driver struct {
	*harness.Background
	t       *testing.T
	answers *bufio.Scanner
}

func (l library) start(t *testing.T, s settings) driver {
	argument, err := json.Marshal(s)
	require.NoError(t, err)
	cmd := l.command(t, string(argument))
	answers, err := cmd.StdoutPipe()
	require.NoError(t, err)
	d := driver{harness.StartInBackground(t, cmd), t, bufio.NewScanner(answers)}
	t.Cleanup(func() {
		_ = cmd.Wait() // its context has killed it
		if t.Failed() {
			t.Logf("the end of what %s said:\n%s", l.name, tail(d.Errors.String()))
		}
	})
	return d
}

func (l library) connect(t *testing.T, s settings) driver {
	t.Helper()
	d := l.start(t, s)
	require.Equal(t, "ok", d.answer())
	return d
}

func tail(text string) string { return text[max(0, len(text)-8000):] }

func (d driver) answer() string {
	d.t.Helper()
	require.True(d.t, d.answers.Scan(), "the client has ended")
	return d.answers.Text()
}

func (d driver) ask(format string, args ...any) string {
	d.t.Helper()
	d.Feed(fmt.Sprintf(format, args...) + "\n")
	return d.answer()
}

func (d driver) expect(command, answer string) {
	d.t.Helper()
	require.Equal(d.t, answer, d.ask("%s", command), command)
}

// do gives commands whose answer must be "ok".
func (d driver) do(commands ...string) {
	d.t.Helper()
	for _, command := range commands {
		d.expect(command, "ok")
	}
}

// receiveFrom attaches the receiver, and checks that the manager names the same source.
func (d driver) receiveFrom(address, mode string) {
	d.t.Helper()
	d.expect("receiver "+address+" "+mode, address)
}

// take asks for one message, and checks its text and delivery count.
func (d driver) take(want string) {
	d.t.Helper()
	d.do("credit 1")
	d.expect("receive", want)
}
