package compatibility

import (
	"context"
	"encoding/hex"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// The files in testdata/released were made by earlier versions, and are never changed or removed.
// An exchange has a line for each frame: > from the caller or < from the manager, and its bytes.
var record = flag.String("record", "", "the name for new files in testdata/released, to be made by this version")

func startCalled(t *testing.T) (m harness.Manager, address string) {
	address = site.FreeAddress()
	return harness.StartManager(t, harness.Receiver(address, "127.0.0.1")+
		"[[grant]]\nwho = 'ANONYMOUS'\nqueue = 'Q'\nprivileges = ['all']\n"), address
}

func TestReleasedCallersAreAnsweredAsTheyWere(t *testing.T) {
	t.Parallel()
	if *record != "" {
		recordReleased(t, "testdata/released/"+*record)
	}
	paths, err := filepath.Glob("testdata/released/*.exchange")
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(paths), 2)
	for _, path := range paths {
		m, address := startCalled(t)
		exchange, err := os.ReadFile(path)
		require.NoError(t, err)
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
		_, err = io.WriteString(conn, wire.Magic)
		answers := wire.NewReader(conn)
		for line := range strings.Lines(string(exchange)) {
			require.NoError(t, err)
			data, _ := hex.DecodeString(strings.TrimSpace(line[1:])) // a bad line fails below
			if line[0] == '>' {
				_, err = conn.Write(data)
				continue
			}
			var want, got wire.Frame
			for got == nil || isHeartbeat(got) {
				got, err = answers.Next()
				require.NoError(t, err, path)
			}
			want, err = wire.Decode(data)
			require.Equal(t, gist(t, want), gist(t, got), path)
		}
		require.NoError(t, conn.Close())
		require.Equal(t, "first\nlast\n", m.Barge("get", "Q", "--all", "--lines", "--skip-attachments"), path)
	}
}

func TestReleasedBackupsAreRestored(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/released/*.backup")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		m := harness.NewManager(t, "")
		require.NoError(t, os.Remove(m.Dir.Config()))
		m.Barge("restore", path)
		m.MustStart()
		require.Equal(t, "first\nlast\n", m.Barge("get", "Q", "--all", "--lines"), path)
	}
}

func isHeartbeat(f wire.Frame) bool {
	_, is := f.(*wire.Heartbeat)
	return is
}

// gist leaves out what is random, or depends on the clock or the wording.
func gist(t *testing.T, f wire.Frame) string {
	switch f := f.(type) {
	case *wire.Welcome:
		return fmt.Sprint("welcome ", f.Version, f.Manager, f.Features)
	case *wire.Done:
		return fmt.Sprint("done ", f.Request, f.Reason)
	case *wire.Stored:
		return fmt.Sprint("stored ", f.Request, f.Persistent)
	case *wire.Delivery:
		var m wire.Message
		require.NoError(t, new(codec.Codec).Decode(f.Message, &m))
		return fmt.Sprint("delivery ", f.Request, f.Backouts, string(m.Body), m.Type, m.Priority, string(m.CorrelID),
			m.ReplyTo, m.Properties, m.Origin)
	case *wire.Handle:
		return fmt.Sprint("handle ", f.Request, f.Queue)
	case *wire.Opened:
		return fmt.Sprint("opened ", f.Last)
	case *wire.Confirm:
		return fmt.Sprint("confirm ", f.Last, f.Taken, f.Final)
	}
	return fmt.Sprintf("%T", f)
}

// tap passes one connection on to target. Its result waits for that to end.
func tap(t *testing.T, target string) (address string, exchange func() []byte) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var mu sync.Mutex
	var lines []byte
	var passing sync.WaitGroup
	pass := func(mark string, to, from net.Conn) {
		defer func() { _ = to.(*net.TCPConn).CloseWrite() }()
		frames := wire.NewReader(from)
		for f, err := frames.Next(); err == nil; f, err = frames.Next() {
			mu.Lock()
			if !isHeartbeat(f) {
				lines = fmt.Appendf(lines, "%s %x\n", mark, wire.Append(nil, f))
			}
			_, _ = to.Write(wire.Append(nil, f)) // a failure cuts the exchange short, and its test then fails
			mu.Unlock()
		}
	}
	passing.Go(func() {
		near, _ := l.Accept()
		far, _ := net.Dial("tcp", target)
		_, _ = io.CopyN(far, near, int64(len(wire.Magic)))
		passing.Go(func() { pass("<", near, far) })
		pass(">", far, near)
		_ = l.Close()
	})
	return l.Addr().String(), func() []byte {
		passing.Wait()
		return lines
	}
}

func recordReleased(t *testing.T, name string) {
	ctx := harness.Context(t)
	save := func(suffix string, content []byte) {
		require.NoFileExists(t, name+suffix)
		require.NoError(t, os.WriteFile(name+suffix, content, 0o644))
	}
	attached := harness.Text("last")
	attached.Attachments = []client.Attachment{{Name: "file", Open: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("cargo")), nil
	}}}

	_, address := startCalled(t)
	address, exchange := tap(t, address)
	conn, err := client.Dial(ctx, "barge://"+address)
	require.NoError(t, err)
	recordClient(t, conn, attached)
	save("-client.exchange", exchange())

	b, address := startCalled(t)
	address, exchange = tap(t, address)
	a := harness.StartManager(t, harness.Sender(address))
	a.AwaitChannel("LINK", admin.Running, "")
	for n, message := range []client.Message{harness.Text("first"), attached} {
		_, err := a.Dial().Put(ctx, "Q@B", message)
		require.NoError(t, err)
		b.AwaitDepth("Q", int64(n+1))
		a.AwaitDepth("B", 0)
	}
	a.Barge("channel", "stop", "LINK")
	save("-channel.exchange", exchange())

	m := harness.StartManager(t, harness.OneQueue)
	m.Barge("put", "Q", "--lines", "first\nlast")
	save(".backup", []byte(m.Barge("backup", "-")))
}

func recordClient(t *testing.T, conn *client.Conn, last client.Message) {
	ctx := harness.Context(t)
	must := func(_ client.ID, err error) { require.NoError(t, err) }
	got := func(m *client.Message, err error) *client.Message {
		require.NoError(t, err)
		return m
	}
	_, err := conn.Put(ctx, "NONE", harness.Text("refused"))
	require.ErrorIs(t, err, client.ErrNotAuthorised)
	must(conn.Put(ctx, "Q", client.Message{
		Body:       []byte("selected"),
		Type:       5,
		Priority:   3,
		CorrelID:   []byte("c"),
		ReplyTo:    "Q",
		Properties: map[string]string{"k": "v"},
	}))
	h, err := conn.Open(ctx, "Q", client.ToBrowse)
	require.NoError(t, err)
	got(h.BrowseNext(ctx))
	require.NoError(t, h.Close(ctx))
	r := conn.Receive("Q", client.ReceiveOptions{Limit: 1})
	require.NoError(t, r.Backout(got(r.Next(ctx))))
	require.NoError(t, r.Close(ctx))
	tx := conn.Begin()
	got(tx.Get(ctx, "Q", 0, client.WithCorrelID([]byte("c"))))
	must(tx.Put(ctx, "Q", harness.Text("got")))
	must(tx.Put(ctx, "Q", harness.Text("first")))
	require.NoError(t, tx.Commit(ctx))
	got(conn.Get(ctx, "Q", 0))
	p := conn.Pipeline("Q")
	require.NoError(t, p.Send(ctx, last))
	must(p.Confirm(ctx))
	_, err = conn.Inquire(ctx, "Q")
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}
