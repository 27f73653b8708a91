package protocols

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// A protocolManager is a manager that takes uploads in every protocol.
type protocolManager struct {
	harness.Manager
	plain, overTLS string
	trust          *tls.Config
}

func startProtocolManager(t testing.TB, programs string) protocolManager {
	ca := harness.NewAuthority(t, "CA")
	d := protocolManager{
		plain: site.FreeAddress(), overTLS: site.FreeAddress(), trust: &tls.Config{RootCAs: x509.NewCertPool()},
	}
	d.trust.RootCAs.AddCert(ca.Certificate)
	d.Manager = harness.NewManagerOf(t, programs, roomyQueue+fmt.Sprintf(`max_depth = 10_000_000
[[listener]]
name = "PLAIN"
address = %q
protocols = ["barge", "classic", "http", "stomp", "amqp"]
user = "app"
[[listener]]
name = "TLS"
address = %q
protocols = ["barge", "http", "stomp", "amqp"]
user = "app"
certificate = %q
[[grant]]
who = "app"
queue = "*"
privileges = ["deliver", "fetch"]
`, d.plain, d.overTLS, ca.Issue("server", "server", harness.Year)))
	d.MustStart()
	return d
}

// An uploadProtocol is the bytes of a put, and how to tell that it has been stored.
type uploadProtocol struct {
	greet   func(conn net.Conn) error
	request func(body []byte) []byte
	stored  func(conn net.Conn) error
}

func httpUpload(path string, status int) uploadProtocol {
	return uploadProtocol{
		greet: func(net.Conn) error { return nil },
		request: func(body []byte) []byte {
			return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\n%s: x\r\n"+
				"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, harness.CSRFHeader,
				len(body), body)
		},
		stored: func(conn net.Conn) error {
			answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				return err
			}
			text, err := io.ReadAll(answer.Body)
			if answer.StatusCode != status {
				return fmt.Errorf("%s: %s", answer.Status, text)
			}
			return err
		},
	}
}

func awaitSTOMP(conn net.Conn, command string) error {
	frame, err := bufio.NewReader(conn).ReadString(0)
	if !strings.HasPrefix(strings.TrimSpace(frame), command) {
		return errors.Join(err, fmt.Errorf("%q is no %s", frame, command))
	}
	return nil
}

var (
	restUpload  = httpUpload(harness.RESTQ, http.StatusCreated)
	stompUpload = uploadProtocol{
		greet: func(conn net.Conn) error {
			_, err := io.WriteString(conn, harness.Frame("CONNECT", ""))
			return errors.Join(err, awaitSTOMP(conn, "CONNECTED"))
		},
		request: func(body []byte) []byte { return []byte(harness.SendTo("Q", string(body), "receipt:1")) },
		stored:  func(conn net.Conn) error { return awaitSTOMP(conn, "RECEIPT") },
	}
	// frameUpload puts a body within one frame, however long.
	frameUpload = uploadProtocol{
		greet: func(conn net.Conn) error {
			_, err := wire.Greet(context.Background(), conn, wire.Hello{})
			return err
		},
		request: func(body []byte) []byte {
			return wire.Append(nil, &wire.Put{Request: 1, Address: "Q", Message: wire.Message{Type: 1, Body: body}})
		},
		stored: func(conn net.Conn) error {
			f, err := wire.NewReader(conn).Next()
			if done, refused := f.(*wire.Done); refused {
				return done.Err()
			}
			return err
		},
	}
)

// An uploadCrowd is connections that all send the same request.
type uploadCrowd struct {
	t        testing.TB
	protocol uploadProtocol
	conns    []net.Conn
}

func (d protocolManager) crowd(size int, protocol uploadProtocol, secure bool) uploadCrowd {
	c := uploadCrowd{t: d.T, protocol: protocol}
	for range size {
		var conn net.Conn
		var err error
		if secure {
			conn, err = tls.Dial("tcp", d.overTLS, d.trust)
		} else {
			conn, err = net.Dial("tcp", d.plain)
		}
		require.NoError(d.T, err)
		d.T.Cleanup(func() { _ = conn.Close() })
		require.NoError(d.T, errors.Join(protocol.greet(conn), conn.SetDeadline(time.Now().Add(site.Patience))))
		c.conns = append(c.conns, conn)
	}
	return c
}

func (c uploadCrowd) together(do func(conn net.Conn) error) {
	var all errgroup.Group
	for _, conn := range c.conns {
		all.Go(func() error { return do(conn) })
	}
	require.NoError(c.t, all.Wait())
}

func (c uploadCrowd) send(part []byte) {
	c.together(func(conn net.Conn) error {
		_, err := conn.Write(part)
		return err
	})
}

func (c uploadCrowd) finish(rest []byte) {
	c.together(func(conn net.Conn) error {
		if _, err := conn.Write(rest); err != nil {
			return err
		}
		return c.protocol.stored(conn)
	})
}

// letters returns text in which a misplaced part would show.
func letters(size int) []byte {
	text := make([]byte, size)
	for i := range text {
		text[i] = byte('a' + rand.IntN(26))
	}
	return text
}

// More than the budget stalls, and then each protocol must still take a body of each kind.
func TestStalledUploadsHoldUpNobodyAndArriveWhole(t *testing.T) {
	t.Parallel()
	const stalled = 80
	d := startProtocolManager(t, harness.Bin())
	protocols := []uploadProtocol{restUpload, stompUpload, frameUpload}
	want := map[string]int{}
	var resume []func()
	for _, protocol := range protocols {
		body := letters(250_000)
		request := protocol.request(body)
		crowd := d.crowd(stalled, protocol, false)
		crowd.send(request[:len(request)-1])
		resume = append(resume, func() { crowd.finish(request[len(request)-1:]) })
		want[string(body)] = stalled
	}
	for _, size := range []int{10, wire.OwnBuffer, 100_000, wire.LongBodyAt, wire.LongBodyAt + 1, 1_000_000} {
		for _, protocol := range protocols {
			body := letters(size)
			d.crowd(2, protocol, size%2 == 1).finish(protocol.request(body))
			want[string(body)] = 2
		}
	}
	for _, finish := range resume {
		finish()
	}
	for _, body := range d.Bodies("Q") {
		want[body]--
	}
	for body, missing := range want {
		require.Zero(t, missing, "of a body of %d bytes", len(body))
	}
}

// BenchmarkUploadCrowd has 1,000 connections upload at once, and reports the most memory that qmgr and a listener had.
// A stalled crowd stops short of its last byte until all have got that far.
func BenchmarkUploadCrowd(b *testing.B) {
	const size = 1000
	run := func(name string, messages int, upload func(d protocolManager)) {
		b.Run(name, func(b *testing.B) {
			peaks := map[admin.Role]int64{}
			var busy time.Duration
			for b.Loop() {
				d := startProtocolManager(b, harness.PlainBin())
				upload(d)
				require.Equal(b, messages, d.Depth("Q"))
				for _, p := range d.Running() {
					peaks[p.Role] = max(peaks[p.Role], harness.PeakMemory(b, p.PID))
				}
				busy += d.processorTime()
				require.NoError(b, d.Stop())
			}
			b.ReportMetric(float64(peaks[admin.RoleListener])/(1<<20), "listener-MiB")
			b.ReportMetric(float64(peaks[admin.RoleQmgr])/(1<<20), "qmgr-MiB")
			b.ReportMetric(busy.Seconds()/float64(b.N), "cpu-s")
		})
	}
	both := func(name string, messages int, protocol uploadProtocol, secure bool, request []byte) {
		run(name, messages, func(d protocolManager) { d.crowd(size, protocol, secure).finish(request) })
		run(name+"-stalled", messages+messages/size, func(d protocolManager) {
			crowd := d.crowd(size, protocol, secure)
			crowd.send(request[:len(request)-1])
			d.crowd(1, protocol, secure).finish(request) // which comes behind them all
			crowd.finish(request[len(request)-1:])
		})
	}
	for name, body := range map[string][]byte{"1MB": letters(1_000_000), "200KB": letters(200_000)} {
		both("rest-"+name, size, restUpload, false, restUpload.request(body))
		both("rest-tls-"+name, size, restUpload, true, restUpload.request(body))
		both("stomp-"+name, size, stompUpload, false, stompUpload.request(body))
		both("frame-"+name, size, frameUpload, false, frameUpload.request(body))
		both("frame-tls-"+name, size, frameUpload, true, frameUpload.request(body))
		run("client-"+name, size, func(d protocolManager) { d.putTogether(size, client.Message{Body: body}) })
	}
	attachment := letters(1_000_000)
	run("client-attachment", size, func(d protocolManager) {
		open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(attachment)), nil }
		d.putTogether(size, client.Message{Attachments: []client.Attachment{{Name: "a", Open: open}}})
	})

	moves := httpUpload("/api/v1/queues/Q/move", http.StatusOK)
	options := `{"to": "SYSTEM.DEAD.LETTER.QUEUE"` + strings.Repeat(" ", 64_000) + "}"
	both("json-64KB", 0, moves, false, moves.request([]byte(options)))

	const pipelined = 250
	short := strings.Repeat(harness.SendTo("Q", string(letters(4000))), pipelined-1)
	both("stomp-pipelined-4KB", size*pipelined, stompUpload, false, append([]byte(short), stompUpload.request(nil)...))

	const frames = 120
	frame, err := classic.Frame{Op: classic.Put, Queue: "Q", Type: 1, Data: letters(classic.MaxData)}.Encode()
	require.NoError(b, err)
	both("classic-8KB", size*frames, uploadProtocol{greet: restUpload.greet, stored: func(conn net.Conn) error {
		closing := conn.(*net.TCPConn).CloseWrite()
		_, err := io.ReadAll(conn)
		return errors.Join(closing, err)
	}}, false, bytes.Repeat(frame, frames))
}

// putTogether has so many local programs each put m.
func (d protocolManager) putTogether(programs int, m client.Message) {
	var all errgroup.Group
	var connected sync.WaitGroup
	connected.Add(programs)
	for range programs {
		conn := d.Dial()
		all.Go(func() error {
			connected.Done()
			connected.Wait()
			_, err := conn.Put(harness.Context(d.T), "Q", m)
			return err
		})
	}
	require.NoError(d.T, all.Wait())
}

// BenchmarkLoneUploader keeps one connection busy, and reports the processor time that the manager takes for each MB.
func BenchmarkLoneUploader(b *testing.B) {
	for _, way := range []struct {
		name     string
		protocol uploadProtocol
		secure   bool
	}{
		{"rest", restUpload, false}, {"stomp", stompUpload, false},
		{"frame", frameUpload, false}, {"frame-tls", frameUpload, true},
	} {
		for _, size := range []int{1000, 20_000, 200_000, 1_000_000} {
			b.Run(fmt.Sprint(way.name, "-", size), func(b *testing.B) {
				d := startProtocolManager(b, harness.PlainBin())
				conn := d.crowd(1, way.protocol, way.secure).conns[0]
				request := way.protocol.request(letters(size))
				b.SetBytes(int64(size))
				before := d.processorTime()
				for b.Loop() {
					_, err := conn.Write(request)
					require.NoError(b, errors.Join(err, way.protocol.stored(conn)))
				}
				b.ReportMetric(float64((d.processorTime()-before).Microseconds())*1e6/float64(b.N*size), "cpu-µs/MB")
			})
		}
	}
}

// processorTime sums that of all the manager's threads.
func (d protocolManager) processorTime() (total time.Duration) {
	for _, p := range d.Running() {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID))
		for _, thread := range threads {
			var ran time.Duration
			text, _ := os.ReadFile(thread) // a thread may have ended
			_, _ = fmt.Sscan(string(text), &ran)
			total += ran
		}
	}
	return total
}
