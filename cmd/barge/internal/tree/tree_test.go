package tree

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNumberedKeepsTheExtensionAndFits(t *testing.T) {
	for name, want := range map[string]string{
		"n.csv":                           "n.2.csv",
		"n":                               "n.2",
		".profile":                        ".profile.2",
		"n.tar.gz":                        "n.tar.2.gz",
		"Dr. Jones and his long letter":   "Dr. Jones and his long letter.2",
		strings.Repeat("é", 125) + ".csv": strings.Repeat("é", 124) + ".2.csv",
	} {
		require.Equal(t, want, Numbered(name, 2))
	}
}

func open(t *testing.T) *Dir {
	dir, err := Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(dir.Close)
	return dir
}

func TestNumbersGoUpInTurn(t *testing.T) {
	from := open(t)
	to := open(t)
	for n := 1; n <= 70; n++ {
		require.NoError(t, from.WriteFile("new", nil, 0o600))
		name, err := from.MoveToFreeName("new", to, "n.csv", nil)
		require.NoError(t, err)
		require.Equal(t, Numbered("n.csv", n), name)
	}
}

func TestNameThatIsTakenAtTheLastMomentIsNotReplaced(t *testing.T) {
	from := open(t)
	to := open(t)
	require.NoError(t, from.WriteFile("new", []byte("ours"), 0o600))
	name, err := from.MoveToFreeName("new", to, "n.csv", func(string) error {
		return to.WriteFile("n.csv", []byte("theirs"), 0o600)
	})
	require.NoError(t, err)
	require.Equal(t, "n.2.csv", name)
	content, err := to.ReadFile("n.csv")
	require.NoError(t, err)
	require.Equal(t, "theirs", string(content))
}

func TestNoLinkOrPathIsFollowed(t *testing.T) {
	top := open(t)
	require.NoError(t, top.Mkdir("inside", 0o700))
	require.NoError(t, top.Symlink("inside", "near"))
	require.NoError(t, top.Symlink(t.TempDir(), "far"))
	require.NoError(t, top.WriteFile("file", nil, 0o600))
	for _, name := range []string{"near", "far", "..", "inside/../..", "/"} {
		_, err := top.EnterAll(name)
		require.Error(t, err, name)
	}
	require.Error(t, top.Move("file", top, "far/file"))
	_, err := os.Stat(filepath.Join(top.Name(), "far", "file"))
	require.ErrorIs(t, err, fs.ErrNotExist)

	made, taken, err := top.MakeAll("near/day")
	require.NoError(t, err)
	made.Close()
	require.Equal(t, "near.2/day", taken)
}
