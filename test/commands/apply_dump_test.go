package commands

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

// terminalWith returns a terminal at which text has been typed.
func terminalWith(t *testing.T, text string) *os.File {
	keyboard, terminal := openTerminal(t)
	t.Cleanup(func() { require.NoError(t, errors.Join(terminal.Close(), keyboard.Close())) })
	_, err := keyboard.WriteString(text)
	require.NoError(t, err)
	return terminal
}

func TestReplaceAsksOnATerminalAndIsWholeOrNothing(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "")
	file := harness.WriteFile(t, "queues",
		"QUEUE a MSGPSIST(yes) REPLACE(prompt); QUEUE b MSGPSIST(yes) REPLACE(prompt);")
	m.Barge("apply", file)
	m.Barge("put", "a", "--lines", "1\n2")
	m.Barge("put", "b", "1")
	require.Contains(t, m.Barge("apply", file, "--dry-run"),
		"would ask whether to replace queue a, and delete its 2 messages")
	require.Contains(t, harness.Run(t, m.Command("apply", file)).Stderr, "nobody has said yes on a terminal")

	apply := m.Command("apply", file)
	apply.Stdin = terminalWith(t, "n\nyes\n")
	require.Contains(t, harness.Run(t, apply).Stderr, "replace queue a, and delete its 2 messages? [y/N] replace "+
		"queue b, and delete its 1 message? [y/N] deleted 1 message from queue b")
	m.KillRole(admin.RoleQmgr)
	require.Equal(t, []int{2, 0}, []int{m.Depth("a"), m.Depth("b")})

	before := m.Barge("dump")
	m.Barge("put", "b", "held")
	_, err := m.Dial().Receive("b", client.ReceiveOptions{}).Next(harness.Context(t))
	require.NoError(t, err)
	for text, want := range map[string]string{
		"QUEUE b REPLACE(yes);":                        "holding messages of queue b",
		"QUEUE SYSTEM.DEAD.LETTER.QUEUE REPLACE(yes);": "could lose messages",
		"QUEUE c MAXDEPTH(x);":                         ":1:51: ",
	} {
		o := harness.Run(t, m.Command("apply",
			harness.WriteFile(t, "f.registry", "QUEUE new; QUEUE a REPLACE(yes); "+text)))
		require.Contains(t, o.Stderr, want)
		require.NotZero(t, o.Status)
	}
	require.Equal(t, before, m.Barge("dump"))
	require.Equal(t, 2, m.Depth("a"))
}

func TestIncludedRegistryIsDeclaredAndNeverPurges(t *testing.T) {
	t.Parallel()
	file := harness.WriteFile(t, "q.registry", "USER a a; QUEUE q MSGPSIST(yes) PRIVILEGES(a=D) REPLACE(yes);")
	m := harness.StartManager(t, fmt.Sprintf("include = [%q]", file))
	m.Barge("put", "q", "kept")
	require.Contains(t, harness.Run(t, m.Command("reload")).Stderr, "REPLACE(yes) is ignored in an included file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.Contains(t, harness.Run(t, m.Command("reload")).Stderr, "removed grant a on q")
	require.Equal(t, "kept", m.Barge("get", "q"))
}

func TestLargeDumpAppliesToAnotherManager(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	for n := range 8000 {
		fmt.Fprintf(&file, "[[queue]]\nname = 'Q%d'\ndescription = '%0200d'\n", n, n)
	}
	dump := harness.StartPlainManager(t, "name = 'SAME'\n"+file.String()).Barge("dump", "--timeout", "2m")
	other := harness.StartPlainManager(t, "")
	require.Greater(t, len(dump), admin.MaxPiece)
	other.Barge("apply", harness.WriteFile(t, "dump", dump), "--timeout", "2m")
	require.Equal(t, dump, other.Barge("dump", "--timeout", "2m"))
}
