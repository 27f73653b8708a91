package test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

const (
	csrfHeader = "ibm-mq-rest-csrf-token"
	roomyQueue = "[[queue]]\nname = 'Q'\nmax_length = '100MiB'\n"
)

func restPath(version, queue string) string {
	return "/ibmmq/rest/" + version + "/messaging/qmgr/QM1/queue/" + url.PathEscape(queue) + "/message"
}

var restQ = restPath("v3", "Q")

func startWithREST(t *testing.T, definitions string) (manager, visitor) {
	m, v := startWithHTTP(t, definitions)
	return m, v.with(csrfHeader, "")
}

// byREST is a way in, for the table of privileges.
func byREST(v visitor) wayIn {
	routes := map[string][]string{
		"put Q x": {"POST " + restQ}, "put Q@QM1 x": {"POST " + restPath("v1", "Q@QM1")},
		"put ALIAS x": {"POST " + restPath("v2", "ALIAS")}, "put Q@FAR x": {"POST " + restPath("v3", "Q@FAR")},
		"get Q --skip-attachments": {"DELETE " + restQ, "DELETE " + restQ + "?wait=1"},
		"browse Q":                 {"GET " + restQ, "GET " + restQ + "list"}, "browse FAR": {"GET " + restPath("v3", "FAR")},
	}
	return func(o operation) (allowed, has bool) {
		for i, route := range routes[o.args] {
			method, path, _ := strings.Cut(route, " ")
			r := v.with(csrfHeader, "").do(method, path, "")
			refused := strings.Contains(r.body, "privilege")
			require.Contains(v.t, map[bool][]int{true: {401, 403}, false: {200, 201, 204}}[refused], r.status, "%s: %s", route, r.body)
			require.True(v.t, i == 0 || allowed != refused, "%s differs from the route before", route)
			allowed, has = !refused, true
		}
		return allowed, has
	}
}

// byHTTP has a visitor try an operation by both kinds of route, which must agree.
func byHTTP(v visitor) wayIn {
	return func(o operation) (allowed, has bool) {
		allowed, has = byJSON(v)(o)
		allowedByREST, inREST := byREST(v)(o)
		require.True(v.t, !has || !inREST || allowed == allowedByREST, "%q differs by REST", o.args)
		return allowed || allowedByREST, has || inREST
	}
}

func TestRESTCarriesAMessageInEachVersion(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, oneQueue+"[[queue]]\nname = 'A/B%'\n")
	for version, mark := range map[string]string{"v1": "", "v2": "", "v3": "ID:"} {
		path, correlID := restPath(version, "A/B%"), mark+strings.Repeat("c0", 24)
		v.get(path).requireThat(204, "")
		v.do("POST", path, "\xff\x00").requireThat(201, "")
		put := v.with("Content-Type", "text/html").with("ibm-mq-md-correlationId", correlID).with("ibm-mq-md-expiry", "600000").
			with("ibm-mq-md-persistence", "nonPersistent").with("ibm-mq-md-replyTo", "Q").do("POST", path, "<script>€</script>")
		put.requireThat(201, "")
		id := put.header.Get("ibm-mq-md-messageId")
		require.Regexp(t, "^"+mark+"[0-9a-f]{48}$", id)
		v.get(path+"list?limit=1").requireThat(200, `"format":"MQNONE"}]}`)
		require.JSONEq(t, fmt.Sprintf(`{"messages": [{"messageId": %q, "correlationId": %q, "format": "MQSTR"}]}`, id, correlID), v.get(path+"list?messageId="+id).body)
		for _, r := range []response{v.get(path + "?messageId=" + id), v.do("DELETE", path+"?correlationId="+correlID, "")} {
			require.Equal(t, "<script>€</script>", r.body)
			for name, want := range map[string]string{
				"ibm-mq-md-messageId": id, "ibm-mq-md-correlationId": correlID, "ibm-mq-md-expiry": `(5\d|60)\d{4}`, "ibm-mq-md-persistence": "nonPersistent", "ibm-mq-md-replyTo": "Q@QM1",
				"Content-Type": "text/plain;charset=utf-8", "X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox;.*", "Content-Disposition": "attachment;.*",
			} {
				require.Regexp(t, "^"+want+"$", r.header.Get(name))
			}
		}
		v.do("DELETE", path+"?wait=1&messageId="+id, "").requireThat(204, "")
		binary := v.do("DELETE", path+"?messageId="+mark+strings.Repeat("0", 48), "")
		require.Equal(t, []string{"\xff\x00", "application/octet-stream", "persistent", "unlimited"},
			[]string{binary.body, binary.header.Get("Content-Type"), binary.header.Get("ibm-mq-md-persistence"), binary.header.Get("ibm-mq-md-expiry")})
		visit(t, v.address()).get(path+"list").requireThat(200, `{"messages":[]}`)
	}

	conn := m.dial()
	v.with("ibm-mq-md-correlationId", "order 7").with("ibm-mq-md-priority", "7").with("ibm-mq-usr", `n;5;short,s;"a,\"b";string`).do("POST", restQ, "").requireThat(201, "")
	got, err := conn.Get(patient(t), "Q", 0, client.WithCorrelID([]byte("order 7")))
	require.NoError(t, err)
	require.Equal(t, []any{7, map[string]string{"n": "5", "s": `a,"b`}, "ops"}, []any{got.Priority, got.Properties, got.User})

	const lines = "a\r\nX-Added: b"
	_, err = conn.Put(patient(t), "Q", client.Message{CorrelID: []byte(lines), Properties: map[string]string{"p": lines}})
	require.NoError(t, err)
	header := v.do("DELETE", restQ, "").header
	require.Equal(t, []string{"", "ID:" + hex.EncodeToString([]byte(lines)), `p;"a\u000d\u000aX-Added: b";string`},
		[]string{header.Get("X-Added"), header.Get("ibm-mq-md-correlationId"), header.Get("ibm-mq-usr")})
}

func TestRESTRefusesAndChangesNothing(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, oneQueue+"backout_threshold = 1\n[[queue]]\nname = 'SHUT'\ninhibit_put = true\ninhibit_get = true\n[[queue]]\nname = 'TINY'\nmax_depth = 1\nmax_length = 10\n")
	m.barge("put", "Q", "kept", "--attach", openAPIFile)
	for name, value := range map[string]string{
		"ibm-mq-md-correlationId": "ID:xy", "ibm-mq-md-expiry": "-1", "ibm-mq-md-persistence": "yes", "ibm-mq-md-priority": "10", "ibm-mq-md-replyTo": "a b@@", "ibm-mq-usr": "a",
		"ibm-mq-md-correlId": "a",
	} {
		v.with(name, value).do("POST", restQ, "x").requireThat(400, `"completionCode":2`)
	}
	for _, query := range []string{"wait=-1", "wait=86400001", "messageId=12", "messageId=", "correlationId=", "correlationId=ID:", "correlId=a"} {
		v.do("DELETE", restQ+"?"+query, "").requireThat(400, `"reasonCode":2046`)
	}
	for _, method := range []string{"POST", "DELETE"} {
		visit(t, v.address()).do(method, restQ, "").requireThat(403, csrfHeader)
		v.with("Origin", "http://other.test").do(method, restQ, "").requireThat(403, `"reasonCode":2035`)
		v.as("ops", "guess").do(method, restQ, "").requireThat(401, `"reasonCode":2035`)
		v.do(method, strings.Replace(restQ, "QM1", "QM2", 1), "").requireThat(404, `"reasonCode":2058`)
		v.do(method, restPath("v4", "Q"), "").requireThat(404, "use v1")
		v.do(method, restPath("v3", "QQ"), "").requireThat(404, `"reasonCode":2085`)
		v.do(method, restPath("v3", "SHUT"), "").requireThat(405, "inhibit")
	}
	v.with("Content-Encoding", "gzip").do("POST", restQ, "x").requireThat(415, "leave out")
	tiny := restPath("v3", "TINY")
	v.do("POST", tiny, "eleven long").requireThat(413, `"reasonCode":2030`)
	v.do("POST", tiny, "x").requireThat(201, "")
	v.do("POST", tiny, "x").requireThat(503, `"reasonCode":2053`)
	v.do("DELETE", restQ, "").requireThat(501, `"reasonCode":9013`)
	v.get(restQ).requireThat(200, "kept")

	for _, length := range []int{100, 1 << 20} { // cut short
		caller := v.begin("POST", restQ, length)
		_, err := caller.Write(make([]byte, length-1))
		require.NoError(t, errors.Join(err, caller.CloseWrite()))
		require.Equal(t, 400, answerOn(t, caller).StatusCode)
	}
	require.Equal(t, 1, m.depth("Q"))

	id, err := m.dial().Put(patient(t), "Q", client.Message{Properties: map[string]string{"p": strings.Repeat("\n", 20_000)}})
	require.NoError(t, err)
	v.do("DELETE", restQ+"?messageId="+id.String(), "").requireThat(501, "too long for a header")
	v.do("DELETE", restPath("v2", "Q")+"?wait=30000&messageId="+id.String(), "").requireThat(200, "")
}

func (v visitor) address() string { return strings.TrimPrefix(v.origin, "http://") }

// begin sends a request's headers, from a caller whose host takes in little that it has not read.
func (v visitor) begin(method, path string, length int) *net.TCPConn {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096) }), err)
	}}
	conn, err := dialer.Dial("tcp", v.address())
	require.NoError(v.t, err)
	v.t.Cleanup(func() { _ = conn.Close() })
	deadline, _ := patient(v.t).Deadline()
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: localhost\r\n%s:\r\nContent-Length: %d\r\n\r\n", method, path, csrfHeader, length)
	require.NoError(v.t, errors.Join(err, conn.SetDeadline(deadline)))
	return conn.(*net.TCPConn)
}

func answerOn(t *testing.T, conn net.Conn) *http.Response {
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	return answer
}

func TestRESTKeepsAMessageThatDidNotArrive(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, roomyQueue)
	// The first fits in the listener's socket, so that every write succeeds.
	for _, length := range []int{20_000, 8 << 20} {
		body := strings.Repeat("x", length)
		caller := v.begin("DELETE", restQ+"?wait=600000", 0)
		v.do("POST", restQ, body).requireThat(201, "")
		require.Equal(t, 200, answerOn(t, caller).StatusCode)
		v.get(restQ).requireThat(204, "")
		require.NoError(t, caller.Close())
		require.True(t, body == v.do("DELETE", restQ+"?wait=30000", "").body, "of %d bytes", length) //nolint:testifylint // too long to show
		m.awaitDepth("Q", 0)
	}

	gone := v.begin("DELETE", restQ+"?wait=600000", 0)
	require.NoError(t, gone.CloseWrite())
	require.NotEqual(t, 200, answerOn(t, gone).StatusCode)

	v.do("POST", restQ, strings.Repeat("x", 20_000)).requireThat(201, "")
	require.Equal(t, 200, answerOn(t, v.begin("DELETE", restQ, 0)).StatusCode)
	m.kill(admin.RoleListener)
	m.awaitQueue("Q", func(q admin.QueueStatus) bool { return q.Depth == 1 && q.Held == 0 })
}

func TestRESTTakesAMessageOverTLS(t *testing.T) {
	t.Parallel()
	f := newFortress(t)
	f.barge("grant", "ann", "Q", "fetch")
	f.barge("put", "Q", "sealed")
	f.visitOverTLS("").as("ann", "sesame").with(csrfHeader, "").do("DELETE", restQ, "").requireThat(200, "sealed")
	f.awaitDepth("Q", 0)
}

func TestRESTWaitOutlastsARequestsUsualTimeAndQmgr(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, oneQueue)
	caller := v.begin("DELETE", restQ+"?wait=600000&correlationId=late", 0)
	v.do("DELETE", restQ+"?wait=32000", "").requireThat(204, "")
	m.kill(admin.RoleQmgr)
	m.barge("put", "Q", "x", "--correl-id", "late")
	require.Equal(t, 200, answerOn(t, caller).StatusCode)
}

// stream makes a request without holding its answer, and returns the status and the body's hash.
func (v visitor) stream(method string, body io.Reader) (status int, sum string, err error) {
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.origin+restQ, body)
	if err != nil {
		return 0, "", err
	}
	request.Header = v.header
	answer, err := v.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, answer.Body)
	return answer.StatusCode, string(hash.Sum(nil)), errors.Join(err, answer.Body.Close())
}

func TestRESTPassesLongBodiesInLittleMemory(t *testing.T) {
	t.Parallel()
	const callers, length = 4, 48<<20 + 1
	m, v := startWithREST(t, roomyQueue)
	body := make([]byte, length)
	_, _ = rand.Read(body)
	want := sha256.Sum256(body)
	peak := func() int {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.process(admin.RoleListener).PID))
		require.NoError(t, err)
		kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		require.NoError(t, err)
		return kib << 10
	}
	before := peak()
	for _, method := range []string{"POST", "GET", "DELETE"} {
		var all errgroup.Group
		for i := range callers {
			all.Go(func() error {
				var sent io.Reader
				if method == "POST" { // half of them do not say how long it is
					sent = []io.Reader{bytes.NewReader(body), io.MultiReader(bytes.NewReader(body))}[i%2]
				}
				status, sum, err := v.stream(method, sent)
				if err == nil && status != 201 && sum != string(want[:]) {
					err = fmt.Errorf("%s gave %d, and not the body", method, status)
				}
				return err
			})
		}
		require.NoError(t, all.Wait())
	}
	m.awaitDepth("Q", 0)
	t.Logf("the listener grew by %d MiB", (peak()-before)>>20)
	require.Less(t, peak()-before, callers*length*3/4)

	tooLong := v.begin("POST", restQ, 100<<20+1)
	_, err := tooLong.Write(body[:256<<10+1])
	require.NoError(t, err)
	require.Equal(t, 413, answerOn(t, tooLong).StatusCode)
}

func TestRESTPutsOnceWhileQmgrIsKilled(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, roomyQueue)
	var (
		sent, answered atomic.Int64
		enough         atomic.Bool
		all            errgroup.Group
		statuses       [4]map[string]int
	)
	for i := range statuses {
		statuses[i] = map[string]int{}
		all.Go(func() error {
			for !enough.Load() {
				name := fmt.Sprintf("%08d", sent.Add(1))
				status, _, err := v.stream("POST", strings.NewReader(name+strings.Repeat(" ", i/3*300_000)))
				if err != nil { // as when a refusal comes before all has been sent
					status = 0
				}
				statuses[i][name] = status
				answered.Add(1)
			}
			return nil
		})
	}
	for range 4 {
		require.NoError(t, site.AwaitCount(patient(t), &answered, answered.Load()+40))
		m.kill(admin.RoleQmgr)
		m.awaitQueue("Q", func(admin.QueueStatus) bool { return true })
	}
	enough.Store(true)
	require.NoError(t, all.Wait())
	stored := map[string]int{}
	for message, err := range m.dial().Skim(patient(t), "Q", 8) {
		require.NoError(t, err)
		stored[string(message.Body)]++
	}
	require.NotEmpty(t, stored)
	for _, byName := range statuses {
		for name, status := range byName {
			require.Contains(t, map[int][]int{201: {1}, 503: {0}, 504: {0, 1}, 0: {0}}[status], stored[name], "%s, which got %d", name, status)
		}
	}
}

func TestRESTGivesAKernelQueuesMessagesNoID(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, withKernelQueue(""))
	m.barge("put", "K", "job")
	m.awaitDepth("K", 1)
	path := restPath("v3", "K")
	require.JSONEq(t, `{"messages": [{"format": "MQSTR"}]}`, v.get(path+"list").body)
	for _, method := range []string{"GET", "DELETE"} {
		for _, digit := range []string{"0", "1"} {
			require.Contains(t, v.do(method, path+"?messageId="+strings.Repeat(digit, 48), "").body, "have no ids")
		}
		got := v.do(method, path, "")
		got.requireThat(200, "job")
		require.Empty(t, got.header.Values("ibm-mq-md-messageId"))
	}
}

func TestRESTIsNotHeldUpByStalledReadersOfPages(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, oneQueue)
	fill(t, m.dial(), 100, 64<<10)
	const long = "/api/v1/queues/Q/messages?limit=100&body_bytes=65536"
	var stalled []net.Conn
	for range 4 {
		stalled = append(stalled, v.begin("GET", long, 0))
		require.Equal(t, 200, answerOn(t, stalled[len(stalled)-1]).StatusCode)
	}
	fifth := v.begin("GET", long, 0)
	v.get(restQ+"list").requireThat(200, "messageId")
	v.get("/api/v1/queues/Q/messages?limit=1").requireThat(200, "length")
	require.NoError(t, stalled[0].Close())
	require.Equal(t, 200, answerOn(t, fifth).StatusCode)
}
