package clients

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func keyed(key string) client.Message { return client.Message{Body: []byte(key), Key: key} }

func startBehindProxy(t *testing.T) (harness.Manager, *harness.Proxy, *client.Conn) {
	address := site.FreeAddress()
	m := harness.StartManager(t, harness.OpenToAll(address))
	proxy := harness.NewProxy(t, address)
	return m, proxy, harness.Dial(t, "barge://"+proxy.Address)
}

func idsOn(m harness.Manager, queue string) (ids []client.ID) {
	for message, err := range m.Dial().Skim(harness.Context(m.T), queue, 0) {
		require.NoError(m.T, err)
		ids = append(ids, message.ID)
	}
	return ids
}

func attached(text string) []client.Attachment {
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
	return []client.Attachment{{Name: "file", Size: int64(len(text)), Open: open}}
}

func TestKeyedPutsHappenOnceThroughCutsAndKills(t *testing.T) {
	t.Parallel()
	const rounds, each = 12, 40
	m, proxy, conn := startBehindProxy(t)
	ctx := harness.Context(t)
	proxy.CutEvery.Store(2003)
	var ids []client.ID
	var sent []client.Message
	confirmed := func(id client.ID, err error) {
		require.NoError(t, err)
		ids = append(ids, id)
	}
	for round := range rounds {
		var batch []client.Message
		for n := range each {
			batch = append(batch, keyed(fmt.Sprint(round, "/", n)))
			if n%10 >= 7 {
				batch[n].Key = ""
			}
		}
		sent = append(sent, batch...)
		pipeline := conn.Pipeline("Q")
		for _, message := range batch[:each-10] {
			require.NoError(t, pipeline.Send(ctx, message))
		}
		if round%6 == 3 {
			m.KillRole(admin.RoleQmgr)
		}
		for pipeline.Unconfirmed() > 0 {
			confirmed(pipeline.Confirm(ctx))
		}
		pipeline.Close()
		for _, message := range batch[each-10 : each-5] {
			confirmed(conn.Put(ctx, "Q", message))
		}
		ids = append(ids, commitAll(t, conn, batch[each-5:])...)
	}
	require.Greater(t, proxy.Connections.Load(), int64(10))
	require.Equal(t, ids, idsOn(m, "Q"))

	proxy.CutEvery.Store(0)
	duplicates := 0
	pipeline := conn.Pipeline("Q", client.CountDuplicates(&duplicates))
	for n, message := range sent {
		if message.Key != "" {
			require.NoError(t, pipeline.Send(ctx, message))
			id, err := pipeline.Confirm(ctx)
			require.NoError(t, err)
			require.Equal(t, ids[n], id)
		}
	}
	require.Equal(t, len(sent)*7/10, duplicates)
	require.Equal(t, len(sent), m.Depth("Q"))
}

// commitAll begins again until its transaction is not cut off.
func commitAll(t *testing.T, conn *client.Conn, messages []client.Message) (ids []client.ID) {
	ctx := harness.Context(t)
	try := func(tx *client.Tx) error {
		for _, message := range messages {
			if err := tx.Send(ctx, "Q", message); err != nil {
				return err
			}
		}
		for ids = nil; tx.Unconfirmed() > 0; {
			id, err := tx.Confirm(ctx)
			if err != nil {
				return err
			}
			ids = append(ids, id)
		}
		return tx.Commit(ctx)
	}
	for {
		err := try(conn.Begin())
		if !errors.Is(err, client.ErrConnectionBroken) {
			require.NoError(t, err)
			return ids
		}
	}
}

func TestKeyCoversLongBodiesAndAttachments(t *testing.T) {
	t.Parallel()
	m, proxy, conn := startBehindProxy(t)
	ctx := harness.Context(t)
	long := client.Message{Key: "k", Body: bytes.Repeat([]byte("x"), 300<<10), Attachments: attached("one")}
	proxy.Cutting.Store(true)
	id, err := conn.Put(ctx, "Q", long)
	require.NoError(t, err)
	m.KillRole(admin.RoleQmgr)
	require.Equal(t, []client.ID{id, id}, commitAll(t, conn, []client.Message{long, long}))
	again, err := conn.PutFrom(ctx, "Q", long, bytes.NewReader(long.Body), -1)
	require.NoError(t, err)
	require.Equal(t, id, again)

	long.Attachments = attached("two")
	_, err = conn.Put(ctx, "Q", long)
	require.ErrorIs(t, err, client.ErrKeyUsed)
	require.Equal(t, []client.ID{id}, idsOn(m, "Q"))
}

func TestKeyedPutWhoseAnswerIsLostIsNotSaidToHaveFailed(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	m := harness.StartManager(t, harness.OpenToAll(address))
	m.Barge("queue", "define", "KEYED")
	ctx := harness.Context(t)
	relay := startRelay(t, address)
	conn := harness.Dial(t, "barge://"+relay.address)

	relay.deaf.Store(true)
	aborted := conn.Pipeline("KEYED")
	require.NoError(t, aborted.Send(ctx, keyed("aborted")))
	m.AwaitDepth("KEYED", 1)
	require.NoError(t, aborted.Abort(ctx))
	id, err := aborted.Confirm(ctx)
	require.NoError(t, err)
	require.Equal(t, []client.ID{id}, idsOn(m, "KEYED"))

	relay.deaf.Store(true)
	refused := conn.Pipeline("KEYED")
	require.NoError(t, refused.Send(ctx, keyed("pipelined")))
	single := make(chan error)
	go func() {
		_, err := conn.Put(ctx, "KEYED", keyed("single"))
		single <- err
	}()
	m.AwaitDepth("KEYED", 3)
	m.Barge("queue", "alter", "KEYED", "--inhibit-put")
	require.NoError(t, relay.latest.Load().Close())
	_, err = refused.Confirm(ctx)
	for _, err := range []error{err, <-single} {
		require.ErrorIs(t, err, client.ErrOutcomeUnknown)
		require.ErrorContains(t, err, "inhibit")
	}
}

// A relay passes connections on. While it is deaf, which ends at the next connection, it loses the answers.
type relay struct {
	address string
	deaf    atomic.Bool
	latest  atomic.Pointer[net.TCPConn]
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			r.deaf.Store(false)
			r.latest.Store(near.(*net.TCPConn))
			go r.pass(near, target)
		}
	}()
	return r
}

func (r *relay) pass(near net.Conn, target string) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	for buf := make([]byte, 4096); err == nil; {
		var n int
		n, err = far.Read(buf)
		if !r.deaf.Load() {
			_, _ = near.Write(buf[:n])
		}
	}
}

func TestTransactionGoesOnWithoutARefusedSend(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	ctx := harness.Context(t)
	tx := m.Dial().Begin()
	for _, address := range []string{"Q", "NOWHERE", "Q"} {
		require.NoError(t, tx.Send(ctx, address, harness.Text(address)))
	}
	require.ErrorContains(t, tx.Commit(ctx), "call Confirm for each")
	for _, want := range []error{nil, client.ErrUnknownQueue, nil} {
		_, err := tx.Confirm(ctx)
		require.ErrorIs(t, err, want)
	}
	require.Empty(t, m.Bodies("Q"))
	require.NoError(t, tx.Commit(ctx))
	require.Equal(t, []string{"Q", "Q"}, m.Bodies("Q"))
}
