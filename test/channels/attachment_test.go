package channels

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func digestOf(t testing.TB, content io.Reader) []byte {
	sum := sha256.New()
	_, err := io.Copy(sum, content)
	require.NoError(t, err)
	return sum.Sum(nil)
}

// crossThroughCuts sends a file from one site to another with the real commands.
// It returns the bytes that the link carried, and the most memory that any process had.
func crossThroughCuts(t testing.TB, size int64) (carried, peak int64) {
	const cuts = 3
	address := site.FreeAddress()
	dir := t.TempDir()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	proxy := harness.NewProxy(t, address)
	proxy.CutEvery.Store(size / (cuts + 1))
	a := harness.StartManager(t, harness.Sender(proxy.Address))
	command := func(m harness.Manager, input io.Reader, args ...string) {
		cmd := m.Command(args...)
		cmd.Stdin = input
		o := harness.Run(t, cmd)
		require.Zero(t, o.Status, o.Stderr)
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
	}
	command(a, harness.Noise(size), "put", "Q@B", "--attach", "/dev/stdin")
	command(b, nil, "get", "Q", "--save-to", dir, "--wait", "10m")

	saved, err := os.Open(filepath.Join(dir, "stdin"))
	require.NoError(t, err)
	require.Equal(t, digestOf(t, harness.Noise(size)), digestOf(t, saved))
	require.NoError(t, saved.Close())
	require.Greater(t, proxy.Connections.Load(), int64(cuts))
	for _, p := range append(a.Running(), b.Running()...) {
		require.Zero(t, p.Restarts)
		peak = max(peak, harness.PeakMemory(t, p.PID))
	}
	return proxy.Carried.Load(), peak
}

func TestAttachmentResumesAfterCuts(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	carried, _ := crossThroughCuts(t, size) // no connection lasts for more than a quarter of it
	require.Less(t, carried, int64(size+5*wire.Window))
}

func BenchmarkLargeAttachment(b *testing.B) {
	const size = 2 << 30
	for b.Loop() {
		carried, peak := crossThroughCuts(b, size)
		b.ReportMetric(float64(carried-size)/(1<<20), "extra-MiB")
		b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
	}
}

func TestLongestBodyCrossesWithAttachmentsAndIsPassedOn(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
	a := harness.StartManager(t, harness.Sender(address))
	b.Barge("queue", "alter", "Q", "--max-length", "100MiB")
	b.Barge("queue", "define", "NEXT")
	body, err := io.ReadAll(harness.Noise(wire.MaxBody + 1))
	require.NoError(t, err)
	sizes := []int64{0, 1, wire.ChunkSize, 3*wire.ChunkSize + 7}
	sent := client.Message{Body: body}
	for _, size := range sizes {
		sent.Attachments = append(sent.Attachments,
			client.Attachment{Name: fmt.Sprint("größe ", size), Open: func(context.Context) (io.ReadCloser, error) {
				return io.NopCloser(harness.Noise(size)), nil
			}})
	}
	ctx := harness.Context(t)
	atB := b.Dial()
	_, err = a.Dial().Put(ctx, "Q@B", sent)
	require.ErrorIs(t, err, client.ErrTooLong)
	sent.Body = body[2:]
	_, err = a.Dial().Put(ctx, "Q@B", sent)
	require.NoError(t, err)

	_, err = atB.Get(ctx, "Q", site.Patience)
	require.ErrorIs(t, err, client.ErrHasAttachments)
	tx := atB.Begin()
	got, err := tx.Get(ctx, "Q", 0)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent.Body, got.Body))
	require.Zero(t, got.Backouts)
	_, err = tx.Put(ctx, "NEXT", client.Message{Attachments: got.Attachments})
	require.NoError(t, errors.Join(err, tx.Commit(ctx)))
	late, err := got.Attachments[1].Open(ctx)
	require.NoError(t, err)
	_, err = io.ReadAll(late)
	require.ErrorContains(t, err, "before acknowledging")

	passedOn, err := atB.Begin().Get(ctx, "NEXT", 0)
	require.NoError(t, err)
	for i, size := range sizes {
		content, err := passedOn.Attachments[i].Open(ctx)
		require.NoError(t, err)
		if size > 2*wire.ChunkSize {
			b.KillRole(admin.RoleQmgr)
		}
		require.Equal(t, digestOf(t, harness.Noise(size)), digestOf(t, content))
	}
}

func TestAttachmentThatFailsItsChecksumIsNotSaved(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	dir := t.TempDir()
	conn, _, err := m.Dir.Connect(harness.Context(t), home.ClientSocket, wire.Hello{})
	require.NoError(t, err)
	put := &wire.Put{
		Request: 2,
		Address: "Q",
		Message: wire.Message{
			Type:        1,
			Cargo:       1,
			Attachments: []wire.Attachment{{Name: "f", Size: 3, SHA256: sha256.Sum256([]byte("abc"))}},
		},
	}
	_, err = conn.Write(wire.Append(wire.Append(nil, &wire.Upload{Request: 1, Address: "Q", Data: []byte("abd")}), put))
	require.NoError(t, err)
	harness.Run(t, m.Command("get", "Q", "--save-to", dir, "--wait", "2m")).
		RequireFailure(t, 1, "does not match its checksum")
	left, err := os.ReadDir(dir)
	require.NoError(t, errors.Join(err, conn.Close()))
	require.Empty(t, left)
	require.Equal(t, 1, m.Depth("Q"))
}
