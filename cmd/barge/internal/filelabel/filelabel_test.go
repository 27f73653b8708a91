package filelabel

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
)

func TestPathsHaveLimits(t *testing.T) {
	deepest := strings.Repeat("d/", MaxDepth-1) + "n"
	longest := strings.Repeat(strings.Repeat("d", 204)+"/", 4) + strings.Repeat("n", 204)
	require.Len(t, longest, MaxPath)
	for _, good := range []string{"n.csv", "día 1/n..csv", `a\b`, deepest, longest} {
		require.NoError(t, CheckPath(good), good)
	}
	bad := []string{
		"", ".", "..", "/n", "a/", "a//n", "a/../n", ".ssh/keys", "a\nb", "a\x00", "\xff",
		"d/" + deepest, longest + "n", strings.Repeat("n", 256),
	}
	for _, name := range bad {
		require.Error(t, CheckPath(name), name)
	}
}

func FuzzOf(f *testing.F) {
	f.Add("day/n.csv", "0644", "2031-03-01T09:30:00.123456789Z")
	f.Add("n", "7777", "1969-12-31T23:59:59+01:00")
	f.Add("../n", "rw", "now")
	f.Fuzz(func(t *testing.T, path, mode, changed string) {
		var m client.Message
		m.Properties = map[string]string{pathProperty: path, modeProperty: mode, timeProperty: changed}
		label, err := Of(&m)
		if err != nil {
			return
		}
		require.True(t, filepath.IsLocal(label.Path))
		require.Equal(t, filepath.Clean(label.Path), label.Path)
		require.NotContains(t, "/"+label.Path, "/.")
		require.Zero(t, label.Mode&^fs.ModePerm)
		label.Attach(&m)
		again, err := Of(&m)
		require.NoError(t, err)
		require.Equal(t, label.Mode, again.Mode)
		require.True(t, label.Time.Equal(again.Time))
	})
}
