//go:build system

package system

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/site"
)

func TestGoodClientWorksInACrowdOfIdleSlowAndDeafOnes(t *testing.T) {
	const idle, trickling, deaf, exchanges = 10_000, 500, 500, 300
	address := site.FreeAddress()
	s := startManager(t, `
listener = [{name = "MAIN", address = "`+address+`"}]
queue = [{name = "GOOD"}, {name = "BAD"}]
grant = [{who = "ANONYMOUS", queue = "*", privileges = ["all"]}]
`)
	ctx, cancel := context.WithTimeout(t.Context(), 2*site.Patience)
	defer cancel()
	crowd := func(count int) (conns []net.Conn) {
		for range count {
			conn, err := net.Dial("tcp", address)
			require.NoError(t, err)
			t.Cleanup(func() { _, _ = conn.(*net.TCPConn).SetLinger(0), conn.Close() })
			_, err = wire.Greet(ctx, conn, wire.Hello{})
			require.NoError(t, err)
			conns = append(conns, conn)
		}
		return conns
	}
	memory := func() (total int64) {
		processes, err := s.Processes(ctx)
		require.NoError(t, err)
		for _, p := range processes {
			require.Zero(t, p.Restarts, p.Role)
			total += p.MemoryBytes
		}
		return total >> 20
	}
	idlers := crowd(idle)
	t.Logf("%d MiB with %d idle connections", memory(), idle)

	good, err := client.Dial(ctx, "barge://"+address)
	require.NoError(t, err)
	defer func() { require.NoError(t, good.Close()) }()
	_, err = good.Put(ctx, "BAD", client.Message{Body: make([]byte, 60_000)})
	require.NoError(t, err)
	unhearing := crowd(deaf)
	for _, conn := range unhearing { // each asks for 60 MB
		require.NoError(t, conn.(*net.TCPConn).SetReadBuffer(4096))
		_, err := conn.Write(bytes.Repeat(wire.Append(nil, &wire.Browse{Request: 1, Queue: "BAD"}), 1000))
		require.NoError(t, err)
	}
	tricklers, put := crowd(trickling), wire.Append(nil, &wire.Put{Request: 1, Address: "BAD", Message: wire.Message{Type: 1, Body: make([]byte, exchanges)}})

	var times []time.Duration
	for n := range exchanges {
		for _, conn := range tricklers {
			_, err := conn.Write(put[n : n+1])
			require.NoError(t, err)
		}
		start, body := time.Now(), fmt.Append(nil, n)
		_, err := good.Put(ctx, "GOOD", client.Message{Body: body})
		require.NoError(t, err)
		got, err := good.Get(ctx, "GOOD", 0)
		require.NoError(t, err)
		require.Equal(t, body, got.Body)
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	t.Logf("%d MiB with the rest too; a put and a get took %s at the median, and %s at worst", memory(), times[len(times)/2], times[len(times)-1])

	// None of them was dropped.
	answer := func(conn net.Conn, request []byte) wire.Frame {
		_, err := conn.Write(request)
		require.NoError(t, err)
		f, err := wire.NewReader(conn).Next()
		require.NoError(t, err)
		return f
	}
	for _, conn := range idlers {
		require.Equal(t, &wire.Done{Request: 1}, answer(conn, wire.Append(nil, &wire.Flush{Request: 1})))
	}
	for _, conn := range tricklers {
		require.IsType(t, &wire.Stored{}, answer(conn, put[exchanges:]))
	}
	// The end of these would wait behind what they have not read, so the kernel is asked about the manager's side.
	port := func(end string) uint16 { return netip.MustParseAddrPort(end).Port() }
	eventually(t, func() error { // the table may skip a row while it changes
		table, err := os.ReadFile("/proc/net/tcp")
		for _, conn := range unhearing {
			const established = ":%04X 0100007F:%04X 01 "
			if err == nil && !bytes.Contains(table, fmt.Appendf(nil, established, port(address), port(conn.LocalAddr().String()))) {
				err = fmt.Errorf("%s was dropped for not reading", conn.LocalAddr())
			}
		}
		return err
	})
}
