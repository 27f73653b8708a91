//go:build system

// Package amqp tests real managers with other people's AMQP 1.0 clients: Qpid Proton, rhea and go-amqp.
package amqp

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestMain(m *testing.M) { harness.Main(m) }

const deadLetters = "SYSTEM.DEAD.LETTER.QUEUE"

// program returns a command that is killed if it hangs, or when the test ends.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), site.Patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, name, args...)
}

// python runs Debian's, which has Proton. Another may come first on the PATH.
func python(t *testing.T, args ...string) *exec.Cmd {
	cmd := program(t, "/usr/bin/python3", args...)
	cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1")
	return cmd
}

// A manager lets the user app do anything with any queue or topic.
type manager struct {
	harness.Manager
	// These are the addresses of its listeners. A caller with no credentials is app.
	plain, overTLS string
	authority      *harness.Authority
}

func newManager(t *testing.T) manager {
	return manager{plain: site.FreeAddress(), overTLS: site.FreeAddress(), authority: harness.NewAuthority(t, "CA")}
}

func (m *manager) start(t *testing.T, name, definitions string) {
	m.Manager = harness.StartManager(t, fmt.Sprintf(`name = %q
listener = [
	{name = "PLAIN", address = %q, protocols = ["barge", "amqp"], user = "app"},
	{name = "TLS", address = %q, protocols = ["barge", "amqp"], user = "app", certificate = %q, ca = %q},
]
user = [{name = "ann"}, {name = "bob", certificates = ["CN=bob,O=Shop"]}]
grant = [
	{who = "app", queue = "*", privileges = ["all"]},
	{who = "app", queue = "*@*", privileges = ["deliver"]},
	{who = "app", queue = "topic=#", privileges = ["deliver", "fetch"]},
	{who = "ann", queue = "Q", privileges = ["deliver", "fetch"]},
	{who = "bob", queue = "Q", privileges = ["deliver", "fetch"]},
	{who = "partner", queue = "ORDERS", privileges = ["deliver"]},
]
queue = [
	{name = "Q", max_length = 16_000_000},
	{name = "ORDERS", max_length = 16_000_000},
	{name = "FUSSY", backout_threshold = 2},
	{name = "SMALL", max_depth = 1},
]
%s`, name, m.plain, m.overTLS, m.authority.Issue("server", "server", harness.Year), m.authority.CA, definitions))
}

func startManager(t *testing.T) manager {
	m := newManager(t)
	m.start(t, "SHOP", "")
	return m
}

// startSites returns two managers with a channel each way.
func startSites(t *testing.T) (shop, hq manager) {
	const channels = `channel = [
	{name = "TO.%[2]s", type = "sender", partner = %[2]q, address = %[3]q},
	{name = "TO.%[1]s", type = "receiver", user = "partner", allow = ["127.0.0.1"]},
]`
	shop = newManager(t)
	hq = newManager(t)
	hq.start(t, "HQ", fmt.Sprintf(channels, "HQ", "SHOP", shop.plain))
	shop.start(t, "SHOP", fmt.Sprintf(channels, "SHOP", "HQ", hq.plain))
	return shop, hq
}

// messages returns what is on a queue, and leaves it there.
func (m manager) messages(queue string) (all []*client.Message) {
	for message, err := range m.Dial().Browse(harness.Context(m.T), queue) {
		require.NoError(m.T, err)
		all = append(all, message)
	}
	return all
}

// only waits until a queue has one message that nobody holds, and returns it.
func (m manager) only(queue string) *client.Message {
	m.T.Helper()
	m.AwaitQueue(queue, func(q admin.QueueStatus) bool { return q.Depth == 1 && q.Held == 0 })
	all := m.messages(queue)
	require.Len(m.T, all, 1)
	return all[0]
}
