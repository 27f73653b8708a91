package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/site"
)

// startWithHTTP returns a manager, and a visitor who is its administrator.
func startWithHTTP(t *testing.T, definitions string) (manager, visitor) {
	address := site.FreeAddress()
	m := startManager(t, definitions+fmt.Sprintf("[[listener]]\nname = 'WEB'\naddress = %q\nprotocols = ['http']\nhosts = ['Barge.Test']\nuser = 'ops'\n", address))
	m.barge("grant", "ops", "--admin", "unlimited")
	return m, visit(t, address)
}

func TestHTTPGivesTheCommandsJSON(t *testing.T) {
	t.Parallel()
	m, v := startWithHTTP(t, oneQueue+"[[channel]]\nname = 'A/B'\ntype = 'receiver'\nallow = ['127.0.0.1']\n")
	v.do("POST", "/api/v1/channels/A%2FB/stop", `{"now": true}`).requireThat(200, "stopped channel A/B")
	m.awaitChannel("A/B", admin.Stopped, "")
	for path, command := range map[string]string{
		"queues": "queue list", "queues/Q": "queue show Q", "channels": "channel list", "channels/A%2FB": "channel show A/B", "listeners": "listener list",
	} {
		require.JSONEq(t, m.barge(strings.Fields(command+" --json")...), v.get("/api/v1/"+path).body)
	}
	m.barge("put", "Q", "<b>\xff", "--correl-id", "c", "--property", "a=b")
	require.JSONEq(t, "["+m.barge("browse", "Q", "--json")+"]", v.get("/api/v1/queues/Q/messages").body)
	var want admin.Status
	require.NoError(t, json.Unmarshal([]byte(run(t, m.Command("status", "--json")).stdout), &want))
	got := decoded[admin.Status](v.get("/api/v1/status"))
	require.Equal(t, want.ManagerHealth, got.ManagerHealth)
	require.Equal(t, want.Processes[0].PID, got.Processes[0].PID)
	v.do("POST", "/api/v1/channels/A%2FB/start", "").requireThat(200, "started channel A/B")
	m.awaitChannel("A/B", admin.Inactive, "")

	for _, name := range []string{"A/B", "A//B/", "100%", "%2F", "shop:A/../B", "Q/messages", ".", "..", "/"} {
		m.barge("queue", "define", name)
		m.barge("put", name, name)
		path := "/api/v1/queues/~" + url.QueryEscape(name)
		require.Equal(t, name, decoded[admin.QueueStatus](v.get(path)).Name)
		require.Equal(t, name, *decoded[[]messagejson.Message](v.get(path + "/messages"))[0].Body)
	}
}

func TestHTTPPagesThroughMessagesAndMovesOnlyThoseSelected(t *testing.T) {
	t.Parallel()
	m, v := startWithHTTP(t, oneQueue+"[[queue]]\nname = 'R'\n")
	conn, long := m.dial(), strings.Repeat("€", 400_000)
	var ids []client.ID
	for _, body := range []string{"one", long, "€€", "four"} {
		id, err := conn.Put(patient(t), "Q", client.Message{Body: []byte(body), CorrelID: []byte(body[:3])})
		require.NoError(t, err)
		ids = append(ids, id)
	}
	type listed struct {
		Body      string
		Length    int
		Truncated bool
	}
	for query, want := range map[string][]listed{
		"body_bytes=4":          {{"one", 3, false}, {"€", len(long), true}, {"€", 6, true}, {"four", 4, false}},
		"skip=2&limit=1":        {{"€€", 6, false}},
		"skip=1&body_bytes=0":   {{"", len(long), true}, {"", 6, true}, {"", 4, true}},
		"skip=4":                {},
		"type=2":                {},
		"correl_id=fou":         {{"four", 4, false}},
		"id=" + ids[0].String(): {{"one", 3, false}},
	} {
		require.Equal(t, want, decoded[[]listed](v.get("/api/v1/queues/Q/messages?"+query)), query)
	}
	whole := v.get("/api/v1/queues/Q/messages/" + ids[1].String() + "/body")
	require.Equal(t, long, whole.body)
	require.Equal(t, "application/octet-stream", whole.header.Get("Content-Type"))

	for body, want := range map[string]string{
		`{"to": "R", "id": ""}`: "give it a value", `{"to": "R", "id": null}`: "give it a value", `{"to": "R", "count": 0}`: "give it a value",
		`{"to": "R", "id": "12"}`: "48 hex digits", `{"to": "R", "ids": "12"}`: "unknown field", `{"to": "R", "count": -1}`: "1 or more",
		`{"to": "R", "count": "1"}`: "cannot be the string", `{"to": "R"} {}`: "not a JSON object", "to=R": "not a JSON object", "null": "not a JSON object",
	} {
		v.do("POST", "/api/v1/queues/Q/move", body).requireThat(400, want)
	}
	v.do("POST", "/api/v1/queues/Q/move?count=1", `{"to": "R"}`).requireThat(400, "takes no query")
	require.Equal(t, 4, m.depth("Q"))
	require.Equal(t, admin.Moved{Moved: 1}, decoded[admin.Moved](v.do("POST", "/api/v1/queues/Q/move", fmt.Sprintf(`{"to": "R", "id": %q}`, ids[3]))))
	require.Equal(t, "four", m.barge("get", "R", "--all"))
	v.get("/api/v1/queues/Q/messages/"+ids[3].String()+"/body").requireThat(404, "has left Q")
	m.awaitLog("moved 1 message from queue Q to R")
}

func TestHTTPBrowsesAKernelQueue(t *testing.T) {
	t.Parallel()
	m, v := startWithHTTP(t, "[[queue]]\nname = 'K'"+kernelKeys())
	m.barge("put", "K", "from a struct", "--type", "7")
	m.awaitDepth("K", 1)
	shown := decoded[[]messagejson.Message](v.get("/api/v1/queues/K/messages?body_bytes=4"))
	require.Equal(t, []messagejson.Message{{Type: 7, Length: 13, Body: new("from")}}, shown)
}

func TestHTTPRefusesBadRequestsAndOtherSites(t *testing.T) {
	t.Parallel()
	m, v := startWithHTTP(t, oneQueue+"[[queue]]\nname = 'R'\n")
	m.barge("put", "Q", "safe")
	before := m.running()
	for _, query := range []string{"limit=0", "limit=501", "skip=-1", "skip=x", "body_bytes=65537", "id=1", "id=", "limt=1", "limit=1&limit=2", "a=%zz"} {
		v.get("/api/v1/queues/Q/messages?"+query).requireThat(400, `"reason":2046`)
	}
	v.get("/api/v1/queues/QQ").requireThat(404, "did you mean Q?")
	v.get("/api/v1/queues/QQ/messages").requireThat(404, `"reason":2085`)
	v.get("/api/v1/queues/Q/move").requireThat(405, "")
	v.get("/console/..%2Fconsole.go").requireThat(404, "")
	v.do("POST", "/api/v1/queues/Q/move", strings.Repeat(" ", 100_000)).requireThat(413, "over 64 KiB")
	v.with("X-Long", strings.Repeat("x", 41<<10)).get("/healthz").requireThat(431, "") // package http allows up to 8 KiB over
	for _, header := range []string{"Basic !", "Bearer", "Digest x", "Bearer " + strings.Repeat("x", 3000)} {
		v.with("Authorization", header).get("/api/v1/queues").requireThat(401, "cannot be read")
	}
	v.as("ops", "").get("/api/v1/queues").requireThat(401, "has shown no password")

	for _, host := range []string{"localhost:1", "barge.test", "BARGE.test.:8443", "[::1]:80"} {
		v.with("Host", host).with("Origin", "https://"+host).get("/api/v1/queues").requireThat(200, `"Q"`)
	}
	for _, host := range []string{"other.test", "barge.test.other.test", "127.0.0.1.other.test"} {
		v.with("Host", host).with("Origin", "http://"+host).with("Sec-Fetch-Site", "same-origin").get("/api/v1/queues").requireThat(421, "add the name to its hosts")
	}
	for _, foreign := range []visitor{
		v.with("Origin", "http://other.test"), v.with("Origin", "null"), v.with("Origin", v.origin+"0"),
		v.with("Sec-Fetch-Site", "cross-site").with("Sec-Fetch-Dest", "document"), v.with("Sec-Fetch-Site", "same-site"),
	} {
		foreign.get("/api/v1/queues").requireThat(403, "another site")
		foreign.do("POST", "/api/v1/queues/Q/move", `{"to": "R"}`).requireThat(403, "another site")
	}
	page := v.with("Sec-Fetch-Site", "cross-site").with("Sec-Fetch-Dest", "document").get("/")
	page.requireThat(200, "<title>Barge")
	require.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")

	_, err := client.Dial(patient(t), strings.Replace(v.origin, "http", "barge", 1))
	require.ErrorContains(t, err, `add "barge" to its protocols`)
	run(t, m.Command("listener", "alter", "WEB", "--hosts", "https://barge.test")).requireFailure(t, 2, "with no scheme")
	for i, p := range m.running() {
		require.Equal(t, before[i].PID, p.PID)
	}
	require.Equal(t, "safe", m.barge("get", "Q"))
}

func TestHTTPCallersThatIdleCrowdNobodyOut(t *testing.T) {
	t.Parallel()
	_, v := startWithHTTP(t, "")
	const limit, excess = 1024, 20
	dropped := make(chan struct{}, limit+excess)
	for range limit + excess {
		conn, err := net.Dial("tcp", strings.TrimPrefix(v.origin, "http://"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n") // which then idles, for longer than the test waits
		require.NoError(t, errors.Join(err, conn.SetReadDeadline(time.Now().Add(site.Patience))))
		go func() { _, _ = io.Copy(io.Discard, conn); dropped <- struct{}{} }()
	}
	for range excess {
		select {
		case <-dropped:
		case <-time.After(site.Patience / 2):
			t.Fatal("the listener keeps more connections than its limit")
		}
	}
	v.get("/api/v1/queues").requireThat(200, config.DeadLetterQueue)
}

func TestHTTPProbesNeedNothingAndTellLittle(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := startManager(t, fmt.Sprintf("[[listener]]\nname = 'WEB'\naddress = %q\nprotocols = ['http']\nlogin_required = true", address))
	v := visit(t, address)
	awaitReadiness := func(status int, body string) {
		eventually(t, func() error {
			if r := v.get("/readyz"); r.status != status || r.body != body {
				return fmt.Errorf("readiness is %d %s", r.status, r.body)
			}
			return nil
		})
	}
	awaitReadiness(200, "ok\n")
	refused := v.get("/api/v1/status")
	refused.requireThat(401, "say who they are")
	require.Contains(t, refused.header.Get("WWW-Authenticate"), "Basic")
	qmgr := m.process(admin.RoleQmgr)
	require.NoError(t, m.Signal(qmgr, syscall.SIGSTOP))
	awaitReadiness(503, "not ready\n")
	require.Equal(t, "ok\n", v.get("/healthz").body)
	require.NoError(t, m.Signal(qmgr, syscall.SIGCONT))
	awaitReadiness(200, "ok\n")
}

func TestHTTPSJudgesACertificateAtEachRequest(t *testing.T) {
	t.Parallel()
	f := newFortress(t)
	certificate := f.certificates.issue("ann", "ann", year)
	v := f.visitOverTLS(certificate)
	require.Equal(t, admin.Identity{Manager: "QM1", User: "ann"}, decoded[admin.Identity](v.get("/api/v1/session")))
	v.get("/api/v1/queues").requireThat(403, "privilege")
	v.do("POST", "/api/v1/session", "").requireThat(401, "needs a user and a password")
	f.certificates.revoke(certificate)
	v.get("/api/v1/session").requireThat(401, "has been revoked")
	visit(t, f.overTLS).get("/healthz").requireThat(400, "use https://")
}

func TestConsoleLinkWorksOnceAndSessionsEnd(t *testing.T) {
	t.Parallel()
	run(t, startManager(t, "").Command("console")).requireFailure(t, 1, "barge listener define")
	f := newFortress(t)
	v, link := visit(t, f.plain), f.barge("console")
	require.True(t, strings.HasPrefix(link, v.origin+"/#code="), link)
	require.Contains(t, f.barge("console", "TLS"), "https://"+f.overTLS)
	run(t, f.Command("console", "NONE")).requireFailure(t, 1, "no listener named")

	owner := v.signedIn(codeIn(t, link))
	require.Equal(t, config.Unlimited, decoded[admin.Identity](owner.get("/api/v1/session")).Admin)
	v.do("POST", "/api/v1/session", codeIn(t, link)).requireThat(401, "has been used")
	owner.do("POST", "/api/v1/session", "").requireThat(401, "needs a user and a password")
	_, unspent, _ := strings.Cut(strings.TrimSpace(f.barge("console")), "=")
	v.with("Authorization", "Bearer "+unspent).get("/api/v1/session").requireThat(401, "has ended")
	owner.do("DELETE", "/api/v1/session", "").requireThat(204, "")
	owner.get("/api/v1/queues").requireThat(401, "has ended")

	v.as("ann", "guess").do("POST", "/api/v1/session", "").requireThat(401, "is wrong")
	ann := v.as("ann", "sesame").signedIn("")
	require.Equal(t, "ann", decoded[admin.Identity](ann.get("/api/v1/session")).User)
	f.setPassword("ann", "changed")
	ann.get("/api/v1/session").requireThat(401, "has changed")

	socket, err := net.Dial("tcp", f.staffed)
	require.NoError(t, err)
	welcome, err := wire.Greet(patient(t), socket, wire.Hello{})
	require.NoError(t, err)
	_, err = admin.CallOne[admin.SignInCode](patient(t), admin.NewConn(socket, welcome), admin.Request{Verb: admin.ConsoleLink})
	require.ErrorContains(t, errors.Join(err, socket.Close()), "only at the manager's own host")

	f.awaitLog("opened a console session")
	for _, secret := range []string{unspent, "sesame", strings.TrimPrefix(owner.header.Get("Authorization"), "Bearer ")} {
		require.NotContains(t, f.Log(), secret)
	}
}

func TestHTTPTakesNoSecretInTheClear(t *testing.T) {
	t.Parallel()
	own := ownAddress(t).String()
	_, port, _ := net.SplitHostPort(site.FreeAddress())
	m, local := startWithHTTP(t, fmt.Sprintf("[[user]]\nname = 'ann'\n[[listener]]\nname = 'OPEN'\naddress = '%s:%s'\nallow = [%[1]q]\nprotocols = ['http']\n", own, port))
	m.setPassword("ann", "sesame")
	run(t, m.Command("console", "OPEN")).requireFailure(t, 1, "has no TLS")
	v, session := visit(t, own+":"+port), local.signedIn(codeIn(t, m.barge("console")))
	for _, r := range []response{
		v.as("ann", "sesame").get("/api/v1/session"), v.as("ann", "sesame").do("POST", "/api/v1/session", ""),
		v.do("POST", "/api/v1/session", codeIn(t, m.barge("console"))), v.with("Authorization", session.header.Get("Authorization")).get("/api/v1/session"),
	} {
		r.requireThat(401, "only over TLS or loopback")
	}
}
