package test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/test/site"
)

// A stompClient writes frames as it is given them, and reads them with no unescaping.
type stompClient struct {
	t testing.TB
	net.Conn
	in *bufio.Reader
}

type stompFrame struct {
	command string
	headers map[string]string
	body    string
}

// stompListener defines one whose callers may use every queue.
func stompListener(address string) string {
	return fmt.Sprintf(`
[[listener]]
name = "STOMP"
address = %q
protocols = ["barge", "stomp", "http"]
origins = ["https://shop.test"]
user = "app"
[[grant]]
who = "app"
queue = "*"
privileges = ["deliver", "fetch"]
`, address)
}

func startWithSTOMP(t testing.TB, definitions string) (m manager, address string) {
	address = site.FreeAddress()
	return startManager(t, definitions+stompListener(address)), address
}

func stompOn(t testing.TB, conn net.Conn) stompClient {
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
	return stompClient{t, conn, bufio.NewReaderSize(conn, 64<<10)}
}

func stompOverTCP(t testing.TB, address string) stompClient {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	return stompOn(t, conn)
}

// stompOverTLS goes where a visitor would, and with its certificate.
func stompOverTLS(v visitor) stompClient {
	conn, err := tls.Dial("tcp", strings.TrimPrefix(v.origin, "https://"), v.client.Transport.(*http.Transport).TLSClientConfig)
	require.NoError(v.t, err)
	return stompOn(v.t, conn)
}

func (v visitor) webSocket() (*websocket.Conn, *http.Response, error) {
	return websocket.Dial(patient(v.t), v.origin+"/ws", &websocket.DialOptions{
		HTTPClient: v.client, HTTPHeader: v.header, Host: v.header.Get("Host"), Subprotocols: []string{"v10.stomp", "v12.stomp"},
	})
}

func stompOverWebSocket(v visitor) stompClient {
	conn, _, err := v.webSocket()
	require.NoError(v.t, err)
	return stompOn(v.t, websocket.NetConn(v.t.Context(), conn, websocket.MessageText))
}

// stomp connects in version 1.2.
func stomp(t testing.TB, address string) stompClient { return stompOverTCP(t, address).connect() }

func (c stompClient) connect(headers ...string) stompClient {
	c.t.Helper()
	c.write(frameOf("CONNECT", "", append(headers, "accept-version:1.0,1.1,1.2")...))
	c.expect("CONNECTED")
	return c
}

func frameOf(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

func sendTo(queue, body string, headers ...string) string {
	return frameOf("SEND", body, append(headers, "destination:/queue/"+queue)...)
}

func (f stompFrame) settled(command string, headers ...string) string {
	return frameOf(command, "", append(headers, "id:"+f.headers["ack"], "message-id:"+f.headers["message-id"])...)
}

// write sends frames together.
func (c stompClient) write(frames ...string) {
	c.t.Helper()
	_, err := io.WriteString(c, strings.Join(frames, ""))
	require.NoError(c.t, err)
}

// do sends a frame, and waits for its receipt, which must come next.
func (c stompClient) do(frame string) {
	c.t.Helper()
	c.write(strings.Replace(frame, "\n", "\nreceipt:done\n", 1))
	require.Equal(c.t, "done", c.expect("RECEIPT").headers["receipt-id"])
}

func (c stompClient) subscribe(queue, mode string, headers ...string) {
	c.write(frameOf("SUBSCRIBE", "", append(headers, "id:"+queue, "destination:/queue/"+queue, "ack:"+mode)...))
}

func (c stompClient) line() string {
	text, err := c.in.ReadString('\n')
	require.NoError(c.t, err, "after %q", text)
	return text[:len(text)-1]
}

func (c stompClient) next() (f stompFrame) {
	for f.command == "" {
		f.command = c.line()
	}
	f.headers = map[string]string{}
	for line := c.line(); line != ""; line = c.line() {
		name, value, _ := strings.Cut(line, ":")
		require.NotContains(c.t, f.headers, name)
		f.headers[name] = value
	}
	length, _ := strconv.Atoi(f.headers["content-length"])
	body := make([]byte, length+2)
	_, err := io.ReadFull(c.in, body)
	require.NoError(c.t, err)
	require.Equal(c.t, "\x00\n", string(body[length:]))
	f.body = string(body[:length])
	return f
}

func (c stompClient) expect(command string) stompFrame {
	c.t.Helper()
	f := c.next()
	require.Equal(c.t, command, f.command, "%v %.500s", f.headers, f.body)
	return f
}

func (c stompClient) message(body string) stompFrame {
	c.t.Helper()
	f := c.expect("MESSAGE")
	require.Equal(c.t, body, f.body)
	return f
}

// refused expects an ERROR, and then the end.
func (c stompClient) refused(text string) stompFrame {
	c.t.Helper()
	f := c.expect("ERROR")
	require.Contains(c.t, f.body, text)
	c.ends()
	return f
}

func (c stompClient) ends() {
	c.t.Helper()
	_, err := c.in.ReadByte()
	require.ErrorIs(c.t, err, io.EOF)
	_ = c.Close()
}

// stompFrames are the operations that STOMP has.
var stompFrames = map[string][]string{
	"put Q x":                  {sendTo("Q", "x"), sendTo("Q", "x", "transaction:t"), sendTo("Q", "x", "reply-to:/temp-queue/r")},
	"put Q@QM1 x":              {sendTo("Q@QM1", "x")},
	"put ALIAS x":              {sendTo("ALIAS", "x")},
	"put Q@FAR x":              {sendTo("Q@FAR", "x")},
	"get Q --skip-attachments": {frameOf("SUBSCRIBE", "", "id:1", "destination:/queue/Q")},

	"put Q x --attach /etc/passwd": {sendTo("Q", strings.Repeat("x", 300<<10))}, // which is cargo too
}

func bySTOMP(connect func() stompClient) wayIn {
	return func(o operation) (allowed, has bool) {
		for i, frame := range stompFrames[o.args] {
			c := connect()
			c.write(frameOf("BEGIN", "", "transaction:t"), strings.Replace(frame, "\n", "\nreceipt:1\nack:client\nprefetch-count:1\n", 1))
			answer := c.next()
			if answer.command == "MESSAGE" {
				require.Equal(c.t, config.Fetch, o.needs)
				answer = c.next()
			}
			refused := strings.Contains(answer.body, "privilege")
			require.Equal(c.t, map[bool]string{true: "ERROR", false: "RECEIPT"}[refused], answer.command, answer.body)
			require.True(c.t, i == 0 || allowed != refused, "%.80q differs from the frame before", frame)
			allowed, has = !refused, true
			_ = c.Close()
		}
		return allowed, has
	}
}
