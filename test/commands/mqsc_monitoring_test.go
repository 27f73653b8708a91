package commands

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
)

// oneLine makes a transcript easy to search.
func oneLine(transcript string) string { return strings.Join(strings.Fields(transcript), " ") }

// attempt runs a script that may fail.
func attempt(m harness.Manager, script string) string {
	cmd := m.Command("mqsc")
	cmd.Stdin = strings.NewReader(script)
	return oneLine(harness.Run(m.T, cmd).Stdout)
}

func TestMQSCAnswersMonitors(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "x")
	for command, want := range map[string]string{
		"QSTATUS(Q) MONITOR IPPROCS OPPROCS": `CURDEPTH\(1\) IPPROCS\(0\).*LPUTDATE\(2.*MSGAGE\(\d+\).*MONQ, QTIME`,
		"QSTATUS(Q*) TYPE(QUEUE)":            `CURDEPTH\(1\)`,
		"QSTATUS(Q) WHERE(IPPROCS EQ 0)":     `QUEUE\(Q\) TYPE\(QUEUE\) CURDEPTH\(1\).*IPPROCS\(0\)`,
		"QSTATUS(Q) WHERE(UNCOM GT 0)":       `AMQ8147E`,
		"QLOCAL(Q) WHERE(CURDEPHT GT 0)":     `AMQ8405I.*did you mean CURDEPTH`,
		"QLOCAL(Q) WHERE(CURDEPTH GT abc)":   `AMQ8405I.*is a number`,
		"QLOCAL(Q) CLUSTER(NONESUCH)":        `Barge has no CLUSTER`,
		"QMGR VERSION CMDLEVEL":              `BARGEVER\(\S.*CMDLEVEL\(940\) VERSION\(09040000\)`,
		"QMSTATUS ALL":                       `CONNS\([1-9]\d*\) STARTDA\(2`,
		"CONN(*) APPLTAG PID":                `AMQ8276I.*APPLTAG\(barge\) PID\(\d+\)`,
	} {
		require.Regexp(t, want, attempt(m, "DISPLAY "+command))
	}

	get := harness.StartInBackground(t, m.Command("get", "Q", "--count", "2", "--wait", "2m"))
	m.AwaitDepth("Q", 0)
	require.Contains(t, attempt(m, "DISPLAY QSTATUS(Q) TYPE(HANDLE) INPUT PID"),
		fmt.Sprintf("INPUT(SHARED) PID(%d)", get.Process.Pid))
	require.Contains(t, attempt(m, "DELETE QLOCAL(Q) PURGE"), "AMQ8148E")
	m.Barge("put", "Q", "y")
	require.NoError(t, get.Wait(), get.Errors.String())
	harness.Until(t, "the queue is deleted", func() bool {
		return strings.Contains(attempt(m, "DELETE QLOCAL(Q)"), "AMQ8007I")
	})
}

func TestMQSCShowsWhatDSPCovers(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	address, _ := listenByMQSC(m)
	m.MQSC("DEFINE QL(SECRET)\nDEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('agent')")
	asAgent := func(status int, script string) string {
		cmd := exec.Command("barge", "--server", "barge://"+address, "mqsc")
		return oneLine(harness.RunMQSC(t, cmd, status, script))
	}
	asAgent(20, "DISPLAY QMGR")
	m.MQSC("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('agent') AUTHADD(DSP,INQ)")
	require.Contains(t, asAgent(0, "DISPLAY QMGR CMDLEVEL"), "CMDLEVEL(940)")
	require.Equal(t, 2, strings.Count(asAgent(10, "DISPLAY QSTATUS(*)\nDISPLAY CHSTATUS(*)"), "AMQ8135E"))

	m.MQSC("SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('agent') AUTHADD(DSP)\n" +
		"SET AUTHREC PROFILE(**) OBJTYPE(CHANNEL) PRINCIPAL('agent') AUTHADD(DSP)")
	shown := asAgent(0, "DISPLAY QLOCAL(*) CURDEPTH\nDISPLAY CHSTATUS(*) MONITOR")
	require.Contains(t, shown, "QUEUE(Q) TYPE(QLOCAL) CURDEPTH(0)")
	require.Contains(t, shown, "CHANNEL(S) CHLTYPE(SVRCONN) CONNAME(127.")
	require.NotContains(t, shown, "SECRET")
	refused := []string{
		"DISPLAY QL(SECRET)", "DISPLAY QL(NONESUCH)", "DISPLAY AUTHREC", "PING CHL(S)", "CLEAR QL(Q)",
		"CLEAR QL(NONESUCH)", "STOP CHL(S) STATUS(INACTIVE)", "DELETE QL(Q)",
	}
	require.Equal(t, len(refused), strings.Count(asAgent(10, strings.Join(refused, "\n")), "AMQ8135E"))

	if os.Geteuid() == 0 {
		m.AdmitSystemUsers(t)
		m.MQSC("SET AUTHREC PROFILE(**) OBJTYPE(QUEUE) PRINCIPAL('nobody') AUTHADD(DSP)")
		local := harness.AsOrdinaryUser(m.Command("mqsc"))
		require.Contains(t, harness.RunMQSC(t, local, 0, "DISPLAY QLOCAL(Q) CURDEPTH"), "CURDEPTH(0)")
	}
}

// callBy connects as an MQI program does, naming a channel and itself.
func callBy(t *testing.T, address, channel string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = wire.Greet(harness.Context(t), conn, wire.Hello{Name: channel, Manager: "till"})
	return conn, err
}

func TestMQSCStopsSomeClients(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	address, _ := listenByMQSC(m)
	m.MQSC("DEFINE CHL(A) CHLTYPE(SVRCONN) MCAUSER('a')\nDEFINE CHL(B) CHLTYPE(SVRCONN) MCAUSER('b')\n" +
		"SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('a') AUTHADD(PUT)")
	unnamed := harness.Dial(t, "barge://"+address)
	named, err := callBy(t, address, "B")
	require.NoError(t, err)
	_, err = callBy(t, address, "C")
	require.Equal(t, wire.UnknownObject, wire.ReasonOf(err))
	require.Regexp(t, `CHANNEL\(A\).*MCAUSER\(a\).*CHANNEL\(B\).*MCAUSER\(b\) RAPPLTAG\(till\)`,
		attempt(m, "DISPLAY CHSTATUS(*) MCAUSER RAPPLTAG"))

	require.Contains(t, attempt(m, "STOP CHL(B) CONNAME('127.255.255.254')"), "AMQ9533W")
	host, _, _ := net.SplitHostPort(named.LocalAddr().String())
	m.MQSC("STOP CHL(B) CONNAME('%s')", host)
	farewell, err := wire.NewReader(wire.NewSocket(named)).Next()
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(farewell), "an operator has ended this connection")
	require.Contains(t, attempt(m, "DISPLAY CHSTATUS(B)"), "AMQ8420I")
	_, err = unnamed.Put(harness.Context(t), "Q", client.Message{})
	require.NoError(t, err)
	_, err = callBy(t, address, "B")
	require.NoError(t, err)

	shown := attempt(m, "STOP CHL(B)\nDISPLAY CHSTATUS(B)")
	require.Contains(t, shown, "STATUS(STOPPED)")
	require.NotContains(t, shown, "RUNNING")
	require.Contains(t, harness.Run(t, m.Command("status")).Stdout, "channel B is STOPPED")
	_, err = callBy(t, address, "B")
	require.Equal(t, wire.ChannelEnded, wire.ReasonOf(err))
	m.MQSC("STOP CHL(B) STATUS(INACTIVE)")
	_, err = callBy(t, address, "B")
	require.NoError(t, err)
}

func TestMQSCMakesChannelsInactive(t *testing.T) {
	t.Parallel()
	hq := harness.StartManager(t, "name = 'HQ'")
	east := harness.StartManager(t, "name = 'EAST'")
	_, conname := listenByMQSC(hq)
	hq.MQSC("DEFINE QL(Q)\nDEFINE CHL(C) CHLTYPE(RCVR)")
	east.MQSC("DEFINE QL(HQ) USAGE(XMITQ) TRIGGER\n"+
		"DEFINE CHL(C) CHLTYPE(SDR) CONNAME('%s') XMITQ(HQ) BARGE('max_retry_pause=100ms')", conname)
	var sent int64
	send := func() {
		east.Barge("put", "Q@HQ", "x")
		sent++
		hq.AwaitDepth("Q", sent)
		east.AwaitDepth("HQ", 0)
		east.AwaitChannel("C", admin.Running, "")
		hq.AwaitChannel("C", admin.Running, "")
	}
	send()

	// The partner's link is ended, and the channel takes its next call.
	link := func() string {
		_, rest, _ := strings.Cut(attempt(hq, "DISPLAY CHSTATUS(C) WHERE(STATUS EQ RUNNING)"), "CONNAME(")
		address, _, _ := strings.Cut(rest, " ")
		return address
	}
	before := link()
	require.Contains(t, attempt(hq, "STOP CHL(C) QMNAME(WEST)"), "AMQ9533W")
	hq.MQSC("STOP CHL(C) QMNAME(EAST)")
	harness.Until(t, "the partner has dialled again", func() bool {
		now := link()
		return now != "" && now != before
	})
	send()

	east.MQSC("STOP CHL(C) STATUS(INACTIVE)")
	east.AwaitChannel("C", admin.Inactive, "")
	send()
	east.MQSC("STOP CHL(C)\nSTOP CHL(C) STATUS(INACTIVE)")
	east.AwaitChannel("C", admin.Inactive, "")
	send()

	require.Contains(t, east.MQSC("ALTER QL(HQ) NOTRIGGER\nSTOP CHL(C) STATUS(INACTIVE)"), "left STOPPED")
	east.AwaitChannel("C", admin.Stopped, "")
}
