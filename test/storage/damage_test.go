package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

var damages = map[string]func(path string, content []byte) error{
	"removal":    func(path string, _ []byte) error { return os.Remove(path) },
	"truncation": func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
	// In a witness, this byte says how far it has fed.
	"early flip": func(path string, content []byte) error { return flip(path, content, 25) },
	"late flip": func(path string, content []byte) error {
		return flip(path, content, len(bytes.TrimRight(content, "\x00"))*3/4)
	},
}

func flip(path string, content []byte, at int) error {
	content = bytes.Clone(content)
	if at < len(content) {
		content[at] ^= 0x04
	}
	return os.WriteFile(path, content, 0o600)
}

// TestEachKindOfFileDamagedInEachWay leaves out barge.toml, which is the operator's to change.
func TestEachKindOfFileDamagedInEachWay(t *testing.T) {
	t.Parallel()
	m := harness.StartPlainManager(t, harness.OneQueue+"[[listener]]\nname = 'L'\ntls = true\naddress = '"+
		site.FreeAddress()+"'\n[[queue]]\nname = 'K'\nsize = 10"+harness.KernelKeys())
	const messages = "first message\nsecond message\n"
	m.Barge("put", "Q", "--lines", messages)
	m.Barge("put", "K", "--lines", "--persistent", "kernel 1\nkernel 2\n")
	m.AwaitQueue("K", func(q admin.QueueStatus) bool { return q.Depth == 1 })
	key := m.Barge("key")
	require.NoError(t, m.Stop())
	sound := keptFiles(m)

	outcomes := map[string]int{}
	for path, content := range sound {
		if path == m.Dir.Config() || strings.HasSuffix(path, ".log") &&
			path > filepath.Join(m.Dir.Data(), "000000000001.log") && path != m.Dir.Log() {
			continue // the later segments are spare, as the second is
		}
		for how, damage := range damages {
			require.NoError(t, damage(path, content))
			said := ""
			if m.Start(t.Context()) != nil {
				said = m.Log()
			} else if o := harness.Run(t, m.Command("status")); o.Status != 0 {
				said = o.Stdout
			} else {
				require.Equal(t, messages, m.Barge("browse", "Q", "--all", "--lines"), "%s of %s", how, path)
				require.Equal(t, key, m.Barge("key"), "%s of %s", how, path)
				k := m.KernelStatus("K")
				require.EqualValues(t, 2, k.Waiting+k.Fed, "%s of %s", how, path)
				outcomes["whole"]++
			}
			if said != "" {
				require.Contains(t, said, path, how)
				outcomes["named"]++
			}
			require.NoError(t, m.Stop())
			putBack(m, sound)
		}
	}
	t.Log(outcomes)
	require.Len(t, outcomes, 2)
}

// keptFiles returns all that a stopped manager keeps, in its directory and in memory.
func keptFiles(m harness.Manager) map[string][]byte {
	files := map[string][]byte{}
	add := func(path string) (err error) {
		files[path], err = os.ReadFile(path)
		return err
	}
	require.NoError(m.T, filepath.WalkDir(string(m.Dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return add(path)
	}))
	for _, c := range claim.All() {
		if c.Dir == m.Dir {
			require.NoError(m.T, errors.Join(add(string(c.File)+".json"), add(c.File.Witness())))
		}
	}
	return files
}

func putBack(m harness.Manager, files map[string][]byte) {
	now := keptFiles(m)
	for path, content := range files {
		there, exists := now[path]
		if !exists || !bytes.Equal(there, content) {
			require.NoError(m.T, os.WriteFile(path, content, 0o600))
		}
	}
}
