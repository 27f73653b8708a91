package channels

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func joinWith(m harness.Manager, token string, args ...string) harness.Outcome {
	join := m.Command(append([]string{"join", "--timeout", "2m"}, args...)...)
	join.Stdin = strings.NewReader(token)
	return harness.Run(m.T, join)
}

func TestSiteIsInvitedRevokedAndInvitedAgain(t *testing.T) {
	t.Parallel()
	hq := harness.StartManager(t, "name = 'HQ'\n"+harness.OneQueue)
	branch := harness.StartManager(t, harness.OneQueue)
	impostor := harness.StartManager(t, "")
	invite := []string{"invite", "BRANCH", "--address", site.FreeAddress(), "--queues", "Q"}
	joinWith(branch, hq.Barge(append(invite, "--expires", "1ns")...)).RequireFailure(t, 1, "the token expired")
	hq.AwaitAttention("the token expired")
	require.Zero(t, joinWith(branch, hq.Barge(invite...)).Status)
	token := hq.Barge(invite...) // which a site that has joined already must spend too
	joinWith(harness.StartManager(t, "name = 'OTHER'"), token).RequireFailure(t, 2, "for a manager named BRANCH")
	o := joinWith(branch, token, "--queues", "Q")
	require.Zero(t, o.Status, o.Stderr)
	hq.Barge("put", "Q@BRANCH", "down")
	require.Equal(t, "down", branch.Barge("get", "Q", "--wait", "2m"))

	namesake := harness.StartManager(t, "name = 'HQ'").Barge("invite", "BRANCH", "--address", site.FreeAddress())
	joinWith(branch, namesake).RequireFailure(t, 2, "another manager of that name")
	hq.Barge("grant", "ANONYMOUS", "Q", "browse")
	harness.Run(t, exec.Command("barge", "--server",
		fmt.Sprintf("barges://%s?pin=%s", invite[3], strings.TrimSpace(hq.Barge("key"))), "browse", "Q")).
		RequireFailure(t, 1, "only clients that say who they are")

	// A request needs no grant for its reply, at either site.
	hq.Barge("user", "define", "server")
	hq.Barge("grant", "server", "Q", "fetch")
	hq.SetPassword("server", "sesame")
	branch.Barge("revoke", "site:HQ", "Q")
	server := hq.Command("get", "Q", "--count", "1", "--wait", "2m", "--exec", "--", "sh", "-c",
		`barge put "$BARGE_REPLY_TO" up`)
	server.Args[1] = "--server"
	server.Args[2] = fmt.Sprintf("barges://server@%s?pin=%s", invite[3], strings.TrimSpace(hq.Barge("key")))
	server.Env = append(os.Environ(), "BARGE_PASSWORD=sesame")
	require.NoError(t, server.Start())
	require.Equal(t, "up", branch.Barge("request", "Q@HQ", "?", "--wait", "2m"))
	require.NoError(t, server.Wait())

	joinWith(impostor, token).RequireFailure(t, 1, "the token has been used already")
	impostor.AwaitAttention("used already")
	hq.AwaitAttention("used already")
	require.NoError(t, impostor.Stop())

	hq.AwaitDepth("BRANCH", 0)
	hq.Barge("revoke", "--site", "BRANCH")
	branch.AwaitAttention("the key of BRANCH has been revoked")
	hq.AwaitAttention("the key of BRANCH has been revoked")
	hq.Barge("put", "Q@BRANCH", "backlog")
	rebuilt := harness.StartManager(t, "")
	require.Zero(t, joinWith(rebuilt, hq.Barge(invite[:4]...), "--queues", "Q").Status)
	require.Equal(t, "backlog", rebuilt.Barge("get", "Q", "--wait", "2m"))
	rebuilt.Barge("put", "Q@HQ", "its grants are kept")
	require.Equal(t, "its grants are kept", hq.Barge("get", "Q", "--wait", "2m"))

	parsed, err := config.ParseToken(token)
	require.NoError(t, err)
	for _, text := range []string{
		hq.Log(), branch.Log(), branch.Barge("dump"), branch.Barge("channel", "list", "--json"),
	} {
		require.NotContains(t, text, parsed.Secret)
	}
}

func TestEachBadCertificateIsRefusedAndBothEndsSayWhich(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	ours := harness.NewAuthority(t, "CA")
	other := harness.NewAuthority(t, "Other")
	settings := func(file, name, peers string) string {
		return fmt.Sprintf("certificate = %q\nca = %q\ncrl = %q\npeers = [%q]\nheartbeat = '1s'\n",
			ours.Issue(file, name, harness.Year), ours.CA, ours.CRL, peers)
	}
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1")+settings("b", "B", "O=Shop,CN=A*"))
	a := harness.StartManager(t, harness.Sender(address))
	bothSay := func(text string) {
		t.Helper()
		a.AwaitAttention(text)
		b.AwaitAttention(text)
	}
	a.Barge("put", "Q@B", "kept")
	bothSay("called in plain text")

	aSettings := settings("a", "A", "CN=B")
	ours.Issue("a", "Z", harness.Year)
	require.NoError(t, a.Define(harness.Sender(address)+aSettings))
	a.Barge("reload")
	bothSay("not among the channel's peers")
	ours.Issue("a", "A2", harness.Year)
	bothSay("its CN must be the manager's name")
	require.NoError(t, os.Rename(other.Issue("a", "A", harness.Year), ours.Dir+"/a"))
	bothSay("no authority in ca has signed it")
	ours.Issue("a", "A", -time.Hour)
	bothSay(`"CN=A,O=Shop" expired on`)
	require.Zero(t, b.Depth("Q"))

	ours.Issue("a", "A", 29*24*time.Hour)
	require.Equal(t, "kept", b.Barge("get", "Q", "--wait", "2m"))
	a.AwaitAttention("expires on")
	ours.Revoke(ours.Dir + "/b") // while it is connected, and this time the dialler refuses
	bothSay(`"CN=B,O=Shop" has been revoked`)
	ours.Issue("b", "B", harness.Year)
	a.AwaitChannel("LINK", admin.Running, "")

	require.NoError(t, errors.Join(os.WriteFile(ours.Dir+"/junk", []byte("junk"), 0o600),
		a.Define(harness.Sender(address)+strings.Replace(aSettings, ours.CA, ours.Dir+"/junk", 1))))
	harness.Run(t, a.Command("reload")).RequireFailure(t, 2, "holds no certificate")
}
