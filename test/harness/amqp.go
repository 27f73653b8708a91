package harness

import (
	"bufio"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/test/site"
)

// The descriptors of frames.
const (
	amqpOpen        = 0x10
	amqpBegin       = 0x11
	amqpAttach      = 0x12
	amqpFlow        = 0x13
	amqpTransfer    = 0x14
	amqpDisposition = 0x15
	amqpDetach      = 0x16
	amqpEnd         = 0x17
	amqpClose       = 0x18
	saslMechanisms  = 0x40
	saslInit        = 0x41
	saslOutcome     = 0x44
)

const (
	amqpProtocol = "AMQP\x00\x01\x00\x00"
	saslProtocol = "AMQP\x03\x01\x00\x00"

	amqpMaxFrame = uint32(1 << 20)
	amqpWindow   = uint32(math.MaxInt32)
)

// An AMQPError is a refusal by the listener, of a message, a link or a connection.
type AMQPError struct {
	Condition   AMQPSymbol
	Description string
	Reason      string // the number in barge-reason
}

func (e *AMQPError) Error() string { return fmt.Sprintf("%s: %s", e.Condition, e.Description) }

// errorIn returns the error in a field of a frame or an outcome, or otherwise if there is none.
func errorIn(d amqpDescribed, i int, otherwise error) error {
	e := field[amqpDescribed](d, i)
	if e.value == nil {
		return otherwise
	}
	reason := field[AMQPMap](e, 2)[AMQPSymbol("barge-reason")]
	return &AMQPError{field[AMQPSymbol](e, 0), field[string](e, 1), fmt.Sprint(reason)}
}

// RequireAMQPError checks an error's condition, and that it has a description that contains text.
func RequireAMQPError(t testing.TB, err error, condition AMQPSymbol, text string) (reason string) {
	t.Helper()
	var refusal *AMQPError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, condition, refusal.Condition, refusal.Description)
	require.NotEmpty(t, refusal.Description)
	require.Contains(t, refusal.Description, text)
	return refusal.Reason
}

// An AMQPClient is a connection with one session. It reads only while a call waits, and is for one goroutine.
// Its calls return a refusal or the loss of the connection as an error. A wait that never ends fails the test.
type AMQPClient struct {
	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
	// Mechanisms are those that the listener offered for SASL.
	Mechanisms []AMQPSymbol
	// IdleMillis is the idle time-out for Open to ask for. The client sends no heartbeats of its own.
	IdleMillis uint32

	ended    error
	begun    bool
	maxFrame int // the listener's

	// These count transfer frames. The listener takes those before windowEnd.
	nextIncoming, nextOutgoing, windowEnd uint32

	links    []*AMQPLink          // by the handle that they have here
	attached map[uint32]*AMQPLink // by the listener's handle
	sent     uint32               // deliveries
	settled  map[amqpDeliveryKey]amqpDescribed
}

// An amqpDeliveryKey tells apart the deliveries of the two directions, which are numbered separately.
type amqpDeliveryKey struct {
	outgoing bool
	id       uint32
}

func amqpOn(t testing.TB, conn net.Conn) *AMQPClient {
	t.Cleanup(func() { _ = conn.Close() })
	return &AMQPClient{
		t: t, conn: conn, in: bufio.NewReaderSize(conn, 64<<10),
		attached: map[uint32]*AMQPLink{}, settled: map[amqpDeliveryKey]amqpDescribed{},
	}
}

// AMQPOverTCP opens a socket until the test ends, and sends nothing yet.
func AMQPOverTCP(t testing.TB, address string) *AMQPClient {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	return amqpOn(t, conn)
}

// AMQPOverTLS goes where an HTTPClient would, and with its certificate.
func AMQPOverTLS(v HTTPClient) *AMQPClient {
	conn, err := tls.Dial("tcp", strings.TrimPrefix(v.Origin, "https://"),
		v.Client.Transport.(*http.Transport).TLSClientConfig)
	require.NoError(v.T, err)
	return amqpOn(v.T, conn)
}

// ConnectAMQP connects with no credentials.
func ConnectAMQP(t testing.TB, address string) *AMQPClient {
	t.Helper()
	return AMQPOverTCP(t, address).Connect(SASLAnonymous)
}

// A SASL is a mechanism and its first response. The zero value does without the SASL layer.
type SASL struct {
	Mechanism AMQPSymbol
	Response  string
}

// The mechanisms that need no response.
var (
	SASLAnonymous = SASL{Mechanism: "ANONYMOUS"}
	SASLExternal  = SASL{Mechanism: "EXTERNAL"}
)

// SASLPlain gives a password.
func SASLPlain(user, password string) SASL { return SASL{"PLAIN", "\x00" + user + "\x00" + password} }

// A SASLFailure is the code of an outcome other than success.
type SASLFailure uint8

func (f SASLFailure) Error() string { return fmt.Sprint("SASL outcome ", uint8(f)) }

// Connect is Open, which must succeed.
func (c *AMQPClient) Connect(sasl SASL) *AMQPClient {
	c.t.Helper()
	require.NoError(c.t, c.Open(sasl))
	return c
}

// Open authenticates, opens the connection and begins the session.
func (c *AMQPClient) Open(sasl SASL) error {
	if sasl.Mechanism != "" {
		c.authenticate(sasl)
	}
	c.exchangeHeaders(amqpProtocol)
	c.send(composite(amqpOpen, rand.Text(), nil, amqpMaxFrame, nil, c.IdleMillis), nil)
	c.send(composite(amqpBegin, nil, uint32(0), amqpWindow, amqpWindow), nil)
	return c.await(func() bool { return c.begun })
}

func (c *AMQPClient) authenticate(sasl SASL) {
	c.exchangeHeaders(saslProtocol)
	offer, _ := c.readFrame()
	if c.ended != nil {
		return
	}
	require.EqualValues(c.t, saslMechanisms, offer.code)
	names, several := field[any](offer, 0).(amqpList)
	if !several {
		names = offer.value.(amqpList)
	}
	for _, name := range names {
		c.Mechanisms = append(c.Mechanisms, name.(AMQPSymbol))
	}
	c.send(composite(saslInit, sasl.Mechanism, []byte(sasl.Response)), nil)
	outcome, _ := c.readFrame()
	if c.ended != nil {
		return
	}
	require.EqualValues(c.t, saslOutcome, outcome.code)
	code := field[uint8](outcome, 0)
	if code != 0 {
		c.ended = SASLFailure(code)
	}
}

func (c *AMQPClient) exchangeHeaders(header string) {
	c.write([]byte(header))
	answer := string(c.read(len(header)))
	if c.ended == nil && answer != header {
		c.ended = fmt.Errorf("the listener answered with the header %q", answer)
	}
}

// Close ends the connection in good order.
func (c *AMQPClient) Close() {
	c.t.Helper()
	c.send(composite(amqpClose), nil)
	require.ErrorIs(c.t, c.Ends(), net.ErrClosed)
	_ = c.conn.Close()
}

// Ends waits for the connection to end, and returns why it did.
func (c *AMQPClient) Ends() error { return c.await(func() bool { return false }) }

// beat keeps the connection open while a test is busy elsewhere.
func (c *AMQPClient) beat(interval time.Duration) {
	for backoff.Sleep(c.t.Context(), interval) {
		_, _ = c.conn.Write([]byte{0, 0, 0, 8, 2, 0, 0, 0}) // the next read meets any failure
	}
}

func (c *AMQPClient) write(data []byte) {
	if c.ended == nil {
		_ = c.conn.SetWriteDeadline(time.Now().Add(site.Patience))
		_, _ = c.conn.Write(data) // the next read meets any failure, after the listener's last words
	}
}

func (c *AMQPClient) read(size int) []byte {
	data := make([]byte, size)
	if c.ended == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(site.Patience))
		_, c.ended = io.ReadFull(c.in, data)
		require.NotErrorIs(c.t, c.ended, os.ErrDeadlineExceeded)
	}
	return data
}

func (c *AMQPClient) send(performative amqpDescribed, payload []byte) {
	frame := []byte{0, 0, 0, 0, 2, 0, 0, 0}
	if performative.code == saslInit {
		frame[5] = 1
	}
	frame = append(appendAMQP(frame, performative), payload...)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	c.write(frame)
}

// readFrame returns no performative for a heartbeat, or once the connection has ended.
func (c *AMQPClient) readFrame() (performative amqpDescribed, payload []byte) {
	header := c.read(8)
	if c.ended != nil {
		return performative, nil
	}
	size := binary.BigEndian.Uint32(header)
	require.LessOrEqual(c.t, size, amqpMaxFrame, "the frame's header is %q", header)
	body := amqpReader(c.read(int(size) - len(header)))
	body.take(4*int(header[4]) - len(header))
	if c.ended != nil || len(body) == 0 {
		return performative, nil
	}
	performative = body.value().(amqpDescribed)
	return performative, body
}

// await takes in frames until a condition holds, or else returns why the connection has ended.
func (c *AMQPClient) await(done func() bool) error {
	for !done() {
		if c.ended != nil {
			return c.ended
		}
		c.takeIn(c.readFrame())
	}
	return nil
}

func (c *AMQPClient) takeIn(f amqpDescribed, payload []byte) {
	switch f.code {
	case amqpOpen:
		c.maxFrame = int(field[uint32](f, 2))
		go c.beat(max(time.Second, time.Duration(field[uint32](f, 4))*time.Millisecond/4))
	case amqpBegin:
		c.begun = true
		c.nextIncoming = field[uint32](f, 1)
		c.windowEnd = field[uint32](f, 2)
	case amqpAttach:
		c.linkNamed(field[string](f, 0)).takeAttach(f)
	case amqpFlow:
		c.windowEnd = field[uint32](f, 0) + field[uint32](f, 1)
		if field[any](f, 4) != nil {
			c.linkIn(f, 4).takeFlow(f)
		}
	case amqpTransfer:
		c.nextIncoming++
		c.linkIn(f, 0).takeTransfer(f, payload)
	case amqpDisposition:
		require.True(c.t, field[bool](f, 3), "the listener settles whatever it answers")
		first := field[uint32](f, 1)
		for id := first; id <= max(first, field[uint32](f, 2)); id++ {
			c.settled[amqpDeliveryKey{field[bool](f, 0), id}] = field[amqpDescribed](f, 4)
		}
	case amqpDetach:
		c.linkIn(f, 0).ended = errorIn(f, 2, errDetached)
		delete(c.attached, field[uint32](f, 0))
	case amqpEnd, amqpClose:
		c.ended = errorIn(f, 0, net.ErrClosed)
	}
}
