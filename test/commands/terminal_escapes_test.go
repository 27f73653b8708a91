package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// unruly would set the title, clear the screen twice over, and reverse what follows.
const unruly = "<\x1b]0;title\a\x1b[2J\u009b2J\u202e\u2066\x7f\r>"

// openTerminal returns the two ends of a pseudo-terminal: the user's, and the program's.
func openTerminal(t *testing.T) (user, terminal *os.File) {
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	number, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	require.NoError(t, errors.Join(err, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0)))
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return user, terminal
}

// startOnTerminal starts cmd, and returns a wait for all that it showed.
func startOnTerminal(t *testing.T, cmd *exec.Cmd) (screen func() string) {
	user, terminal := openTerminal(t)
	cmd.Stdout = terminal
	cmd.Stderr = terminal
	cmd.Env = append(os.Environ(), "NO_COLOR=1")
	require.NoError(t, errors.Join(cmd.Start(), terminal.Close()))
	shown := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(user) // it ends in EIO, once no process has the terminal
		_ = user.Close()
		shown <- strings.ReplaceAll(string(text), "\r\n", "\n")
	}()
	return func() string { return <-shown }
}

// requireInert wants the unruly text to be there, and spelled out.
func requireInert(t *testing.T, screen string, what any) {
	t.Helper()
	require.Regexp(t, `\A[ -~\n\t]*\z`, screen, what)
	require.Contains(t, screen, `u202e`, what)
}

func TestNothingThatUsersWroteDrivesATerminal(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := harness.NewManager(t, harness.Receiver(address, "127.0.0.1")+"[[queue]]\nname = 'K'"+harness.KernelKeys()+
		"[[queue]]\nname = 'ONCE'\nbackout_threshold = 1\ndescription = \"\\u202e\"\n")
	var log func() string
	m.Launch = func(cmd *exec.Cmd) error {
		log = startOnTerminal(t, cmd)
		return nil
	}
	m.MustStart()
	message := client.Message{
		Body: []byte(unruly + "\x9b"), CorrelID: []byte(unruly), Properties: map[string]string{"note": unruly},
	}
	for _, queue := range []string{"Q", "Q", "Q", "ONCE"} {
		_, err := m.Dial().Put(harness.Context(t), queue, message)
		require.NoError(t, err)
	}
	m.KernelProgram("K").SendEach(1, unruly)
	harness.Run(t, m.Command("get", "ONCE", "--exec", "--", "false")).RequireFailure(t, 1, "backed out")
	m.AwaitDepth(config.DeadLetterQueue, 1)
	stranger, err := net.Dial("tcp", address)
	require.NoError(t, err)
	_, err = wire.Greet(harness.Context(t), stranger, wire.Hello{Role: wire.RoleSender, Name: unruly, Manager: unruly})
	require.Error(t, err)
	require.NoError(t, stranger.Close())
	key, _ := json.Marshal(unruly)
	require.NoError(t, m.Define("include = ["+strings.ReplaceAll(string(key), "\x7f", "")+"]"))
	harness.Run(t, m.Command("reload"))
	m.Barge("queue", "define", "R")
	m.AwaitLog("set queue R")

	for _, command := range []string{
		"browse Q", "browse Q --all --lines", "browse Q --json", "browse K", "browse " + config.DeadLetterQueue,
		"get Q", "get Q --json",
		"queue show ONCE", "queue show ONCE --json", "queue list --json", "dump", "status", "status --json", "doctor",
		"doctor --json",
		"logs", "logs --json", "reload", "check", "check --json", "put " + unruly + " x", "apply " + unruly,
		"--" + unruly, "ipcrm " + unruly,
	} {
		cmd := m.Command(strings.Split(command, " ")...)
		requireInert(t, startOnTerminal(t, cmd)(), command)
		_ = cmd.Wait() // many of them fail
	}

	var shown struct{ Properties map[string]string }
	require.NoError(t, json.Unmarshal([]byte(m.Barge("browse", "Q", "--json")), &shown))
	require.Equal(t, message.Properties, shown.Properties)
	require.Equal(t, string(message.Body), m.Barge("browse", "Q"))
	require.Equal(t, string(message.Body), m.Barge("get", "Q"))

	require.NoError(t, m.Stop())
	screen := log()
	requireInert(t, screen, "the log of barge run")
	require.Regexp(t, `\d\d:\d\d:\d\d INF qmgr opened the store`, screen)
}
