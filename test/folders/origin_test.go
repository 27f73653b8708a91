package folders

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// A manager's name may have dots and slashes.
func TestEachSiteHasAFolderWithinTheInbox(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	hq := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	for _, name := range []string{"SHOP1", "..", "../SHOP1"} {
		shop := harness.StartManager(t, fmt.Sprintf("name = %q\n[[channel]]\nname = 'LINK'\ntype = 'sender'\n"+
			"partner = 'B'\naddress = %q\n", name, address))
		shop.Barge("put", "Q@B", "", "--attach", harness.WriteFile(t, "n.csv", "from "+name))
		shop.AwaitDepth("B", 0)
	}
	outer := t.TempDir()
	succeed(t, collectAll(hq, filepath.Join(outer, "in")))
	require.Equal(t, files{
		"in/SHOP1/n.csv":        "from SHOP1",
		"in/%2E./n.csv":         "from ..",
		"in/%2E.%2FSHOP1/n.csv": "from ../SHOP1",
	}, visible(t, outer))
}

func TestTwoCollectorsShareAFolder(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	in := t.TempDir()
	for range 2 {
		startService(t, m.Command("get", "Q", "--follow", "--save-to", in, "--by-origin"))
	}
	var want []string
	for n := range 20 {
		want = append(want, fmt.Sprint(n))
		m.Barge("put", "Q", "", "--attach", harness.WriteFile(t, "n.csv", want[n]))
	}
	m.AwaitDepth("Q", 0)
	var got []string
	for _, content := range visible(t, in) {
		got = append(got, content)
	}
	require.ElementsMatch(t, want, got)
	_, err := os.Stat(filepath.Join(in, "QM1", "n.20.csv"))
	require.NoError(t, err)
}
