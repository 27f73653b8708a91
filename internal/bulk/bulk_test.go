package bulk

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/internal/pump"
)

type counted struct {
	net.Conn
	writes atomic.Int64
}

func (c *counted) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

// connect returns two ends that have shaken hands, and what is under the first.
func connect(t *testing.T) (client *Conn, under *counted, server *Conn) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	require.NoError(t, err)
	near, far, err := pump.Pair()
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = near.Close()
		_ = far.Close()
	})
	under = &counted{Conn: near}
	client = New(tls.Client, under, &tls.Config{InsecureSkipVerify: true, DynamicRecordSizingDisabled: true})
	own := tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}
	server = New(tls.Server, far, &tls.Config{Certificates: []tls.Certificate{own}, SessionTicketsDisabled: true})
	shaken := make(chan error)
	go func() { shaken <- server.HandshakeContext(t.Context()) }()
	require.NoError(t, errors.Join(client.HandshakeContext(t.Context()), <-shaken))
	return client, under, server
}

func noise(size int) []byte {
	text := make([]byte, size)
	rand.Read(text)
	return text
}

func TestManyRecordsTakeOneWriteAndOneRead(t *testing.T) {
	t.Parallel()
	client, under, server := connect(t)
	for range 2 { // the look for more must leave the connection sound
		sent := noise(5*Record + 7)
		under.writes.Store(0)
		_, err := client.Write(sent)
		require.NoError(t, err)
		require.EqualValues(t, 1, under.writes.Load())

		got := make([]byte, Size)
		n, err := server.Read(got)
		require.NoError(t, err)
		require.Equal(t, sent, got[:n])
	}
}

func TestLongTextArrivesWholeAndThenEnds(t *testing.T) {
	t.Parallel()
	client, _, server := connect(t)
	sent := noise(20*Size + 1)
	written := make(chan error)
	go func() {
		_, err := client.Write(sent)
		written <- errors.Join(err, client.CloseWrite())
	}()
	got, err := io.ReadAll(server)
	require.NoError(t, errors.Join(err, <-written))
	require.Equal(t, sent, got)
}

func TestNothingFollowsAWriteThatWasCutShort(t *testing.T) {
	t.Parallel()
	client, under, _ := connect(t)
	require.NoError(t, client.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
	_, err := client.Write(noise(100 * Size))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	under.writes.Store(0)
	require.NoError(t, client.SetWriteDeadline(time.Time{}))
	_, err = client.Write([]byte("more"))
	require.Error(t, err)
	require.Zero(t, under.writes.Load())
}

func TestCloseBreaksOffAWrite(t *testing.T) {
	t.Parallel()
	client, _, server := connect(t)
	written := make(chan error)
	go func() {
		_, err := client.Write(noise(100 * Size))
		written <- err
	}()
	_, err := server.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, client.Close())
	require.ErrorIs(t, <-written, net.ErrClosed)
}

func TestWritersDoNotMix(t *testing.T) {
	t.Parallel()
	client, _, server := connect(t)
	const writers, size = 8, 3 * Size
	written := make(chan error, writers)
	for n := range byte(writers) {
		go func() {
			_, err := client.Write(bytes.Repeat([]byte{n}, size))
			written <- err
		}()
	}
	got := make([]byte, size)
	for range writers {
		_, err := io.ReadFull(server, got)
		require.NoError(t, errors.Join(err, <-written))
		require.Equal(t, size, bytes.Count(got, got[:1]))
	}
}
