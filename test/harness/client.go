package harness

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
)

// Dial connects to the manager's local socket until the test ends.
func (m Manager) Dial() *client.Conn {
	m.T.Helper()
	return Dial(m.T, string(m.Dir))
}

// Dial connects to a directory or a URL until the test ends.
func Dial(t testing.TB, target string) *client.Conn {
	t.Helper()
	conn, err := client.Dial(Context(t), target)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

// OpenToAll defines Q, a model, and a listener that may use both.
func OpenToAll(address string) string {
	return OneQueue + fmt.Sprintf(`[[queue]]
name = "MODEL"
type = "model"
[[listener]]
name = "MAIN"
address = %q
[[grant]]
who = "ANONYMOUS"
queue = "*"
privileges = ["deliver", "fetch", "browse"]
`, address)
}

// Text returns a message with only a body.
func Text(body string) client.Message { return client.Message{Body: []byte(body)} }

// Noise returns bytes that do not compress, and are the same each time.
func Noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// Fill puts count numbered messages of at least size bytes on Q.
func Fill(t *testing.T, conn *client.Conn, count, size int) {
	t.Helper()
	ctx := Context(t)
	p := conn.Pipeline("Q")
	defer p.Close()
	for n := range count {
		require.NoError(t, p.Send(ctx, client.Message{Body: make([]byte, size), CorrelID: []byte(strconv.Itoa(n))}))
	}
	for p.Unconfirmed() > 0 {
		_, err := p.Confirm(ctx)
		require.NoError(t, err)
	}
}

// PutEach puts a message on Q for each body.
func (m Manager) PutEach(bodies ...string) {
	conn := m.Dial()
	for _, body := range bodies {
		_, err := conn.Put(Context(m.T), "Q", Text(body))
		require.NoError(m.T, err)
	}
}

// Bodies returns the body of each message on a queue, and leaves them there.
func (m Manager) Bodies(queue string) (all []string) {
	for message, err := range m.Dial().Browse(Context(m.T), queue) {
		require.NoError(m.T, err)
		all = append(all, string(message.Body))
	}
	return all
}
