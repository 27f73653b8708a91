package test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

func TestSTOMPRefusesBadFramesWithTheReasonAndHarmsNobody(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	bystander := stomp(t, address)
	for frames, reason := range map[string]string{
		sendTo("Q", "x"): "send CONNECT",
		"CONNECT\n\x00":  "blank line",
		frameOf("CONNECT", "", "accept-version:2.0"):                   "use 1.0, 1.1 or 1.2",
		frameOf("STOMP", "", "accept-version:1.2", "heart-beat:1"):     "two counts",
		frameOf("CONNECT", "", "login:guest", "passcode:guest"):        "password",
		frameOf("CONNECT", "", "passcode:"+strings.Repeat("x", 3<<10)): "nobody's",
		"CONNECT\n" + strings.Repeat("x", 5<<10):                       "over 4 KiB",
	} {
		c := stompOverTCP(t, address)
		c.write(frames)
		c.refused(reason)
	}
	subscribe := func(headers ...string) string {
		return frameOf("SUBSCRIBE", "", append(headers, "id:1", "destination:/queue/Q")...)
	}
	begin := frameOf("BEGIN", "", "transaction:t")
	for _, bad := range []struct{ frames, reason string }{
		{frameOf("CONNECT", ""), "not a command"},
		{frameOf("SEND", "x"), "no destination"},
		{frameOf("SEND", "x", "destination:/topic/news"), "no topics"},
		{frameOf("SEND", "x", "destination:/temp-queue/r"), "reply-to"},
		{sendTo("NONE", "x"), "has no queue NONE"},
		{sendTo("Q", "x", "no colon"), "name:value"},
		{sendTo("Q", "x", `path:C\temp`), "unknown escape"},
		{sendTo("Q", "é", "content-length:1"), "count bytes"},
		{sendTo("Q", "x", "content-length:-1"), "not a count"},
		{sendTo("Q", "x", "content-length:999999999999"), "over 100 MiB"},
		{sendTo("Q", strings.Repeat("x", 300<<10), "content-length:99000000"), "max_length"},
		{sendTo("Q", strings.Repeat("x", 300<<10), "content-length:300000"), "count bytes"},
		{sendTo("Q", "x", "priority:10"), "use 0 to 9"},
		{sendTo("Q", "x", "persistent:yes"), "true or false"},
		{sendTo("Q", "x", "p:"+strings.Repeat("x", 40<<10)), "properties"},
		{sendTo("Q", "x", "receipt:"+strings.Repeat("x", 256)), "over 255 bytes"},
		{sendTo("Q", "x", "transaction:t"), "send BEGIN first"},
		{"SEND\n" + strings.Repeat("a:b\n", 600) + "\n\x00", "over 512 headers"},
		{"SEND\n" + strings.Repeat("x", 200<<10), "over 128 KiB"},
		{begin + begin, "begun already"},
		{frameOf("COMMIT", ""), "names no transaction"},
		{frameOf("ABORT", "x"), "only SEND"},
		{frameOf("ACK", "", "id:7"), "no delivery"},
		{frameOf("UNSUBSCRIBE", "", "id:1"), "no subscription"},
		{subscribe() + subscribe(), "its own id"},
		{subscribe("ack:never"), "client-individual"},
		{subscribe("selector:a=1"), "no selectors"},
		{subscribe("activemq.exclusive:true"), "leave out activemq.exclusive"},
		{sendTo("Q", "x", "AMQ_SCHEDULED_DELAY:5000"), "leave out AMQ_SCHEDULED_DELAY"},
		{subscribe("browser:true"), "cannot browse"},
		{subscribe("destination:/queue/Q@FAR"), "privilege"},
	} {
		c := stomp(t, address)
		c.write(bad.frames)
		c.refused(bad.reason)
	}
	cut := stomp(t, address)
	cut.write(strings.TrimSuffix(sendTo("Q", "cut"), "\x00"))
	require.NoError(t, cut.Conn.(*net.TCPConn).CloseWrite())
	cut.refused("within a frame")

	bystander.write("\r\nSEND\r\nreceipt:1\r\ndestination:Q\r\n\r\nwhole\x00\r\n")
	bystander.expect("RECEIPT")
	require.Equal(t, []string{"whole"}, m.bodies("Q"))
	m.awaitLog("unknown escape")
}

func TestSTOMPClientThatStopsReadingHoldsLittleAndIsStillObeyed(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue+"[[queue]]\nname = 'OUT'\n")
	fill(t, m.dial(), 400, 100<<10)
	deaf := stomp(t, address)
	deaf.subscribe("Q", "auto", "prefetch-count:0")
	deaf.expect("MESSAGE")
	for range 100 {
		deaf.write(sendTo("OUT", strings.Repeat("x", 100<<10)))
	}
	m.awaitDepth("OUT", 100)
	other := stomp(t, address)
	other.subscribe("Q", "client", "activemq.prefetchSize:200")
	for range 200 {
		other.expect("MESSAGE")
	}
	m.barge("stop", "--now")
	status, err := m.Exit()
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestSTOMPHeartbeatsKeepAConnectionAndFindASilentOne(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	m.putEach("job")
	lively, silent := stompOverTCP(t, address).connect("heart-beat:1000,1"), stompOverWebSocket(visit(t, address)).connect("heart-beat:1100,0")
	silent.subscribe("Q", "client")
	silent.message("job")
	for lively.subscribe("Q", "client"); ; lively.write("\n") {
		if line := lively.line(); line != "" {
			require.Equal(t, "MESSAGE", line)
			break
		}
	}
	silent.refused("send heartbeats")
}

func TestSTOMPOverWebSocketChecksHostAndOriginAndSendsAFrameAMessage(t *testing.T) {
	t.Parallel()
	m, address := startWithSTOMP(t, oneQueue)
	v := visit(t, address)
	for status, stranger := range map[int]visitor{
		http.StatusForbidden: v.with("Origin", "https://shop.test.evil.test"), http.StatusMisdirectedRequest: v.with("Host", "evil.test"),
	} {
		_, answer, err := stranger.webSocket()
		require.Error(t, err)
		require.Equal(t, status, answer.StatusCode)
	}
	page := v.with("Origin", "https://shop.test").with("Sec-Fetch-Site", "cross-site")
	page.get("/api/v1/session").requireThat(http.StatusForbidden, "another site")
	_, answer, err := v.with("Authorization", "Basic !").webSocket()
	require.Error(t, err)
	require.Equal(t, http.StatusUnauthorized, answer.StatusCode)
	conn, _, err := page.with("Authorization", "Basic !").webSocket()
	require.NoError(t, err)
	defer func() { _ = conn.CloseNow() }()
	require.Equal(t, "v12.stomp", conn.Subprotocol())
	conn.SetReadLimit(-1)
	long := strings.Repeat("x", 300<<10)
	frames := frameOf("CONNECT", "") + sendTo("Q", "é") + sendTo("Q", "\xff") + sendTo("Q", long) + frameOf("SUBSCRIBE", "", "destination:/queue/Q")
	for _, part := range []string{frames[:3], "", frames[3:]} {
		require.NoError(t, conn.Write(patient(t), websocket.MessageBinary, []byte(part)))
	}
	for i, body := range []string{"", "é", "\xff", long} {
		kind, frame, err := conn.Read(patient(t))
		require.NoError(t, err)
		require.Equal(t, i < 2, kind == websocket.MessageText)
		require.Regexp(t, `^(CONNECTED|MESSAGE)\n`, string(frame[:10]))
		require.True(t, strings.HasSuffix(string(frame), "\n\n"+body+"\x00\n"))
	}
	m.awaitDepth("Q", 0)
	m.barge("listener", "define", "OTHER", "--address", site.FreeAddress(), "--protocols", "stomp,http", "--origins", "http://[::1]:8080")
	run(t, m.Command("listener", "alter", "OTHER", "--origins", "*")).requireFailure(t, 2, "not an origin")
}

func TestSTOMPSaysWhyAListenerWillNotServeIt(t *testing.T) {
	t.Parallel()
	own := ownAddress(t).String()
	m := startManager(t, "[[user]]\nname = 'ann'\n")
	m.setPassword("ann", "sesame")
	for i, door := range []struct{ host, flags, reason string }{
		{"127.0.0.1", "--protocols http", `add "stomp"`},
		{"127.0.0.1", "--protocols stomp --tls", "only TLS"},
		{"127.0.0.1", "--protocols stomp --allow 192.0.2.1", "allow list"},
		{own, "--protocols stomp --allow " + own, "only over TLS or loopback"},
	} {
		address := strings.Replace(site.FreeAddress(), "127.0.0.1", door.host, 1)
		m.barge(strings.Fields(fmt.Sprintf("listener define L%d --address %s %s", i, address, door.flags))...)
		m.running()
		c := stompOverTCP(t, address)
		c.write(frameOf("CONNECT", "", "login:ann", "passcode:sesame"))
		c.refused(door.reason)
	}
	require.NotContains(t, m.Log(), "sesame")
}

func TestSTOMPEndsWithWhatLetItIn(t *testing.T) {
	t.Parallel()
	f := newFortress(t)
	f.barge("grant", "ann", "Q", "fetch")
	certificate := f.certificates.issue("ann", "ann", year)
	certified, known := stompOverTLS(f.visitOverTLS(certificate)).connect(), stompOverTCP(t, f.plain).connect("login:ann", "passcode:sesame")
	f.certificates.revoke(certificate)
	f.setPassword("ann", "another")
	known.refused("has changed")
	certified.refused("revoked")
}

func TestSTOMPAllowsLittleUntilACallerHasUsedARight(t *testing.T) {
	t.Parallel()
	_, address := startWithSTOMP(t, oneQueue)
	for _, pattern := range []string{frameOf("BEGIN", "", "transaction:#"), frameOf("SUBSCRIBE", "", "destination:/temp-queue/#")} {
		var many []string
		for n := range 129 {
			many = append(many, strings.Replace(pattern, "#", fmt.Sprint(n), 1))
		}
		stranger := stomp(t, address)
		stranger.write(many...)
		stranger.refused("has 128 ")
		for _, first := range []string{sendTo("Q", "x", "expires:1"), frameOf("SUBSCRIBE", "", "destination:/queue/Q")} {
			user := stomp(t, address)
			user.write(append([]string{first}, many...)...)
			user.do(disconnect)
		}
	}
}

func TestSTOMPTakesPaddedCredentialsInVersion10AndBlankLinesFirst(t *testing.T) {
	t.Parallel()
	f := newFortress(t)
	shared := site.FreeAddress()
	f.barge("listener", "define", "SHARED", "--address", shared, "--protocols", "barge,classic,http,stomp")
	f.running()
	for _, blank := range []string{"", "\n", "\r\n\r\n"} {
		for _, c := range []stompClient{stompOverTCP(t, shared), stompOverTLS(f.visitOverTLS(""))} {
			c.write(blank, frameOf("CONNECT", "", "login: ann", "passcode: sesame"))
			require.Equal(t, "1.0", c.expect("CONNECTED").headers["version"])
		}
	}
	exact := stompOverTCP(t, shared)
	exact.write(frameOf("CONNECT", "", "accept-version:1.2", "login:ann", "passcode: sesame"))
	exact.refused("password")
}
