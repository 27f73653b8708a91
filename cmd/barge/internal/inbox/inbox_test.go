package inbox

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

func ledgerWith(t *testing.T, text []byte) *ledger {
	records, err := tree.Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(records.Close)
	require.NoError(t, records.WriteFile(ledgerName, text, 0o600))
	book, err := readLedger(records)
	require.NoError(t, err)
	return book
}

func TestFullLedgerKeepsItsLatestEntries(t *testing.T) {
	var text []byte
	for n := range 2 * remembered {
		text = fmt.Appendf(text, "\n%d file %d", n, n)
	}
	book := ledgerWith(t, text)
	require.NoError(t, book.add("last", "last file"))
	book, err := readLedger(book.records)
	require.NoError(t, err)
	for id, want := range map[string]string{"0": "", "10000": "", "10001": "file 10001", "last": "last file"} {
		path, found := book.find(id)
		require.Equal(t, want, path)
		require.Equal(t, want != "", found)
	}
}

// Whatever a crash has left in a ledger, the next entry counts.
func FuzzLedger(f *testing.F) {
	f.Add([]byte(""))
	f.Add([]byte("\nid earlier path\nother pa"))
	f.Add([]byte("\ni\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		book := ledgerWith(t, text)
		require.NoError(t, book.add("id", "a path"))
		book, err := readLedger(book.records)
		require.NoError(t, err)
		path, found := book.find("id")
		require.True(t, found)
		require.Equal(t, "a path", path)
	})
}

func FuzzSiteFolder(f *testing.F) {
	f.Add("SHOP/1", "SHOP%2F1")
	f.Add("..", ".")
	f.Add("", strings.Repeat("/", 200))
	f.Add(".barge-saved", "a\nb")
	f.Fuzz(func(t *testing.T, one, other string) {
		require.Equal(t, one == other, siteFolder(one) == siteFolder(other))
		for _, name := range []string{siteFolder(one), siteFolder(other)} {
			require.Equal(t, name, filepath.Base(name))
			require.NotEqual(t, byte('.'), name[0])
			require.NotContains(t, name, "\n")
			require.LessOrEqual(t, len(name), tree.MaxName)
		}
	})
}
