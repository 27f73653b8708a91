package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// Sender defines manager A, whose channel LINK sends to B at an address.
func Sender(address string) string {
	return fmt.Sprintf("name = 'A'\n[[channel]]\nname = 'LINK'\ntype = 'sender'\npartner = 'B'\naddress = %q\n",
		address)
}

// Receiver defines manager B, whose channel LINK delivers to Q for callers from allow.
func Receiver(address, allow string) string {
	return fmt.Sprintf(`name = "B"
[[listener]]
name = "MAIN"
address = %q
[[queue]]
name = "Q"
[[grant]]
who = "a"
queue = "Q"
privileges = ["deliver"]
[[channel]]
name = "LINK"
type = "receiver"
user = "a"
allow = [%q]
`, address, allow)
}

// A Pair is A, which sends to B through a proxy.
type Pair struct {
	A, B Manager
	*Proxy
}

// StartPair adds settings to each end of the channel.
func StartPair(t testing.TB, atA, atB string) Pair {
	address := site.FreeAddress()
	p := Pair{B: StartManager(t, Receiver(address, "127.0.0.1")+atB), Proxy: NewProxy(t, address)}
	p.A = StartManager(t, Sender(p.Address)+atA)
	return p
}

// Send puts numbered messages of noise for Q at B.
func (p Pair) Send(count, size int) {
	body, err := io.ReadAll(Noise(int64(size)))
	require.NoError(p.A.T, err)
	ctx := Context(p.A.T)
	pipeline := p.A.Dial().Pipeline("Q@B")
	for n := range count {
		require.NoError(p.A.T, pipeline.Send(ctx, client.Message{Body: body, Type: int64(n + 1)}))
	}
	for pipeline.Unconfirmed() > 0 {
		_, err := pipeline.Confirm(ctx)
		require.NoError(p.A.T, err)
	}
}

// RequireArrived waits for what send has sent, once and in order.
func (p Pair) RequireArrived(count int) {
	p.A.T.Helper()
	p.A.AwaitDepth("B", 0)
	n := 0
	for m, err := range p.B.Dial().Browse(Context(p.A.T), "Q") {
		require.NoError(p.A.T, err)
		n++
		require.EqualValues(p.A.T, n, m.Type)
	}
	require.Equal(p.A.T, count, n)
}

// RestoreSender leaves a holding its channel, with a message "once" that b has had already.
func RestoreSender(t *testing.T) (a, b Manager) {
	address := site.FreeAddress()
	a = StartManager(t, Sender(address))
	b = NewManager(t, Receiver(address, "127.0.0.1"))
	a.Barge("put", "Q@B", "once")
	require.NoError(t, a.Stop())
	backup := t.TempDir() + "/data"
	require.NoError(t, os.CopyFS(backup, os.DirFS(a.Dir.Data())))
	b.MustStart()
	a.MustStart()
	require.Equal(t, "once", b.Barge("get", "Q", "--wait", "2m"))

	require.NoError(t, errors.Join(a.Stop(), os.RemoveAll(a.Dir.Data()), os.Rename(backup, a.Dir.Data())))
	a.MustStart()
	a.AwaitChannel("LINK", admin.Retrying, "barge channel resolve LINK")
	return a, b
}
