package test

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
	"github.com/bargemq/barge/test/site"
)

func (m manager) join(token string, args ...string) outcome {
	join := m.Command(append([]string{"join", "--timeout", "2m"}, args...)...)
	join.Stdin = strings.NewReader(token)
	return run(m.t, join)
}

func (m manager) awaitAttention(text string) {
	m.t.Helper()
	eventually(m.t, func() error {
		if o := run(m.t, m.Command("status")); o.status != 6 || !strings.Contains(o.stdout, text) {
			return fmt.Errorf("status lacks %q:\n%s", text, o.stdout)
		}
		return nil
	})
}

func TestSiteIsInvitedRevokedAndInvitedAgain(t *testing.T) {
	t.Parallel()
	hq, branch, impostor := startManager(t, "name = 'HQ'\n"+oneQueue), startManager(t, oneQueue), startManager(t, "")
	invite := []string{"invite", "BRANCH", "--address", site.FreeAddress(), "--queues", "Q"}
	branch.join(hq.barge(append(invite, "--expires", "1ns")...)).requireFailure(t, 1, "the token expired")
	hq.awaitAttention("the token expired")
	require.Zero(t, branch.join(hq.barge(invite...)).status)
	token := hq.barge(invite...) // which a site that has joined already must spend too
	startManager(t, "name = 'OTHER'").join(token).requireFailure(t, 2, "for a manager named BRANCH")
	o := branch.join(token, "--queues", "Q")
	require.Zero(t, o.status, o.stderr)
	hq.barge("put", "Q@BRANCH", "down")
	require.Equal(t, "down", branch.barge("get", "Q", "--wait", "2m"))

	namesake := startManager(t, "name = 'HQ'").barge("invite", "BRANCH", "--address", site.FreeAddress())
	branch.join(namesake).requireFailure(t, 2, "another manager of that name")
	hq.barge("grant", "ANONYMOUS", "Q", "browse")
	run(t, exec.Command("barge", "--server", fmt.Sprintf("barges://%s?pin=%s", invite[3], strings.TrimSpace(hq.barge("key"))), "browse", "Q")).
		requireFailure(t, 1, "only clients that say who they are")

	// A request needs no grant for its reply, at either site.
	hq.barge("user", "define", "server")
	hq.barge("grant", "server", "Q", "fetch")
	hq.setPassword("server", "sesame")
	branch.barge("revoke", "site:HQ", "Q")
	server := hq.Command("get", "Q", "--count", "1", "--wait", "2m", "--exec", "--", "sh", "-c", `barge put "$BARGE_REPLY_TO" up`)
	server.Args[1], server.Args[2] = "--server", fmt.Sprintf("barges://server@%s?pin=%s", invite[3], strings.TrimSpace(hq.barge("key")))
	server.Env = append(os.Environ(), "BARGE_PASSWORD=sesame")
	require.NoError(t, server.Start())
	require.Equal(t, "up", branch.barge("request", "Q@HQ", "?", "--wait", "2m"))
	require.NoError(t, server.Wait())

	impostor.join(token).requireFailure(t, 1, "the token has been used already")
	impostor.awaitAttention("used already")
	hq.awaitAttention("used already")
	require.NoError(t, impostor.Stop())

	hq.awaitDepth("BRANCH", 0)
	hq.barge("revoke", "--site", "BRANCH")
	branch.awaitAttention("the key of BRANCH has been revoked")
	hq.awaitAttention("the key of BRANCH has been revoked")
	hq.barge("put", "Q@BRANCH", "backlog")
	rebuilt := startManager(t, "")
	require.Zero(t, rebuilt.join(hq.barge(invite[:4]...), "--queues", "Q").status)
	require.Equal(t, "backlog", rebuilt.barge("get", "Q", "--wait", "2m"))
	rebuilt.barge("put", "Q@HQ", "its grants are kept")
	require.Equal(t, "its grants are kept", hq.barge("get", "Q", "--wait", "2m"))

	parsed, err := config.ParseToken(token)
	require.NoError(t, err)
	for _, text := range []string{hq.Log(), branch.Log(), branch.barge("dump"), branch.barge("channel", "list", "--json")} {
		require.NotContains(t, text, parsed.Secret)
	}
}

func TestEachBadCertificateIsRefusedAndBothEndsSayWhich(t *testing.T) {
	t.Parallel()
	address, ours, other := site.FreeAddress(), newAuthority(t, "CA"), newAuthority(t, "Other")
	settings := func(file, name, peers string) string {
		return fmt.Sprintf("certificate = %q\nca = %q\ncrl = %q\npeers = [%q]\nheartbeat = '1s'\n", ours.issue(file, name, year), ours.ca, ours.crl, peers)
	}
	b := startManager(t, receiver(address, "127.0.0.1")+settings("b", "B", "O=Shop,CN=A*"))
	a := startManager(t, sender(address))
	bothSay := func(text string) {
		t.Helper()
		a.awaitAttention(text)
		b.awaitAttention(text)
	}
	a.barge("put", "Q@B", "kept")
	bothSay("called in plain text")

	aSettings := settings("a", "A", "CN=B")
	ours.issue("a", "Z", year)
	require.NoError(t, a.Define(sender(address)+aSettings))
	a.barge("reload")
	bothSay("not among the channel's peers")
	ours.issue("a", "A2", year)
	bothSay("its CN must be the manager's name")
	require.NoError(t, os.Rename(other.issue("a", "A", year), ours.dir+"/a"))
	bothSay("no authority in ca has signed it")
	ours.issue("a", "A", -time.Hour)
	bothSay(`"CN=A,O=Shop" expired on`)
	require.Zero(t, b.depth("Q"))

	ours.issue("a", "A", 29*24*time.Hour)
	require.Equal(t, "kept", b.barge("get", "Q", "--wait", "2m"))
	a.awaitAttention("expires on")
	ours.revoke(ours.dir + "/b") // while it is connected, and this time the dialler refuses
	bothSay(`"CN=B,O=Shop" has been revoked`)
	ours.issue("b", "B", year)
	a.awaitChannel("LINK", admin.Running, "")

	require.NoError(t, errors.Join(os.WriteFile(ours.dir+"/junk", []byte("junk"), 0o600), a.Define(sender(address)+strings.Replace(aSettings, ours.ca, ours.dir+"/junk", 1))))
	run(t, a.Command("reload")).requireFailure(t, 2, "holds no certificate")
}
