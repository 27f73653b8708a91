package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

func (m manager) pids() (pids []int) {
	for _, p := range m.running() {
		if p.Name != "LINK" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func (m manager) hasChanmgr() bool {
	return slices.ContainsFunc(m.running(), func(p admin.Process) bool { return p.Name == "LINK" })
}

func TestStopAtEitherEndFinishesItsBatchesAndStaysStopped(t *testing.T) {
	t.Parallel()
	const count = 3000
	p := startPair(t, "[[channel]]\nname = 'SPARE'\ntype = 'receiver'\nallow = ['127.0.0.1']\n", "")
	p.delay.Store(int64(30 * time.Millisecond))
	p.rate.Store(500_000)
	p.send(count, 1000)
	for _, m := range []manager{p.a, p.b} {
		others, arrived := m.pids(), p.b.depth("Q")
		until(t, "messages to flow", func() bool { return p.b.depth("Q") > arrived })
		m.barge("channel", "stop", "LINK", "--timeout", "2m")
		stopped := p.a.channel("LINK")
		require.Equal(t, []int{0, count}, []int{int(stopped.InDoubt), int(stopped.Backlog) + p.b.depth("Q")})
		require.Positive(t, stopped.Backlog)
		require.Equal(t, others, m.pids())
		require.NoError(t, m.Stop())
		m.start()
		m.barge("reload")
		require.Equal(t, admin.Stopped, m.channel("LINK").State)
		require.False(t, m.hasChanmgr())
		if m == p.a {
			p.a.awaitAttention("is STOPPED, with")
			p.b.barge("status")
		} else {
			p.a.awaitAttention("has been stopped at B")
		}
		m.barge("channel", "start", "LINK", "--wait", "--timeout", "2m")
	}
	p.rate.Store(0)
	p.requireArrived(count)
}

func TestStopNowDoesNotWaitForADeadLink(t *testing.T) {
	t.Parallel()
	p := startPair(t, "heartbeat = '1h'\n", "heartbeat = '1h'\n")
	p.a.awaitChannel("LINK", admin.Running, "")
	p.era.Add(1)
	p.send(2, 10)
	run(t, p.a.Command("channel", "stop", "LINK", "--timeout", "1s")).requireFailure(t, 5, "still finishing")
	require.Equal(t, admin.Stopping, p.a.channel("LINK").State)
	p.a.barge("channel", "stop", "LINK", "--now")
	require.EqualValues(t, 2, p.a.channel("LINK").InDoubt)
	require.False(t, p.a.hasChanmgr())
	p.a.barge("channel", "start", "LINK", "--wait")
	p.requireArrived(2)
}

func TestRestartReplacesOnlyThatProcessAndStartLeavesItAlone(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	for _, m := range []manager{p.a, p.b} {
		m.awaitChannel("LINK", admin.Running, "")
		others, before := m.pids(), m.channel("LINK").PID
		m.barge("channel", "start", "LINK")
		require.Equal(t, before, m.channel("LINK").PID)
		m.barge("channel", "restart", "LINK", "--wait", "--timeout", "2m")
		require.NotEqual(t, before, m.channel("LINK").PID)
		require.Equal(t, others, m.pids())
	}
	run(t, p.a.Command("channel", "stop", "LNIK")).requireFailure(t, 1, "did you mean LINK")
}

func TestPingGivesTheOutcomeAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	p.delay.Store(int64(20 * time.Millisecond))
	p.a.awaitChannel("LINK", admin.Running, "")
	p.b.awaitChannel("LINK", admin.Running, "")
	since := p.a.channel("LINK").Since
	require.Regexp(t, `^B at 127.0.0.1:\d+ answered in ([4-9]\d|\d{3,})\.\d\d ms`, p.a.barge("channel", "ping", "LINK"))
	require.Regexp(t, `^A at 127.0.0.1:\d+ answered in ([4-9]\d|\d{3,})\.\d\d ms`, p.b.barge("channel", "ping", "LINK"))
	require.Equal(t, since, p.a.channel("LINK").Since)

	p.a.barge("channel", "stop", "LINK")
	p.a.barge("put", "Q@B", "stays")
	p.a.barge("channel", "ping", "LINK")
	until(t, "its process to go again", func() bool { return !p.a.hasChanmgr() })
	require.Equal(t, 1, p.a.depth("B"))
	p.b.awaitChannel("LINK", admin.Inactive, "")
	run(t, p.b.Command("channel", "ping", "LINK")).requireFailure(t, 1, "nobody is connected")
	p.b.barge("channel", "stop", "LINK")
	run(t, p.a.Command("channel", "ping", "LINK")).requireFailure(t, 1, "has been stopped at B")
	run(t, p.a.Command("channel", "start", "LINK", "--wait")).requireFailure(t, 1, "has been stopped at B")
}

func TestOnDemandChannelHasAProcessOnlyWhileItHasWork(t *testing.T) {
	t.Parallel()
	p := startPair(t, "on_demand = true\nidle_time = '300ms'\n", "")
	require.False(t, p.a.hasChanmgr())
	require.Equal(t, admin.Inactive, p.a.channel("LINK").State)
	p.a.barge("channel", "ping", "LINK")
	until(t, "its process to go again", func() bool { return !p.a.hasChanmgr() })
	require.EqualValues(t, 1, p.connections.Load())
	for _, outage := range []bool{false, true} {
		p.down.Store(outage)
		p.a.barge("put", "Q@B", "wake up")
		if outage { // which lasts past the idle time, and through a restart
			until(t, "some attempts", func() bool { return p.connections.Load() > 7 })
			p.a.kill(admin.RoleQmgr)
			p.down.Store(false)
		}
		require.Equal(t, "wake up", p.b.barge("get", "Q", "--wait", "2m"))
		until(t, "its process to exit", func() bool { return !p.a.hasChanmgr() })
		p.b.awaitChannel("LINK", admin.Inactive, "")
		p.a.barge("status")
		p.b.barge("status")
	}
}

func TestStatusOfASharedReceiverIsByPartner(t *testing.T) {
	t.Parallel()
	p := startPair(t, "", "")
	other := startManager(t, strings.Replace(sender(p.address), "'A'", "'C'", 1))
	p.send(3, 1000)
	other.barge("put", "Q@B", "x")
	until(t, "the counts", func() bool {
		c := p.b.channel("LINK")
		return c.Messages == 4 && len(c.Partners) == 2 && c.Partners[0].BytesReceived > 3000 && c.Partners[0].RoundTripMS > 0 && p.a.channel("LINK").BytesSent > 3000
	})
	other.barge("channel", "stop", "LINK")
	until(t, "it to be seen to go", func() bool { return p.b.channel("LINK").Partners[1].State == admin.Inactive })
	c := p.b.channel("LINK")
	require.Equal(t, []any{admin.Running, "A", admin.Running, int64(3), "C", int64(1), ""},
		[]any{c.State, c.Partners[0].Name, c.Partners[0].State, c.Partners[0].Messages, c.Partners[1].Name, c.Partners[1].Messages, c.Partners[1].LastError})
	require.Regexp(t, `\n +A +RUNNING .*/s .*ms .*\n +C +INACTIVE`, p.b.barge("channel", "list"))
	sent := p.a.channel("LINK")
	require.Positive(t, sent.Rate)
	require.WithinRange(t, sent.LastConfirmed, sent.Since.Add(-site.Patience), time.Now())
}

func TestRoutingByAliasAndDefaultOverSeveralHopsAndRoundALoop(t *testing.T) {
	t.Parallel()
	names, addresses := []string{"A", "B", "C"}, []string{site.FreeAddress(), site.FreeAddress(), site.FreeAddress()}
	var ring []manager
	for i, name := range names {
		next := (i + 1) % 3
		ring = append(ring, startManager(t, fmt.Sprintf(`name = %q
default_transmission_queue = %q
max_hops = 5
queue = [{name = "Q"}, {name = "HEAD", type = "remote", remote_manager = "C"}]
listener = [{name = "L", address = %q}]
channel = [{name = "TO.%[2]s", type = "sender", partner = %[2]q, address = %[4]q}, {name = "TO.%[1]s", type = "receiver", allow = "127.0.0.1"}]
grant = [{who = "ANONYMOUS", queue = "*", privileges = "deliver"}, {who = "ANONYMOUS", queue = "*@*", privileges = "deliver"}]
`, name, names[next], addresses[i], addresses[next])))
	}
	a, c := ring[0], ring[2]
	a.barge("put", "Q@HEAD", "far")
	require.Contains(t, c.barge("get", "Q", "--wait", "2m", "--json"), `"body":"far"`)
	c.barge("put", "Q@HEAD", "here")
	require.Equal(t, "here", c.barge("get", "Q"))
	run(t, a.Command("put", "HEAD", "x")).requireFailure(t, 1, "put to QUEUE@HEAD")

	a.barge("put", "Q@NOWHERE", "round and round")
	require.Regexp(t, `"destination":"Q@NOWHERE".*"reason":9006.*crossed 5 channels`, c.barge("get", config.DeadLetterQueue, "--wait", "2m", "--json"))
}
