package channels

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func otherPIDs(m harness.Manager) (pids []int) {
	for _, p := range m.Running() {
		if p.Name != "LINK" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func hasChanmgr(m harness.Manager) bool {
	return slices.ContainsFunc(m.Running(), func(p admin.Process) bool { return p.Name == "LINK" })
}

func TestStopAtEitherEndFinishesItsBatchesAndStaysStopped(t *testing.T) {
	t.Parallel()
	const count = 3000
	p := harness.StartPair(t, "[[channel]]\nname = 'SPARE'\ntype = 'receiver'\nallow = ['127.0.0.1']\n", "")
	p.Delay.Store(int64(30 * time.Millisecond))
	p.Rate.Store(500_000)
	p.Send(count, 1000)
	for _, m := range []harness.Manager{p.A, p.B} {
		others := otherPIDs(m)
		arrived := p.B.Depth("Q")
		harness.Until(t, "messages to flow", func() bool { return p.B.Depth("Q") > arrived })
		m.Barge("channel", "stop", "LINK", "--timeout", "2m")
		stopped := p.A.ChannelStatus("LINK")
		require.Equal(t, []int{0, count}, []int{int(stopped.InDoubt), int(stopped.Backlog) + p.B.Depth("Q")})
		require.Positive(t, stopped.Backlog)
		require.Equal(t, others, otherPIDs(m))
		require.NoError(t, m.Stop())
		m.MustStart()
		m.Barge("reload")
		require.Equal(t, admin.Stopped, m.ChannelStatus("LINK").State)
		require.False(t, hasChanmgr(m))
		if m == p.A {
			p.A.AwaitAttention("is STOPPED, with")
			p.B.Barge("status")
		} else {
			p.A.AwaitAttention("has been stopped at B")
		}
		m.Barge("channel", "start", "LINK", "--wait", "--timeout", "2m")
	}
	p.Rate.Store(0)
	p.RequireArrived(count)
}

func TestStopNowDoesNotWaitForADeadLink(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "heartbeat = '1h'\n", "heartbeat = '1h'\n")
	p.A.AwaitChannel("LINK", admin.Running, "")
	p.Era.Add(1)
	p.Send(2, 10)
	harness.Run(t, p.A.Command("channel", "stop", "LINK", "--timeout", "1s")).RequireFailure(t, 5, "still finishing")
	require.Equal(t, admin.Stopping, p.A.ChannelStatus("LINK").State)
	p.A.Barge("channel", "stop", "LINK", "--now")
	require.EqualValues(t, 2, p.A.ChannelStatus("LINK").InDoubt)
	require.False(t, hasChanmgr(p.A))
	p.A.Barge("channel", "start", "LINK", "--wait")
	p.RequireArrived(2)
}

func TestRestartReplacesOnlyThatProcessAndStartLeavesItAlone(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	for _, m := range []harness.Manager{p.A, p.B} {
		m.AwaitChannel("LINK", admin.Running, "")
		others := otherPIDs(m)
		before := m.ChannelStatus("LINK").PID
		m.Barge("channel", "start", "LINK")
		require.Equal(t, before, m.ChannelStatus("LINK").PID)
		m.Barge("channel", "restart", "LINK", "--wait", "--timeout", "2m")
		require.NotEqual(t, before, m.ChannelStatus("LINK").PID)
		require.Equal(t, others, otherPIDs(m))
	}
	harness.Run(t, p.A.Command("channel", "stop", "LNIK")).RequireFailure(t, 1, "did you mean LINK")
}

func TestPingGivesTheOutcomeAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	p.Delay.Store(int64(20 * time.Millisecond))
	p.A.AwaitChannel("LINK", admin.Running, "")
	p.B.AwaitChannel("LINK", admin.Running, "")
	since := p.A.ChannelStatus("LINK").Since
	require.Regexp(t, `^B at 127.0.0.1:\d+ answered in ([4-9]\d|\d{3,})\.\d\d ms`, p.A.Barge("channel", "ping", "LINK"))
	require.Regexp(t, `^A at 127.0.0.1:\d+ answered in ([4-9]\d|\d{3,})\.\d\d ms`, p.B.Barge("channel", "ping", "LINK"))
	require.Equal(t, since, p.A.ChannelStatus("LINK").Since)

	p.A.Barge("channel", "stop", "LINK")
	p.A.Barge("put", "Q@B", "stays")
	p.A.Barge("channel", "ping", "LINK")
	harness.Until(t, "its process to go again", func() bool { return !hasChanmgr(p.A) })
	require.Equal(t, 1, p.A.Depth("B"))
	p.B.AwaitChannel("LINK", admin.Inactive, "")
	harness.Run(t, p.B.Command("channel", "ping", "LINK")).RequireFailure(t, 1, "nobody is connected")
	p.B.Barge("channel", "stop", "LINK")
	harness.Run(t, p.A.Command("channel", "ping", "LINK")).RequireFailure(t, 1, "has been stopped at B")
	harness.Run(t, p.A.Command("channel", "start", "LINK", "--wait")).RequireFailure(t, 1, "has been stopped at B")
}

func TestOnDemandChannelHasAProcessOnlyWhileItHasWork(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "on_demand = true\nidle_time = '300ms'\n", "")
	require.False(t, hasChanmgr(p.A))
	require.Equal(t, admin.Inactive, p.A.ChannelStatus("LINK").State)
	p.A.Barge("channel", "ping", "LINK")
	harness.Until(t, "its process to go again", func() bool { return !hasChanmgr(p.A) })
	require.EqualValues(t, 1, p.Connections.Load())
	for _, outage := range []bool{false, true} {
		p.Down.Store(outage)
		p.A.Barge("put", "Q@B", "wake up")
		if outage { // which lasts past the idle time, and through a restart
			harness.Until(t, "some attempts", func() bool { return p.Connections.Load() > 7 })
			p.A.KillRole(admin.RoleQmgr)
			p.Down.Store(false)
		}
		require.Equal(t, "wake up", p.B.Barge("get", "Q", "--wait", "2m"))
		harness.Until(t, "its process to exit", func() bool { return !hasChanmgr(p.A) })
		p.B.AwaitChannel("LINK", admin.Inactive, "")
		p.A.Barge("status")
		p.B.Barge("status")
	}
}

func TestStatusOfASharedReceiverIsByPartner(t *testing.T) {
	t.Parallel()
	p := harness.StartPair(t, "", "")
	other := harness.StartManager(t, strings.Replace(harness.Sender(p.Address), "'A'", "'C'", 1))
	p.Send(3, 1000)
	other.Barge("put", "Q@B", "x")
	harness.Until(t, "the counts", func() bool {
		c := p.B.ChannelStatus("LINK")
		return c.Messages == 4 && len(c.Partners) == 2 && c.Partners[0].BytesReceived > 3000 &&
			c.Partners[0].RoundTripMS > 0 && p.A.ChannelStatus("LINK").BytesSent > 3000
	})
	other.Barge("channel", "stop", "LINK")
	harness.Until(t, "it to be seen to go", func() bool {
		return p.B.ChannelStatus("LINK").Partners[1].State == admin.Inactive
	})
	c := p.B.ChannelStatus("LINK")
	require.Equal(t, []any{admin.Running, "A", admin.Running, int64(3), "C", int64(1), ""},
		[]any{
			c.State,
			c.Partners[0].Name,
			c.Partners[0].State,
			c.Partners[0].Messages,
			c.Partners[1].Name,
			c.Partners[1].Messages,
			c.Partners[1].LastError,
		})
	require.Regexp(t, `\n +A +RUNNING .*/s .*ms .*\n +C +INACTIVE`, p.B.Barge("channel", "list"))
	sent := p.A.ChannelStatus("LINK")
	require.Positive(t, sent.Rate)
	require.WithinRange(t, sent.LastConfirmed, sent.Since.Add(-site.Patience), time.Now())
}

func TestRoutingByAliasAndDefaultOverSeveralHopsAndRoundALoop(t *testing.T) {
	t.Parallel()
	names := []string{"A", "B", "C"}
	addresses := []string{site.FreeAddress(), site.FreeAddress(), site.FreeAddress()}
	var ring []harness.Manager
	for i, name := range names {
		next := (i + 1) % 3
		ring = append(ring, harness.StartManager(t, fmt.Sprintf(`name = %q
default_transmission_queue = %q
max_hops = 5
queue = [{name = "Q"}, {name = "HEAD", type = "remote", remote_manager = "C"}]
listener = [{name = "L", address = %q}]
channel = [
	{name = "TO.%[2]s", type = "sender", partner = %[2]q, address = %[4]q},
	{name = "TO.%[1]s", type = "receiver", allow = "127.0.0.1"},
]
grant = [
	{who = "ANONYMOUS", queue = "*", privileges = "deliver"},
	{who = "ANONYMOUS", queue = "*@*", privileges = "deliver"},
]
`, name, names[next], addresses[i], addresses[next])))
	}
	a := ring[0]
	c := ring[2]
	a.Barge("put", "Q@HEAD", "far")
	require.Contains(t, c.Barge("get", "Q", "--wait", "2m", "--json"), `"body":"far"`)
	c.Barge("put", "Q@HEAD", "here")
	require.Equal(t, "here", c.Barge("get", "Q"))
	harness.Run(t, a.Command("put", "HEAD", "x")).RequireFailure(t, 1, "put to QUEUE@HEAD")

	a.Barge("put", "Q@NOWHERE", "round and round")
	require.Regexp(t, `"destination":"Q@NOWHERE".*"reason":9006.*crossed 5 channels`,
		c.Barge("get", config.DeadLetterQueue, "--wait", "2m", "--json"))
}
