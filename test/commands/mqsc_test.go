package commands

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// listenByMQSC returns the address of a new listener, and the same as a CONNAME.
func listenByMQSC(m harness.Manager) (address, conname string) {
	address = site.FreeAddress()
	host, port, _ := strings.Cut(address, ":")
	require.Contains(m.T, m.MQSC("DEFINE LISTENER(L) IPADDR('%s') PORT(%s)\nSTART LISTENER(L)\nDISPLAY LSSTATUS(L)",
		host, port), "STATUS(RUNNING)")
	return address, host + "(" + port + ")"
}

func TestMQSCPair(t *testing.T) {
	t.Parallel()
	branch := harness.StartManager(t, "name = 'BRANCH'")
	hq := harness.StartManager(t, "name = 'HQ'")
	_, conname := listenByMQSC(hq)
	hq.MQSC("DEFINE QL(ORDERS)\nDEFINE QL(SYSTEM.SECRET)\nDEFINE CHL(C) CHLTYPE(RCVR)")
	branch.MQSC(`DEFINE QR(ORDERS) RNAME(ORDERS) RQMNAME(HQ) XMITQ(WAY) DEFPSIST(YES)
DEFINE CHL(C) CHLTYPE(SDR) CONNAME('%s') XMITQ(WAY) BARGE('max_retry_pause=100ms')
DEFINE QL(WAY) USAGE(XMITQ) TRIGGER INITQ(SYSTEM.CHANNEL.INITQ)
ALTER QMGR DEFXMITQ(WAY)
PING CHL(C)`, conname)
	branch.AwaitChannel("C", admin.Inactive, "")
	branch.Barge("put", "ORDERS", "one")
	branch.Barge("put", "SYSTEM.SECRET@HQ", "no")
	hq.AwaitDepth("ORDERS", 1)
	hq.AwaitDepth(config.DeadLetterQueue, 1)
	branch.AwaitChannel("C", admin.Running, "")
	require.Regexp(t, `(?s)RQMNAME\(HQ\).*STATUS\(RUNNING\)`, branch.MQSC("DISPLAY CHSTATUS(C)"))

	// Rules reach a channel that is running, and so does one that fails.
	hq.MQSC("SET CHLAUTH(C) TYPE(QMGRMAP) QMNAME(BR*) USERSRC(NOACCESS)")
	branch.AwaitChannel("C", admin.Retrying, "blocks this caller")
	harness.RunMQSC(t, hq.Command("mqsc"), 10, "SET CHLAUTH(C) TYPE(QMGRMAP) ACTION(REMOVEALL)\n"+
		"SET CHLAUTH(C) TYPE(ADDRESSMAP) ADDRESS('bad.invalid') USERSRC(NOACCESS)")
	branch.AwaitChannel("C", admin.Retrying, "locked")
	hq.MQSC("DELETE LOCKOUT(*)\nSET CHLAUTH(C) TYPE(QMGRMAP) QMNAME(BRANCH) MCAUSER('branch')")
	branch.Barge("put", "ORDERS", "two")
	branch.AwaitChannel("C", admin.Retrying, "user branch, who may put to no queue")
	hq.MQSC("SET AUTHREC PROFILE(ORD*) OBJTYPE(QUEUE) PRINCIPAL('branch') AUTHADD(PUT)")
	hq.AwaitDepth("ORDERS", 2)
	require.Equal(t, 1, hq.Depth(config.DeadLetterQueue))

	ca := harness.NewAuthority(t, "Shop")
	for name, m := range map[string]harness.Manager{"branch": branch, "hq": hq} {
		stem := strings.TrimSuffix(ca.Issue(name+".pem", name+".shop.invalid", harness.Year), ".pem")
		require.NoError(t, os.Link(ca.CA, stem+".ca.pem"))
		m.MQSC("ALTER QMGR SSLKEYR('%s')\nALTER CHL(C) SSLCIPH(ANY_TLS12) SSLPEER('CN=hq.*')", stem)
	}
	branch.AwaitChannel("C", admin.Retrying, "fits SSLPEER")
	hq.MQSC("ALTER CHL(C) CHLTYPE(RCVR) SSLPEER('CN=branch.*, O=Shop')")
	branch.Barge("put", "ORDERS", "three")
	hq.AwaitDepth("ORDERS", 3)
	branch.MQSC("STOP CHL(C) MODE(FORCE)\nRESET CHL(C) SEQNUM(1)")
	branch.AwaitChannel("C", admin.Stopped, "")
}

func TestMQSCPartnerCannotTakeAnothersName(t *testing.T) {
	t.Parallel()
	east := harness.StartManager(t, "name = 'EAST'")
	hq := harness.StartManager(t, "name = 'HQ'")
	ca := harness.NewAuthority(t, "Shop")
	certify := func(m harness.Manager, name string) {
		stem := strings.TrimSuffix(ca.Issue(name+".pem", name, harness.Year), ".pem")
		require.NoError(t, os.Link(ca.CA, stem+".ca.pem"))
		m.MQSC("ALTER QMGR SSLKEYR('%s')", stem)
	}
	certify(hq, "hq")
	certify(east, "WEST")
	_, conname := listenByMQSC(hq)
	hq.MQSC("DEFINE QL(Q)\nDEFINE CHL(C) CHLTYPE(RCVR) SSLCIPH(ANY)")
	east.MQSC("DEFINE CHL(C) CHLTYPE(SDR) CONNAME('%s') XMITQ(HQ) SSLCIPH(ANY) BARGE('max_retry_pause=100ms')", conname)
	east.Barge("put", "Q@HQ", "x")
	east.AwaitChannel("C", admin.Retrying, `is the wrong one for manager "EAST"`)
	require.Zero(t, hq.Depth("Q"))
	certify(east, "EAST")
	hq.AwaitDepth("Q", 1)
}

func TestMQSCClients(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	address, _ := listenByMQSC(m)
	m.MQSC("DEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('app')\n" +
		"SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(PUT)")
	m.Barge("grant", "app", "--admin", "unlimited")
	remote := func(args ...string) *exec.Cmd {
		return exec.Command("barge", append([]string{"--server", "barge://" + address}, args...)...)
	}
	conn := harness.Dial(t, "barge://"+address)
	_, err := conn.Put(harness.Context(t), "Q", harness.Text("as app"))
	require.NoError(t, err)
	harness.Run(t, remote("get", "Q")).RequireFailure(t, 1, `user "app" has no fetch privilege`)
	harness.RunMQSC(t, remote("mqsc"), 20, "DEFINE QL(MINE)")
	require.Contains(t, m.Barge("status"), "makes the clients that it admits user app")

	m.MQSC("SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('127.*')")
	_, err = conn.Put(harness.Context(t), "Q", harness.Text("too late"))
	if errors.Is(err, client.ErrOutcomeUnknown) {
		// The first put crossed with the end of the connection.
		_, err = conn.Put(harness.Context(t), "Q", harness.Text("too late"))
	}
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	require.Equal(t, 1, m.Depth("Q"))

	// Someone who may only look can neither change anything nor lock anyone out.
	m.MQSC("SET CHLAUTH(*) TYPE(BLOCKADDR) ACTION(REMOVEALL)\nDELETE CHL(S)\nALTER LISTENER(L) BARGE('user=watcher')")
	m.Barge("grant", "watcher", "--admin", "display")
	shown := harness.RunMQSC(t, remote("mqsc"), 10, "CLEAR QL(Q)\nDELETE QL(Q) PURGE\nSET CHLAUTH(*) TYPE(NONSENSE)\n"+
		"STOP LISTENER(L)\nDISPLAY QL(Q)\nDISPLAY LOCKOUT(*)")
	require.Equal(t, 4, strings.Count(shown, "AMQ8135E"), shown)
	require.Contains(t, shown, "CURDEPTH(1)")
	require.NotContains(t, shown, "REASON(")

	ca := harness.NewAuthority(t, "Shop")
	m.MQSC(`ALTER LISTENER(L) BARGE('user=', 'certificate=%s', 'ca=%s')
DEFINE CHL(S) CHLTYPE(SVRCONN) SSLCIPH(ANY)
SET CHLAUTH(S) TYPE(SSLPEERMAP) SSLPEER('CN=till') MCAUSER('app')`, ca.Issue("own", "shop", harness.Year), ca.CA)
	put := func(certificate string) harness.Outcome {
		return harness.Run(t, exec.Command("barge", "--server", "barges://"+address, "--server-ca", ca.CA,
			"--client-cert", certificate, "put", "Q", "x"))
	}
	require.Zero(t, put(ca.Issue("till", "till", harness.Year)).Status)
	require.NotZero(t, put(ca.Issue("other", "other", harness.Year)).Status)
	require.NotZero(t, put(harness.NewAuthority(t, "Thief").Issue("till", "till", harness.Year)).Status)
	require.Equal(t, 2, m.Depth("Q"))
}

func TestMQSCPromptHasHistoryAndIsInert(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "[[queue]]\nname = 'Q'\ndescription = \"\\u202e\"\n")
	user, terminal := openTerminal(t)
	cmd := m.Command("mqsc")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	require.NoError(t, errors.Join(cmd.Start(), terminal.Close()))
	var screen []byte
	for i, keys := range []string{"dis ql(q) descr\r", "\x1b[A\r", "end\r"} {
		for strings.Count(string(screen), "mqsc> ") <= i {
			next := make([]byte, 1)
			_, err := user.Read(next)
			require.NoError(t, err, "%s", screen)
			screen = append(screen, next...)
		}
		_, err := user.WriteString(keys)
		require.NoError(t, err)
	}
	rest, _ := io.ReadAll(user) // it ends in EIO
	require.NoError(t, errors.Join(cmd.Wait(), user.Close()))
	require.Equal(t, 2, strings.Count(string(screen), `DESCR(\u202e)`), "%s", screen)
	require.Contains(t, string(rest), "2 MQSC commands read.")
}

func TestMQSCResolve(t *testing.T) {
	t.Parallel()
	for action, queue := range map[string]string{"BACKOUT": "Q", "COMMIT": config.DeadLetterQueue} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			a, b := harness.RestoreSender(t)
			require.Contains(t, harness.RunMQSC(t, a.Command("mqsc"), 10, "RESOLVE CHL(LINK)"), "needs ACTION")
			require.Contains(t, a.MQSC("RESOLVE CHL(LINK) ACTION(%s)", action), "AMQ8017I")
			holder := map[string]harness.Manager{"BACKOUT": b, "COMMIT": a}[action]
			require.Equal(t, "once", holder.Barge("get", queue, "--wait", "2m"))
			a.Barge("put", "Q@B", "next")
			require.Equal(t, "next", b.Barge("get", "Q", "--wait", "2m"))
			require.Zero(t, a.Depth(config.DeadLetterQueue))
		})
	}
}

func TestMQSCRuleSwitchesClassicOff(t *testing.T) {
	t.Parallel()
	m, address := harness.StartClassic(t, "")
	put := harness.ClassicFrame(t, classic.Put, "Q", 1, "x")
	m.MQSC("SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('127.*')")
	_, _ = io.ReadAll(harness.CallClassic(t, address, put).Finish()) // it ends, one way or another
	require.Zero(t, m.Depth("Q"))
	require.Contains(t, harness.Run(t, m.Command("status")).Stdout, "refuses the classic protocol")

	m.MQSC("SET CHLAUTH(*) TYPE(BLOCKADDR) ACTION(REMOVEALL)")
	require.Empty(t, harness.CallClassic(t, address, put).Finish().Answer())
	require.Equal(t, 1, m.Depth("Q"))
}

func TestMQSCRequesterNeedsItsUserToGet(t *testing.T) {
	t.Parallel()
	branch := harness.StartManager(t, "name = 'BRANCH'")
	hq := harness.StartManager(t, "name = 'HQ'")
	_, conname := listenByMQSC(hq)
	hq.MQSC("DEFINE CHL(C) CHLTYPE(SVR) XMITQ(BRANCH)\nSET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*) MCAUSER('guest')")
	hq.Barge("put", "Q@BRANCH", "secret")
	branch.MQSC("DEFINE QL(Q)\nDEFINE CHL(C) CHLTYPE(RQSTR) CONNAME('%s') BARGE('max_retry_pause=100ms')", conname)
	branch.AwaitChannel("C", admin.Retrying, "may not get from BRANCH")
	hq.MQSC("SET AUTHREC PROFILE(BRANCH) OBJTYPE(QUEUE) PRINCIPAL('guest') AUTHADD(GET)")
	branch.AwaitDepth("Q", 1)
	require.Contains(t, harness.RunMQSC(t, branch.Command("mqsc", "--json"), 0, "DISPLAY QL(Q) CURDEPTH"),
		`"CURDEPTH": "1"`)
}

func TestMQSCShutsOutLocalCallersWhoAreAlreadyIn(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		harness.Lacks(t, "root, to act as a second user")
	}
	for restriction, status := range map[string]int{
		"SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('nobody') AUTHRMV(CONNECT)": 0,
		"SET POLICY(Q) SIGNALG(SHA256) ENCALG(AES256) RECIP('CN=ann')":   10,
	} {
		m := harness.StartManager(t,
			harness.OneQueue+"[[grant]]\nwho = 'nobody'\nqueue = 'Q'\nprivileges = ['fetch']\n")
		m.AdmitSystemUsers(t)
		m.Barge("put", "Q", "let in")
		var said strings.Builder
		get := harness.AsOrdinaryUser(m.Command("get", "Q", "--count", "2", "--wait", "2m"))
		get.Stderr = &said
		require.NoError(t, get.Start())
		m.AwaitDepth("Q", 0)
		harness.RunMQSC(t, m.Command("mqsc"), status, restriction)
		m.Barge("put", "Q", "kept back")
		require.Error(t, get.Wait(), restriction)
		require.Equal(t, 1, m.Depth("Q"), said.String())
	}
}
