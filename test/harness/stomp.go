package harness

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

// A STOMPClient writes frames as it is given them, and reads them with no unescaping.
type STOMPClient struct {
	T testing.TB
	net.Conn
	In *bufio.Reader
}

// A STOMPFrame is a frame that the listener sent.
type STOMPFrame struct {
	Command string
	Headers map[string]string
	Body    string
}

// STOMPOn speaks STOMP on a connection, and closes it when the test ends.
func STOMPOn(t testing.TB, conn net.Conn) STOMPClient {
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
	return STOMPClient{t, conn, bufio.NewReaderSize(conn, 64<<10)}
}

// STOMPOverTCP opens a connection, and sends nothing yet.
func STOMPOverTCP(t testing.TB, address string) STOMPClient {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	return STOMPOn(t, conn)
}

// STOMPOverTLS goes where an HTTPClient would, and with its certificate.
func STOMPOverTLS(v HTTPClient) STOMPClient {
	conn, err := tls.Dial("tcp", strings.TrimPrefix(v.Origin, "https://"),
		v.Client.Transport.(*http.Transport).TLSClientConfig)
	require.NoError(v.T, err)
	return STOMPOn(v.T, conn)
}

// WebSocket asks for a WebSocket that carries STOMP.
func (v HTTPClient) WebSocket() (*websocket.Conn, *http.Response, error) {
	return websocket.Dial(Context(v.T), v.Origin+"/ws", &websocket.DialOptions{
		HTTPClient: v.Client, HTTPHeader: v.Header, Host: v.Header.Get("Host"),
		Subprotocols: []string{"v10.stomp", "v12.stomp"},
	})
}

// STOMPOverWebSocket opens a WebSocket, and sends nothing yet.
func STOMPOverWebSocket(v HTTPClient) STOMPClient {
	conn, _, err := v.WebSocket()
	require.NoError(v.T, err)
	return STOMPOn(v.T, websocket.NetConn(v.T.Context(), conn, websocket.MessageText))
}

// ConnectSTOMP connects in version 1.2.
func ConnectSTOMP(t testing.TB, address string) STOMPClient {
	return STOMPOverTCP(t, address).Connect()
}

// Connect sends CONNECT, which must succeed.
func (c STOMPClient) Connect(headers ...string) STOMPClient {
	c.T.Helper()
	c.Send(Frame("CONNECT", "", append(headers, "accept-version:1.0,1.1,1.2")...))
	c.Expect("CONNECTED")
	return c
}

// Frame encodes a STOMP frame, with no escaping.
func Frame(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

// SendTo encodes a SEND frame.
func SendTo(queue, body string, headers ...string) string {
	return Frame("SEND", body, append(headers, "destination:/queue/"+queue)...)
}

// Settled encodes the ACK or NACK of a MESSAGE.
func (f STOMPFrame) Settled(command string, headers ...string) string {
	return Frame(command, "", append(headers, "id:"+f.Headers["ack"], "message-id:"+f.Headers["message-id"])...)
}

// Send sends frames together.
func (c STOMPClient) Send(frames ...string) {
	c.T.Helper()
	_, err := io.WriteString(c, strings.Join(frames, ""))
	require.NoError(c.T, err)
}

// Do sends a frame, and waits for its receipt, which must come next.
func (c STOMPClient) Do(frame string) {
	c.T.Helper()
	c.Send(strings.Replace(frame, "\n", "\nreceipt:done\n", 1))
	require.Equal(c.T, "done", c.Expect("RECEIPT").Headers["receipt-id"])
}

// Subscribe subscribes with the queue's name as the id.
func (c STOMPClient) Subscribe(queue, mode string, headers ...string) {
	c.Send(Frame("SUBSCRIBE", "", append(headers, "id:"+queue, "destination:/queue/"+queue, "ack:"+mode)...))
}

// Line reads a line, and drops its newline.
func (c STOMPClient) Line() string {
	text, err := c.In.ReadString('\n')
	require.NoError(c.T, err, "after %q", text)
	return text[:len(text)-1]
}

// Next reads a frame, passing over heartbeats.
func (c STOMPClient) Next() (f STOMPFrame) {
	for f.Command == "" {
		f.Command = c.Line()
	}
	f.Headers = map[string]string{}
	for line := c.Line(); line != ""; line = c.Line() {
		name, value, _ := strings.Cut(line, ":")
		require.NotContains(c.T, f.Headers, name)
		f.Headers[name] = value
	}
	length, _ := strconv.Atoi(f.Headers["content-length"])
	body := make([]byte, length+2)
	_, err := io.ReadFull(c.In, body)
	require.NoError(c.T, err)
	require.Equal(c.T, "\x00\n", string(body[length:]))
	f.Body = string(body[:length])
	return f
}

// Expect reads a frame, which must have that command.
func (c STOMPClient) Expect(command string) STOMPFrame {
	c.T.Helper()
	f := c.Next()
	require.Equal(c.T, command, f.Command, "%v %.500s", f.Headers, f.Body)
	return f
}

// Message reads a MESSAGE, which must have that body.
func (c STOMPClient) Message(body string) STOMPFrame {
	c.T.Helper()
	f := c.Expect("MESSAGE")
	require.Equal(c.T, body, f.Body)
	return f
}

// Refused expects an ERROR, and then the end.
func (c STOMPClient) Refused(text string) STOMPFrame {
	c.T.Helper()
	f := c.Expect("ERROR")
	require.Contains(c.T, f.Body, text)
	c.Ends()
	return f
}

// Ends checks that the listener has closed the connection.
func (c STOMPClient) Ends() {
	c.T.Helper()
	_, err := c.In.ReadByte()
	require.ErrorIs(c.T, err, io.EOF)
	_ = c.Close()
}
