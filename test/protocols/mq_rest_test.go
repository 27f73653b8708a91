package protocols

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
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const roomyQueue = "[[queue]]\nname = 'Q'\nmax_length = '100MiB'\n"

func startWithREST(t *testing.T, definitions string) (harness.Manager, harness.HTTPClient) {
	m, v := startWithHTTP(t, definitions)
	return m, v.With(harness.CSRFHeader, "")
}

func TestRESTCarriesAMessageInEachVersion(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, harness.OneQueue+"[[queue]]\nname = 'A/B%'\n")
	for version, mark := range map[string]string{"v1": "", "v2": "", "v3": "ID:"} {
		path := harness.RESTPath(version, "A/B%")
		correlID := mark + strings.Repeat("c0", 24)
		v.Get(path).RequireThat(204, "")
		v.Do("POST", path, "\xff\x00").RequireThat(201, "")
		put := v.With("Content-Type", "text/html").With("ibm-mq-md-correlationId", correlID).
			With("ibm-mq-md-expiry", "600000").
			With("ibm-mq-md-persistence", "nonPersistent").With("ibm-mq-md-replyTo", "Q").
			Do("POST", path, "<script>€</script>")
		put.RequireThat(201, "")
		id := put.Header.Get("ibm-mq-md-messageId")
		require.Regexp(t, "^"+mark+"[0-9a-f]{48}$", id)
		v.Get(path+"list?limit=1").RequireThat(200, `"format":"MQNONE"}]}`)
		require.JSONEq(t, fmt.Sprintf(`{"messages": [{"messageId": %q, "correlationId": %q, "format": "MQSTR"}]}`, id,
			correlID), v.Get(path+"list?messageId="+id).Body)
		for _, r := range []harness.Response{
			v.Get(path + "?messageId=" + id), v.Do("DELETE", path+"?correlationId="+correlID, ""),
		} {
			require.Equal(t, "<script>€</script>", r.Body)
			for name, want := range map[string]string{
				"ibm-mq-md-messageId": id, "ibm-mq-md-correlationId": correlID, "ibm-mq-md-expiry": `(5\d|60)\d{4}`,
				"ibm-mq-md-persistence": "nonPersistent", "ibm-mq-md-replyTo": "Q@QM1",
				"Content-Type": "text/plain;charset=utf-8", "X-Content-Type-Options": "nosniff",
				"Content-Security-Policy": "sandbox;.*", "Content-Disposition": "attachment;.*",
			} {
				require.Regexp(t, "^"+want+"$", r.Header.Get(name))
			}
		}
		v.Do("DELETE", path+"?wait=1&messageId="+id, "").RequireThat(204, "")
		binary := v.Do("DELETE", path+"?messageId="+mark+strings.Repeat("0", 48), "")
		require.Equal(t, []string{"\xff\x00", "application/octet-stream", "persistent", "unlimited"},
			[]string{
				binary.Body,
				binary.Header.Get("Content-Type"),
				binary.Header.Get("ibm-mq-md-persistence"),
				binary.Header.Get("ibm-mq-md-expiry"),
			})
		harness.NewHTTPClient(t, addressOf(v)).Get(path+"list").RequireThat(200, `{"messages":[]}`)
	}

	conn := m.Dial()
	v.With("ibm-mq-md-correlationId", "order 7").With("ibm-mq-md-priority", "7").
		With("ibm-mq-usr", `n;5;short,s;"a,\"b";string`).Do("POST", harness.RESTQ, "").RequireThat(201, "")
	got, err := conn.Get(harness.Context(t), "Q", 0, client.WithCorrelID([]byte("order 7")))
	require.NoError(t, err)
	require.Equal(t, []any{7, map[string]string{"n": "5", "s": `a,"b`}, "ops"},
		[]any{got.Priority, got.Properties, got.User})

	const lines = "a\r\nX-Added: b"
	_, err = conn.Put(harness.Context(t), "Q",
		client.Message{CorrelID: []byte(lines), Properties: map[string]string{"p": lines}})
	require.NoError(t, err)
	header := v.Do("DELETE", harness.RESTQ, "").Header
	require.Equal(t, []string{"", "ID:" + hex.EncodeToString([]byte(lines)), `p;"a\u000d\u000aX-Added: b";string`},
		[]string{header.Get("X-Added"), header.Get("ibm-mq-md-correlationId"), header.Get("ibm-mq-usr")})
}

func TestRESTRefusesAndChangesNothing(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, harness.OneQueue+"backout_threshold = 1\n[[queue]]\nname = 'SHUT'\ninhibit_put = true\n"+
		"inhibit_get = true\n[[queue]]\nname = 'TINY'\nmax_depth = 1\nmax_length = 10\n")
	m.Barge("put", "Q", "kept", "--attach", harness.OpenAPIFile)
	for name, value := range map[string]string{
		"ibm-mq-md-correlationId": "ID:xy", "ibm-mq-md-expiry": "-1", "ibm-mq-md-persistence": "yes",
		"ibm-mq-md-priority": "10", "ibm-mq-md-replyTo": "a b@@", "ibm-mq-usr": "a",
		"ibm-mq-md-correlId": "a",
	} {
		v.With(name, value).Do("POST", harness.RESTQ, "x").RequireThat(400, `"completionCode":2`)
	}
	for _, query := range []string{
		"wait=-1", "wait=86400001", "messageId=12", "messageId=", "correlationId=", "correlationId=ID:", "correlId=a",
	} {
		v.Do("DELETE", harness.RESTQ+"?"+query, "").RequireThat(400, `"reasonCode":2046`)
	}
	for _, method := range []string{"POST", "DELETE"} {
		harness.NewHTTPClient(t, addressOf(v)).Do(method, harness.RESTQ, "").RequireThat(403, harness.CSRFHeader)
		v.With("Origin", "http://other.test").Do(method, harness.RESTQ, "").RequireThat(403, `"reasonCode":2035`)
		v.As("ops", "guess").Do(method, harness.RESTQ, "").RequireThat(401, `"reasonCode":2035`)
		v.Do(method, strings.Replace(harness.RESTQ, "QM1", "QM2", 1), "").RequireThat(404, `"reasonCode":2058`)
		v.Do(method, harness.RESTPath("v4", "Q"), "").RequireThat(404, "use v1")
		v.Do(method, harness.RESTPath("v3", "QQ"), "").RequireThat(404, `"reasonCode":2085`)
		v.Do(method, harness.RESTPath("v3", "SHUT"), "").RequireThat(405, "inhibit")
	}
	v.With("Content-Encoding", "gzip").Do("POST", harness.RESTQ, "x").RequireThat(415, "leave out")
	tiny := harness.RESTPath("v3", "TINY")
	v.Do("POST", tiny, "eleven long").RequireThat(413, `"reasonCode":2030`)
	v.Do("POST", tiny, "x").RequireThat(201, "")
	v.Do("POST", tiny, "x").RequireThat(503, `"reasonCode":2053`)
	v.Do("DELETE", harness.RESTQ, "").RequireThat(501, `"reasonCode":9013`)
	v.Get(harness.RESTQ).RequireThat(200, "kept")

	for _, length := range []int{100, 1 << 20} { // cut short
		caller := beginRequest(v, "POST", harness.RESTQ, length)
		_, err := caller.Write(make([]byte, length-1))
		require.NoError(t, errors.Join(err, caller.CloseWrite()))
		require.Equal(t, 400, answerOn(t, caller).StatusCode)
	}
	require.Equal(t, 1, m.Depth("Q"))

	id, err := m.Dial().Put(harness.Context(t), "Q",
		client.Message{Properties: map[string]string{"p": strings.Repeat("\n", 20_000)}})
	require.NoError(t, err)
	v.Do("DELETE", harness.RESTQ+"?messageId="+id.String(), "").RequireThat(501, "too long for a header")
	v.Do("DELETE", harness.RESTPath("v2", "Q")+"?wait=30000&messageId="+id.String(), "").RequireThat(200, "")
}

func addressOf(v harness.HTTPClient) string { return strings.TrimPrefix(v.Origin, "http://") }

// beginRequest sends a request's headers, from a caller whose host takes in little that it has not read.
func beginRequest(v harness.HTTPClient, method, path string, length int) *net.TCPConn {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096)
		}), err)
	}}
	conn, err := dialer.Dial("tcp", addressOf(v))
	require.NoError(v.T, err)
	v.T.Cleanup(func() { _ = conn.Close() })
	deadline, _ := harness.Context(v.T).Deadline()
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: localhost\r\n%s:\r\nContent-Length: %d\r\n\r\n", method, path,
		harness.CSRFHeader, length)
	require.NoError(v.T, errors.Join(err, conn.SetDeadline(deadline)))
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
		caller := beginRequest(v, "DELETE", harness.RESTQ+"?wait=600000", 0)
		v.Do("POST", harness.RESTQ, body).RequireThat(201, "")
		require.Equal(t, 200, answerOn(t, caller).StatusCode)
		v.Get(harness.RESTQ).RequireThat(204, "")
		require.NoError(t, caller.Close())
		//nolint:testifylint // too long to show
		require.True(t, body == v.Do("DELETE", harness.RESTQ+"?wait=30000", "").Body, "of %d bytes", length)
		m.AwaitDepth("Q", 0)
	}

	gone := beginRequest(v, "DELETE", harness.RESTQ+"?wait=600000", 0)
	require.NoError(t, gone.CloseWrite())
	require.NotEqual(t, 200, answerOn(t, gone).StatusCode)

	v.Do("POST", harness.RESTQ, strings.Repeat("x", 20_000)).RequireThat(201, "")
	require.Equal(t, 200, answerOn(t, beginRequest(v, "DELETE", harness.RESTQ, 0)).StatusCode)
	m.KillRole(admin.RoleListener)
	m.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Depth == 1 && q.Held == 0 })
}

func TestRESTTakesAMessageOverTLS(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "fetch")
	f.Barge("put", "Q", "sealed")
	f.HTTPSClient("").As("ann", "sesame").With(harness.CSRFHeader, "").Do("DELETE", harness.RESTQ, "").
		RequireThat(200, "sealed")
	f.AwaitDepth("Q", 0)
}

func TestRESTWaitOutlastsARequestsUsualTimeAndQmgr(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, harness.OneQueue)
	caller := beginRequest(v, "DELETE", harness.RESTQ+"?wait=600000&correlationId=late", 0)
	v.Do("DELETE", harness.RESTQ+"?wait=32000", "").RequireThat(204, "")
	m.KillRole(admin.RoleQmgr)
	m.Barge("put", "Q", "x", "--correl-id", "late")
	require.Equal(t, 200, answerOn(t, caller).StatusCode)
}

// streamRequest makes a request without holding its answer, and returns the status and the body's hash.
func streamRequest(v harness.HTTPClient, method string, body io.Reader) (status int, sum string, err error) {
	request, err := http.NewRequestWithContext(v.T.Context(), method, v.Origin+harness.RESTQ, body)
	if err != nil {
		return 0, "", err
	}
	request.Header = v.Header
	answer, err := v.Client.Do(request)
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
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process(admin.RoleListener).PID))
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
				status, sum, err := streamRequest(v, method, sent)
				if err == nil && status != 201 && sum != string(want[:]) {
					err = fmt.Errorf("%s gave %d, and not the body", method, status)
				}
				return err
			})
		}
		require.NoError(t, all.Wait())
	}
	m.AwaitDepth("Q", 0)
	t.Logf("the listener grew by %d MiB", (peak()-before)>>20)
	require.Less(t, peak()-before, callers*length*3/4)

	tooLong := beginRequest(v, "POST", harness.RESTQ, 100<<20+1)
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
				status, _, err := streamRequest(v, "POST", strings.NewReader(name+strings.Repeat(" ", i/3*300_000)))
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
		require.NoError(t, site.AwaitCount(harness.Context(t), &answered, answered.Load()+40))
		m.KillRole(admin.RoleQmgr)
		m.AwaitQueue("Q", func(admin.QueueStatus) bool { return true })
	}
	enough.Store(true)
	require.NoError(t, all.Wait())
	stored := map[string]int{}
	for message, err := range m.Dial().Skim(harness.Context(t), "Q", 8) {
		require.NoError(t, err)
		stored[string(message.Body)]++
	}
	require.NotEmpty(t, stored)
	for _, byName := range statuses {
		for name, status := range byName {
			require.Contains(t, map[int][]int{201: {1}, 503: {0}, 504: {0, 1}, 0: {0}}[status], stored[name],
				"%s, which got %d", name, status)
		}
	}
}

func TestRESTGivesAKernelQueuesMessagesNoID(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, harness.WithKernelQueue(""))
	m.Barge("put", "K", "job")
	m.AwaitDepth("K", 1)
	path := harness.RESTPath("v3", "K")
	require.JSONEq(t, `{"messages": [{"format": "MQSTR"}]}`, v.Get(path+"list").Body)
	for _, method := range []string{"GET", "DELETE"} {
		for _, digit := range []string{"0", "1"} {
			require.Contains(t, v.Do(method, path+"?messageId="+strings.Repeat(digit, 48), "").Body, "have no ids")
		}
		got := v.Do(method, path, "")
		got.RequireThat(200, "job")
		require.Empty(t, got.Header.Values("ibm-mq-md-messageId"))
	}
}

func TestRESTIsNotHeldUpByStalledReadersOfPages(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, harness.OneQueue)
	harness.Fill(t, m.Dial(), 100, 64<<10)
	const long = "/api/v1/queues/Q/messages?limit=100&body_bytes=65536"
	var stalled []net.Conn
	for range 4 {
		stalled = append(stalled, beginRequest(v, "GET", long, 0))
		require.Equal(t, 200, answerOn(t, stalled[len(stalled)-1]).StatusCode)
	}
	fifth := beginRequest(v, "GET", long, 0)
	v.Get(harness.RESTQ+"list").RequireThat(200, "messageId")
	v.Get("/api/v1/queues/Q/messages?limit=1").RequireThat(200, "length")
	require.NoError(t, stalled[0].Close())
	require.Equal(t, 200, answerOn(t, fifth).StatusCode)
}
