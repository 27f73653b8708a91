package test

import (
	"errors"
	"fmt"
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
	"github.com/bargemq/barge/test/site"
)

func runMQSC(t testing.TB, cmd *exec.Cmd, status int, script string) string {
	t.Helper()
	cmd.Stdin = strings.NewReader(script)
	o := run(t, cmd)
	require.Equal(t, status, o.status, o.stdout+o.stderr)
	return o.stdout
}

func (m manager) mqsc(format string, args ...any) string {
	m.t.Helper()
	return runMQSC(m.t, m.Command("mqsc"), 0, fmt.Sprintf(format, args...))
}

// listenByMQSC returns the address of a new listener, and the same as a CONNAME.
func (m manager) listenByMQSC() (address, conname string) {
	address = site.FreeAddress()
	host, port, _ := strings.Cut(address, ":")
	require.Contains(m.t, m.mqsc("DEFINE LISTENER(L) IPADDR('%s') PORT(%s)\nSTART LISTENER(L)\nDISPLAY LSSTATUS(L)", host, port), "STATUS(RUNNING)")
	return address, host + "(" + port + ")"
}

func TestMQSCPair(t *testing.T) {
	t.Parallel()
	branch, hq := startManager(t, "name = 'BRANCH'"), startManager(t, "name = 'HQ'")
	_, conname := hq.listenByMQSC()
	hq.mqsc("DEFINE QL(ORDERS)\nDEFINE QL(SYSTEM.SECRET)\nDEFINE CHL(C) CHLTYPE(RCVR)")
	branch.mqsc(`DEFINE QR(ORDERS) RNAME(ORDERS) RQMNAME(HQ) XMITQ(WAY) DEFPSIST(YES)
DEFINE CHL(C) CHLTYPE(SDR) CONNAME('%s') XMITQ(WAY) BARGE('max_retry_pause=100ms')
DEFINE QL(WAY) USAGE(XMITQ) TRIGGER INITQ(SYSTEM.CHANNEL.INITQ)
ALTER QMGR DEFXMITQ(WAY)
PING CHL(C)`, conname)
	branch.awaitChannel("C", admin.Inactive, "")
	branch.barge("put", "ORDERS", "one")
	branch.barge("put", "SYSTEM.SECRET@HQ", "no")
	hq.awaitDepth("ORDERS", 1)
	hq.awaitDepth(config.DeadLetterQueue, 1)
	branch.awaitChannel("C", admin.Running, "")
	require.Regexp(t, `(?s)RQMNAME\(HQ\).*STATUS\(RUNNING\)`, branch.mqsc("DISPLAY CHSTATUS(C)"))

	// Rules reach a channel that is running, and so does one that fails.
	hq.mqsc("SET CHLAUTH(C) TYPE(QMGRMAP) QMNAME(BR*) USERSRC(NOACCESS)")
	branch.awaitChannel("C", admin.Retrying, "blocks this caller")
	runMQSC(t, hq.Command("mqsc"), 10, "SET CHLAUTH(C) TYPE(QMGRMAP) ACTION(REMOVEALL)\nSET CHLAUTH(C) TYPE(ADDRESSMAP) ADDRESS('bad.invalid') USERSRC(NOACCESS)")
	branch.awaitChannel("C", admin.Retrying, "locked")
	hq.mqsc("DELETE LOCKOUT(*)\nSET CHLAUTH(C) TYPE(QMGRMAP) QMNAME(BRANCH) MCAUSER('branch')")
	branch.barge("put", "ORDERS", "two")
	branch.awaitChannel("C", admin.Retrying, "user branch, who may put to no queue")
	hq.mqsc("SET AUTHREC PROFILE(ORD*) OBJTYPE(QUEUE) PRINCIPAL('branch') AUTHADD(PUT)")
	hq.awaitDepth("ORDERS", 2)
	require.Equal(t, 1, hq.depth(config.DeadLetterQueue))

	ca := newAuthority(t, "Shop")
	for name, m := range map[string]manager{"branch": branch, "hq": hq} {
		stem := strings.TrimSuffix(ca.issue(name+".pem", name+".shop.invalid", year), ".pem")
		require.NoError(t, os.Link(ca.ca, stem+".ca.pem"))
		m.mqsc("ALTER QMGR SSLKEYR('%s')\nALTER CHL(C) SSLCIPH(ANY_TLS12) SSLPEER('CN=hq.*')", stem)
	}
	branch.awaitChannel("C", admin.Retrying, "fits SSLPEER")
	hq.mqsc("ALTER CHL(C) CHLTYPE(RCVR) SSLPEER('CN=branch.*, O=Shop')")
	branch.barge("put", "ORDERS", "three")
	hq.awaitDepth("ORDERS", 3)
	branch.mqsc("STOP CHL(C) MODE(FORCE)\nRESET CHL(C) SEQNUM(1)")
	branch.awaitChannel("C", admin.Stopped, "")
}

func TestMQSCPartnerCannotTakeAnothersName(t *testing.T) {
	t.Parallel()
	east, hq := startManager(t, "name = 'EAST'"), startManager(t, "name = 'HQ'")
	ca := newAuthority(t, "Shop")
	certify := func(m manager, name string) {
		stem := strings.TrimSuffix(ca.issue(name+".pem", name, year), ".pem")
		require.NoError(t, os.Link(ca.ca, stem+".ca.pem"))
		m.mqsc("ALTER QMGR SSLKEYR('%s')", stem)
	}
	certify(hq, "hq")
	certify(east, "WEST")
	_, conname := hq.listenByMQSC()
	hq.mqsc("DEFINE QL(Q)\nDEFINE CHL(C) CHLTYPE(RCVR) SSLCIPH(ANY)")
	east.mqsc("DEFINE CHL(C) CHLTYPE(SDR) CONNAME('%s') XMITQ(HQ) SSLCIPH(ANY) BARGE('max_retry_pause=100ms')", conname)
	east.barge("put", "Q@HQ", "x")
	east.awaitChannel("C", admin.Retrying, `is the wrong one for manager "EAST"`)
	require.Zero(t, hq.depth("Q"))
	certify(east, "EAST")
	hq.awaitDepth("Q", 1)
}

func TestMQSCClients(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue)
	address, _ := m.listenByMQSC()
	m.mqsc("DEFINE CHL(S) CHLTYPE(SVRCONN) MCAUSER('app')\nSET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('app') AUTHADD(PUT)")
	m.barge("grant", "app", "--admin", "unlimited")
	remote := func(args ...string) *exec.Cmd {
		return exec.Command("barge", append([]string{"--server", "barge://" + address}, args...)...)
	}
	conn := dial(t, "barge://"+address)
	_, err := conn.Put(patient(t), "Q", text("as app"))
	require.NoError(t, err)
	run(t, remote("get", "Q")).requireFailure(t, 1, `user "app" has no fetch privilege`)
	runMQSC(t, remote("mqsc"), 20, "DEFINE QL(MINE)")
	require.Contains(t, m.barge("status"), "makes the clients that it admits user app")

	m.mqsc("SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('127.*')")
	if _, err = conn.Put(patient(t), "Q", text("too late")); errors.Is(err, client.ErrOutcomeUnknown) {
		_, err = conn.Put(patient(t), "Q", text("too late")) // the first crossed with the end of the connection
	}
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	require.Equal(t, 1, m.depth("Q"))

	// Someone who may only look can neither change anything nor lock anyone out.
	m.mqsc("SET CHLAUTH(*) TYPE(BLOCKADDR) ACTION(REMOVEALL)\nDELETE CHL(S)\nALTER LISTENER(L) BARGE('user=watcher')")
	m.barge("grant", "watcher", "--admin", "display")
	shown := runMQSC(t, remote("mqsc"), 10, "CLEAR QL(Q)\nDELETE QL(Q) PURGE\nSET CHLAUTH(*) TYPE(NONSENSE)\nSTOP LISTENER(L)\nDISPLAY QL(Q)\nDISPLAY LOCKOUT(*)")
	require.Equal(t, 4, strings.Count(shown, "AMQ8135E"), shown)
	require.Contains(t, shown, "CURDEPTH(1)")
	require.NotContains(t, shown, "REASON(")

	ca := newAuthority(t, "Shop")
	m.mqsc(`ALTER LISTENER(L) BARGE('user=', 'certificate=%s', 'ca=%s')
DEFINE CHL(S) CHLTYPE(SVRCONN) SSLCIPH(ANY)
SET CHLAUTH(S) TYPE(SSLPEERMAP) SSLPEER('CN=till') MCAUSER('app')`, ca.issue("own", "shop", year), ca.ca)
	put := func(certificate string) outcome {
		return run(t, exec.Command("barge", "--server", "barges://"+address, "--server-ca", ca.ca, "--client-cert", certificate, "put", "Q", "x"))
	}
	require.Zero(t, put(ca.issue("till", "till", year)).status)
	require.NotZero(t, put(ca.issue("other", "other", year)).status)
	require.NotZero(t, put(newAuthority(t, "Thief").issue("till", "till", year)).status)
	require.Equal(t, 2, m.depth("Q"))
}

func TestMQSCPromptHasHistoryAndIsInert(t *testing.T) {
	t.Parallel()
	m := startManager(t, "[[queue]]\nname = 'Q'\ndescription = \"\\u202e\"\n")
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
			a, b := restoreSender(t)
			require.Contains(t, runMQSC(t, a.Command("mqsc"), 10, "RESOLVE CHL(LINK)"), "needs ACTION")
			require.Contains(t, a.mqsc("RESOLVE CHL(LINK) ACTION(%s)", action), "AMQ8017I")
			holder := map[string]manager{"BACKOUT": b, "COMMIT": a}[action]
			require.Equal(t, "once", holder.barge("get", queue, "--wait", "2m"))
			a.barge("put", "Q@B", "next")
			require.Equal(t, "next", b.barge("get", "Q", "--wait", "2m"))
			require.Zero(t, a.depth(config.DeadLetterQueue))
		})
	}
}

func TestMQSCRuleSwitchesClassicOff(t *testing.T) {
	t.Parallel()
	m, address := startClassic(t, "")
	put := frame(t, classic.Put, "Q", 1, "x")
	m.mqsc("SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('127.*')")
	_, _ = io.ReadAll(callClassic(t, address, put).finish()) // it ends, one way or another
	require.Zero(t, m.depth("Q"))
	require.Contains(t, run(t, m.Command("status")).stdout, "refuses the classic protocol")

	m.mqsc("SET CHLAUTH(*) TYPE(BLOCKADDR) ACTION(REMOVEALL)")
	require.Empty(t, callClassic(t, address, put).finish().answer())
	require.Equal(t, 1, m.depth("Q"))
}

func TestMQSCRequesterNeedsItsUserToGet(t *testing.T) {
	t.Parallel()
	branch, hq := startManager(t, "name = 'BRANCH'"), startManager(t, "name = 'HQ'")
	_, conname := hq.listenByMQSC()
	hq.mqsc("DEFINE CHL(C) CHLTYPE(SVR) XMITQ(BRANCH)\nSET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*) MCAUSER('guest')")
	hq.barge("put", "Q@BRANCH", "secret")
	branch.mqsc("DEFINE QL(Q)\nDEFINE CHL(C) CHLTYPE(RQSTR) CONNAME('%s') BARGE('max_retry_pause=100ms')", conname)
	branch.awaitChannel("C", admin.Retrying, "may not get from BRANCH")
	hq.mqsc("SET AUTHREC PROFILE(BRANCH) OBJTYPE(QUEUE) PRINCIPAL('guest') AUTHADD(GET)")
	branch.awaitDepth("Q", 1)
	require.Contains(t, runMQSC(t, branch.Command("mqsc", "--json"), 0, "DISPLAY QL(Q) CURDEPTH"), `"CURDEPTH": "1"`)
}

func TestMQSCShutsOutLocalCallersWhoAreAlreadyIn(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		lacks(t, "root, to act as a second user")
	}
	for restriction, status := range map[string]int{
		"SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('nobody') AUTHRMV(CONNECT)": 0,
		"SET POLICY(Q) SIGNALG(SHA256) ENCALG(AES256) RECIP('CN=ann')":   10,
	} {
		m := startManager(t, oneQueue+"[[grant]]\nwho = 'nobody'\nqueue = 'Q'\nprivileges = ['fetch']\n")
		fortress{manager: m}.admitSystemUsers(t)
		m.barge("put", "Q", "let in")
		var said strings.Builder
		get := asOrdinaryUser(m.Command("get", "Q", "--count", "2", "--wait", "2m"))
		get.Stderr = &said
		require.NoError(t, get.Start())
		m.awaitDepth("Q", 0)
		runMQSC(t, m.Command("mqsc"), status, restriction)
		m.barge("put", "Q", "kept back")
		require.Error(t, get.Wait(), restriction)
		require.Equal(t, 1, m.depth("Q"), said.String())
	}
}
