package protocols

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestSTOMPRefusesBadFramesWithTheReasonAndHarmsNobody(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	bystander := harness.ConnectSTOMP(t, address)
	for frames, reason := range map[string]string{
		harness.SendTo("Q", "x"): "send CONNECT",
		"CONNECT\n\x00":          "blank line",
		harness.Frame("CONNECT", "", "accept-version:2.0"):                   "use 1.0, 1.1 or 1.2",
		harness.Frame("STOMP", "", "accept-version:1.2", "heart-beat:1"):     "two counts",
		harness.Frame("CONNECT", "", "login:guest", "passcode:guest"):        "password",
		harness.Frame("CONNECT", "", "passcode:"+strings.Repeat("x", 3<<10)): "nobody's",
		"CONNECT\n" + strings.Repeat("x", 5<<10):                             "over 4 KiB",
	} {
		c := harness.STOMPOverTCP(t, address)
		c.Send(frames)
		c.Refused(reason)
	}
	subscribe := func(headers ...string) string {
		return harness.Frame("SUBSCRIBE", "", append(headers, "id:1", "destination:/queue/Q")...)
	}
	begin := harness.Frame("BEGIN", "", "transaction:t")
	for _, bad := range []struct{ frames, reason string }{
		{harness.Frame("CONNECT", ""), "not a command"},
		{harness.Frame("SEND", "x"), "no destination"},
		{harness.Frame("SEND", "x", "destination:/exchange/news"), "no exchanges"},
		{harness.Frame("SEND", "x", "destination:/temp-queue/r"), "reply-to"},
		{harness.SendTo("NONE", "x"), "has no queue NONE"},
		{harness.SendTo("Q", "x", "no colon"), "name:value"},
		{harness.SendTo("Q", "x", `path:C\temp`), "unknown escape"},
		{harness.SendTo("Q", "é", "content-length:1"), "count bytes"},
		{harness.SendTo("Q", "x", "content-length:-1"), "not a count"},
		{harness.SendTo("Q", "x", "content-length:999999999999"), "over 100 MiB"},
		{harness.SendTo("Q", strings.Repeat("x", 300<<10), "content-length:99000000"), "max_length"},
		{harness.SendTo("Q", strings.Repeat("x", 300<<10), "content-length:300000"), "count bytes"},
		{harness.SendTo("Q", "x", "priority:10"), "use 0 to 9"},
		{harness.SendTo("Q", "x", "persistent:yes"), "true or false"},
		{harness.SendTo("Q", "x", "p:"+strings.Repeat("x", 40<<10)), "properties"},
		{harness.SendTo("Q", "x", "receipt:"+strings.Repeat("x", 256)), "over 255 bytes"},
		{harness.SendTo("Q", "x", "transaction:t"), "send BEGIN first"},
		{"SEND\n" + strings.Repeat("a:b\n", 600) + "\n\x00", "over 512 headers"},
		{"SEND\n" + strings.Repeat("x", 200<<10), "over 128 KiB"},
		{begin + begin, "begun already"},
		{harness.Frame("COMMIT", ""), "names no transaction"},
		{harness.Frame("ABORT", "x"), "only SEND"},
		{harness.Frame("ACK", "", "id:7"), "no delivery"},
		{harness.Frame("UNSUBSCRIBE", "", "id:1"), "no subscription"},
		{subscribe() + subscribe(), "its own id"},
		{subscribe("ack:never"), "client-individual"},
		{subscribe("selector:a==1"), "column 2"},
		{subscribe("activemq.exclusive:true"), "leave out activemq.exclusive"},
		{harness.SendTo("Q", "x", "AMQ_SCHEDULED_REPEAT:5"), "leave out AMQ_SCHEDULED_REPEAT"},
		{subscribe("browser:true"), "cannot browse"},
		{subscribe("destination:/queue/Q@FAR"), "privilege"},
	} {
		c := harness.ConnectSTOMP(t, address)
		c.Send(bad.frames)
		c.Refused(bad.reason)
	}
	cut := harness.ConnectSTOMP(t, address)
	cut.Send(strings.TrimSuffix(harness.SendTo("Q", "cut"), "\x00"))
	require.NoError(t, cut.Conn.(*net.TCPConn).CloseWrite())
	cut.Refused("within a frame")

	bystander.Send("\r\nSEND\r\nreceipt:1\r\ndestination:Q\r\n\r\nwhole\x00\r\n")
	bystander.Expect("RECEIPT")
	require.Equal(t, []string{"whole"}, m.Bodies("Q"))
	m.AwaitLog("unknown escape")
}

func TestSTOMPClientThatStopsReadingHoldsLittleAndIsStillObeyed(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue+"[[queue]]\nname = 'OUT'\n")
	harness.Fill(t, m.Dial(), 400, 100<<10)
	deaf := harness.ConnectSTOMP(t, address)
	deaf.Subscribe("Q", "auto", "prefetch-count:0")
	deaf.Expect("MESSAGE")
	for range 100 {
		deaf.Send(harness.SendTo("OUT", strings.Repeat("x", 100<<10)))
	}
	m.AwaitDepth("OUT", 100)
	other := harness.ConnectSTOMP(t, address)
	other.Subscribe("Q", "client", "activemq.prefetchSize:200")
	for range 200 {
		other.Expect("MESSAGE")
	}
	m.Barge("stop", "--now")
	status, err := m.Exit()
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestSTOMPHeartbeatsKeepAConnectionAndFindASilentOne(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	m.PutEach("job")
	lively := harness.STOMPOverTCP(t, address).Connect("heart-beat:1000,1")
	silent := harness.STOMPOverWebSocket(harness.NewHTTPClient(t, address)).Connect("heart-beat:1100,0")
	silent.Subscribe("Q", "client")
	silent.Message("job")
	for lively.Subscribe("Q", "client"); ; lively.Send("\n") {
		line := lively.Line()
		if line != "" {
			require.Equal(t, "MESSAGE", line)
			break
		}
	}
	silent.Refused("send heartbeats")
}

func TestSTOMPOverWebSocketChecksHostAndOriginAndSendsAFrameAMessage(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, harness.OneQueue)
	v := harness.NewHTTPClient(t, address)
	for status, stranger := range map[int]harness.HTTPClient{
		http.StatusForbidden:          v.With("Origin", "https://shop.test.evil.test"),
		http.StatusMisdirectedRequest: v.With("Host", "evil.test"),
	} {
		_, answer, err := stranger.WebSocket()
		require.Error(t, err)
		require.Equal(t, status, answer.StatusCode)
	}
	page := v.With("Origin", "https://shop.test").With("Sec-Fetch-Site", "cross-site")
	page.Get("/api/v1/session").RequireThat(http.StatusForbidden, "another site")
	_, answer, err := v.With("Authorization", "Basic !").WebSocket()
	require.Error(t, err)
	require.Equal(t, http.StatusUnauthorized, answer.StatusCode)
	conn, _, err := page.With("Authorization", "Basic !").WebSocket()
	require.NoError(t, err)
	defer func() { _ = conn.CloseNow() }()
	require.Equal(t, "v12.stomp", conn.Subprotocol())
	conn.SetReadLimit(-1)
	long := strings.Repeat("x", 300<<10)
	frames := harness.Frame("CONNECT", "") + harness.SendTo("Q", "é") + harness.SendTo("Q", "\xff") +
		harness.SendTo("Q", long) + harness.Frame("SUBSCRIBE", "", "destination:/queue/Q")
	for _, part := range []string{frames[:3], "", frames[3:]} {
		require.NoError(t, conn.Write(harness.Context(t), websocket.MessageBinary, []byte(part)))
	}
	for i, body := range []string{"", "é", "\xff", long} {
		kind, frame, err := conn.Read(harness.Context(t))
		require.NoError(t, err)
		require.Equal(t, i < 2, kind == websocket.MessageText)
		require.Regexp(t, `^(CONNECTED|MESSAGE)\n`, string(frame[:10]))
		require.True(t, strings.HasSuffix(string(frame), "\n\n"+body+"\x00\n"))
	}
	m.AwaitDepth("Q", 0)
	m.Barge("listener", "define", "OTHER", "--address", site.FreeAddress(), "--protocols", "stomp,http", "--origins",
		"http://[::1]:8080")
	harness.Run(t, m.Command("listener", "alter", "OTHER", "--origins", "*")).RequireFailure(t, 2, "not an origin")
}

func TestSTOMPSaysWhyAListenerWillNotServeIt(t *testing.T) {
	t.Parallel()
	own := harness.OwnAddress(t).String()
	m := harness.StartManager(t, "[[user]]\nname = 'ann'\n")
	m.SetPassword("ann", "sesame")
	for i, listener := range []struct{ host, flags, reason string }{
		{"127.0.0.1", "--protocols http", `add "stomp"`},
		{"127.0.0.1", "--protocols stomp --tls", "only TLS"},
		{"127.0.0.1", "--protocols stomp --allow 192.0.2.1", "allow list"},
		{own, "--protocols stomp --allow " + own, "only over TLS or loopback"},
	} {
		address := strings.Replace(site.FreeAddress(), "127.0.0.1", listener.host, 1)
		m.Barge(strings.Fields(fmt.Sprintf("listener define L%d --address %s %s", i, address, listener.flags))...)
		m.Running()
		c := harness.STOMPOverTCP(t, address)
		c.Send(harness.Frame("CONNECT", "", "login:ann", "passcode:sesame"))
		c.Refused(listener.reason)
	}
	require.NotContains(t, m.Log(), "sesame")
}

func TestSTOMPEndsWithWhatLetItIn(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "fetch")
	certificate := f.Certificates.Issue("ann", "ann", harness.Year)
	certified := harness.STOMPOverTLS(f.HTTPSClient(certificate)).Connect()
	known := harness.STOMPOverTCP(t, f.Plain).Connect("login:ann", "passcode:sesame")
	f.Certificates.Revoke(certificate)
	f.SetPassword("ann", "another")
	known.Refused("has changed")
	certified.Refused("revoked")
}

func TestSTOMPAllowsLittleUntilACallerHasUsedARight(t *testing.T) {
	t.Parallel()
	_, address := startWithSTOMP(t, harness.OneQueue)
	for _, pattern := range []string{
		harness.Frame("BEGIN", "", "transaction:#"), harness.Frame("SUBSCRIBE", "", "destination:/temp-queue/#"),
	} {
		var many []string
		for n := range 129 {
			many = append(many, strings.Replace(pattern, "#", fmt.Sprint(n), 1))
		}
		stranger := harness.ConnectSTOMP(t, address)
		stranger.Send(many...)
		stranger.Refused("has 128 ")
		for _, first := range []string{
			harness.SendTo("Q", "x", "expires:1"), harness.Frame("SUBSCRIBE", "", "destination:/queue/Q"),
		} {
			user := harness.ConnectSTOMP(t, address)
			user.Send(append([]string{first}, many...)...)
			user.Do(disconnect)
		}
	}
}

func TestSTOMPTakesPaddedCredentialsInVersion10AndBlankLinesFirst(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	shared := site.FreeAddress()
	f.Barge("listener", "define", "SHARED", "--address", shared, "--protocols", "barge,classic,http,stomp")
	f.Running()
	for _, blank := range []string{"", "\n", "\r\n\r\n"} {
		for _, c := range []harness.STOMPClient{
			harness.STOMPOverTCP(t, shared), harness.STOMPOverTLS(f.HTTPSClient("")),
		} {
			c.Send(blank, harness.Frame("CONNECT", "", "login: ann", "passcode: sesame"))
			require.Equal(t, "1.0", c.Expect("CONNECTED").Headers["version"])
		}
	}
	exact := harness.STOMPOverTCP(t, shared)
	exact.Send(harness.Frame("CONNECT", "", "accept-version:1.2", "login:ann", "passcode: sesame"))
	exact.Refused("password")
}
