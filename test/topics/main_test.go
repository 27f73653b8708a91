// Package topics tests publishing, subscriptions, superseding and puts to many sites, with the real programs.
package topics

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// These are exit statuses of barge.
const (
	failed = 1
	usage  = 2
)

const deadLetters = "SYSTEM.DEAD.LETTER.QUEUE"

type manager struct{ harness.Manager }

func start(t *testing.T, definitions string) manager {
	t.Parallel()
	return manager{harness.StartManager(t, definitions)}
}

// do runs a command whose arguments have no spaces.
func (m manager) do(format string, args ...any) string {
	m.T.Helper()
	return m.Barge(strings.Fields(fmt.Sprintf(format, args...))...)
}

func (m manager) refuses(status int, text, command string) {
	m.T.Helper()
	harness.Run(m.T, m.Command(strings.Fields(command)...)).RequireFailure(m.T, status, text)
}

func (m manager) subscription(name string) (status admin.SubscriptionStatus) {
	m.T.Helper()
	require.NoError(m.T, json.Unmarshal([]byte(m.Barge("subscription", "show", name, "--json")), &status))
	return status
}

func (m manager) held(subscription string) []string { return m.Bodies("subscription=" + subscription) }

func (m manager) health() admin.ManagerHealth {
	health, err := m.Health(m.T.Context())
	require.NoError(m.T, err)
	return health
}

func (m manager) crash() {
	m.KillRole(admin.RoleQmgr)
	m.Running()
}

func publish(t testing.TB, conn *client.Conn, topic string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		_, err := conn.Put(harness.Context(t), client.Topic(topic), harness.Text(body))
		require.NoError(t, err)
	}
}

func subscribe(t testing.TB, conn *client.Conn, pattern string, options client.SubscribeOptions) *client.Handle {
	t.Helper()
	h, err := conn.Subscribe(harness.Context(t), pattern, options)
	require.NoError(t, err)
	return h
}

// drain takes all that a subscription has.
func drain(t testing.TB, h *client.Handle) (bodies []string) {
	t.Helper()
	for {
		m, err := h.Get(harness.Context(t), 0)
		if err != nil {
			require.ErrorIs(t, err, client.ErrNoMessage)
			return bodies
		}
		bodies = append(bodies, string(m.Body))
	}
}
