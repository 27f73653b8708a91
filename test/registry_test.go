package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
)

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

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
	m := startManager(t, "")
	file := writeFile(t, "queues", "QUEUE a MSGPSIST(yes) REPLACE(prompt); QUEUE b MSGPSIST(yes) REPLACE(prompt);")
	m.barge("apply", file)
	m.barge("put", "a", "--lines", "1\n2")
	m.barge("put", "b", "1")
	require.Contains(t, m.barge("apply", file, "--dry-run"), "would ask whether to replace queue a, and delete its 2 messages")
	require.Contains(t, run(t, m.Command("apply", file)).stderr, "nobody has said yes on a terminal")

	apply := m.Command("apply", file)
	apply.Stdin = terminalWith(t, "n\nyes\n")
	require.Contains(t, run(t, apply).stderr, "replace queue a, and delete its 2 messages? [y/N] replace queue b, and delete its 1 message? [y/N] deleted 1 message from queue b")
	m.kill(admin.RoleQmgr)
	require.Equal(t, []int{2, 0}, []int{m.depth("a"), m.depth("b")})

	before := m.barge("dump")
	m.barge("put", "b", "held")
	_, err := m.dial().Receive("b", client.ReceiveOptions{}).Next(patient(t))
	require.NoError(t, err)
	for text, want := range map[string]string{
		"QUEUE b REPLACE(yes);":                        "holding messages of queue b",
		"QUEUE SYSTEM.DEAD.LETTER.QUEUE REPLACE(yes);": "could lose messages",
		"QUEUE c MAXDEPTH(x);":                         ":1:51: ",
	} {
		o := run(t, m.Command("apply", writeFile(t, "f.registry", "QUEUE new; QUEUE a REPLACE(yes); "+text)))
		require.Contains(t, o.stderr, want)
		require.NotZero(t, o.status)
	}
	require.Equal(t, before, m.barge("dump"))
	require.Equal(t, 2, m.depth("a"))
}

func TestIncludedRegistryIsDeclaredAndNeverPurges(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "q.registry", "USER a a; QUEUE q MSGPSIST(yes) PRIVILEGES(a=D) REPLACE(yes);")
	m := startManager(t, fmt.Sprintf("include = [%q]", file))
	m.barge("put", "q", "kept")
	require.Contains(t, run(t, m.Command("reload")).stderr, "REPLACE(yes) is ignored in an included file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.Contains(t, run(t, m.Command("reload")).stderr, "removed grant a on q")
	require.Equal(t, "kept", m.barge("get", "q"))
}

func TestLargeDumpAppliesToAnotherManager(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	for n := range 8000 {
		fmt.Fprintf(&file, "[[queue]]\nname = 'Q%d'\ndescription = '%0200d'\n", n, n)
	}
	dump, other := startPlainManager(t, "name = 'SAME'\n"+file.String()).barge("dump", "--timeout", "2m"), startPlainManager(t, "")
	require.Greater(t, len(dump), admin.MaxPiece)
	other.barge("apply", writeFile(t, "dump", dump), "--timeout", "2m")
	require.Equal(t, dump, other.barge("dump", "--timeout", "2m"))
}
