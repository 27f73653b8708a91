package harness

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
)

// Depth returns how many messages a queue has.
func (m Manager) Depth(queue string) int {
	m.T.Helper()
	q, err := m.Queue(m.T.Context(), queue)
	require.NoError(m.T, err)
	return int(q.Depth)
}

// AwaitQueue waits until done accepts a queue's status.
func (m Manager) AwaitQueue(name string, done func(admin.QueueStatus) bool) {
	m.T.Helper()
	Eventually(m.T, func() error {
		q, err := m.Queue(m.T.Context(), name)
		if err == nil && !done(q) {
			err = fmt.Errorf("queue %s has depth %d; kernel: %+v", name, q.Depth, q.Kernel)
		}
		return err
	})
}

// AwaitDepth waits until a queue has that many messages.
func (m Manager) AwaitDepth(name string, depth int64) {
	m.T.Helper()
	m.AwaitQueue(name, func(q admin.QueueStatus) bool { return q.Depth == depth })
}

// ChannelStatus describes a channel.
func (m Manager) ChannelStatus(name string) admin.ChannelStatus {
	m.T.Helper()
	c, err := m.Channel(m.T.Context(), name)
	require.NoError(m.T, err)
	return c
}

// AwaitChannel waits for a state, and for a last error that holds some text.
func (m Manager) AwaitChannel(name string, state admin.ChannelState, lastError string) {
	m.T.Helper()
	Eventually(m.T, func() error {
		c, err := m.Channel(m.T.Context(), name)
		if err == nil && (c.State != state || !strings.Contains(c.LastError, lastError)) {
			err = fmt.Errorf("channel %s is %s: %s", name, c.State, c.LastError)
		}
		return err
	})
}

// AwaitLog waits until the log contains text.
func (m Manager) AwaitLog(text string) {
	m.T.Helper()
	Eventually(m.T, func() error {
		if !strings.Contains(m.Log(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

// AwaitAttention waits until `barge status` asks for attention, and says text.
func (m Manager) AwaitAttention(text string) {
	m.T.Helper()
	Eventually(m.T, func() error {
		o := Run(m.T, m.Command("status"))
		if o.Status != 6 || !strings.Contains(o.Stdout, text) {
			return fmt.Errorf("status lacks %q:\n%s", text, o.Stdout)
		}
		return nil
	})
}

// AwaitCalm waits until nothing needs attention.
func (m Manager) AwaitCalm() {
	m.T.Helper()
	Eventually(m.T, func() error {
		o := Run(m.T, m.Command("status"))
		if o.Status != 0 {
			return fmt.Errorf("status exits %d:\n%s", o.Status, o.Stdout)
		}
		return nil
	})
}
