package kernel

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// A bridge is two managers: what is written to OUT at one comes out of Q at the other.
type bridge struct {
	a, b    harness.Manager
	link    *harness.Proxy
	out, in admin.KernelStatus
}

func startBridge(t testing.TB, viaProxy bool) (br bridge) {
	address := site.FreeAddress()
	br.b = harness.StartManager(t,
		strings.Replace(harness.Receiver(address, "127.0.0.1"), `name = "Q"`, `name = "Q"`+harness.KernelKeys(), 1))
	if viaProxy {
		br.link = harness.NewProxy(t, address)
		address = br.link.Address
	}
	br.a = harness.StartManager(t,
		harness.Sender(address)+"[[queue]]\nname = 'OUT'\nforward = 'Q@B'"+harness.KernelKeys())
	br.a.AwaitChannel("LINK", admin.Running, "")
	br.out, br.in = br.a.KernelStatus("OUT"), br.b.KernelStatus("Q")
	return br
}

// awkwardBody is the body of the message whose type is n.
func awkwardBody(n int64) []byte {
	switch n % 16 {
	case 0, 1, 9:
		return nil
	case 2:
		return bytes.Repeat([]byte{byte(n), byte(n >> 8), 0, 0xff}, 8192/4)
	case 3, 4:
		return make([]byte, n%100)
	case 5, 6:
		return fmt.Appendf(nil, "\xff\xfeh\x00\xe9\x00\r\x00\n\x00=\xd8\x00\xde%d", n) // UTF-16
	}
	return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, uint32(n)), int(n%61))
}

// oldPrograms is a sender and a receiver that know only msgsnd and msgrcv.
type oldPrograms struct {
	send, receive *exec.Cmd
	input         io.WriteCloser
	highest       atomic.Int64
	repeated      []int64
	finished      chan error
}

func startOldPrograms(
	t testing.TB, br bridge, total int64, send, receive []string, body func(int64) []byte,
) *oldPrograms {
	command := func(line ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), line[0], line[1:]...)
		cmd.Stderr = os.Stderr
		return cmd
	}
	p := &oldPrograms{
		send:    command(append(send, br.out.Key.String())...),
		receive: command(append(receive, br.in.Key.String(), fmt.Sprint(total))...), finished: make(chan error, 1),
	}
	var err error
	p.input, err = p.send.StdinPipe()
	output, outputErr := p.receive.StdoutPipe()
	require.NoError(t, errors.Join(err, outputErr, p.send.Start(), p.receive.Start()))
	go func() { p.finished <- p.check(bufio.NewReader(output), body) }()
	return p
}

// check wants every message whole and in order, and allows one to come again at once.
func (p *oldPrograms) check(records io.Reader, body func(int64) []byte) error {
	for header, data := make([]byte, 16), make([]byte, 8192); ; {
		_, err := io.ReadFull(records, header)
		if errors.Is(err, io.EOF) {
			return nil
		}
		n := int64(binary.NativeEndian.Uint64(header))
		got := data[:binary.NativeEndian.Uint64(header[8:])]
		_, err = io.ReadFull(records, got)
		if err != nil || !bytes.Equal(got, body(n)) {
			return errors.Join(fmt.Errorf("message %d is damaged", n), err)
		}
		previous := p.highest.Swap(n)
		if n == previous {
			p.repeated = append(p.repeated, n)
		} else if n != previous+1 {
			return fmt.Errorf("message %d came after %d", n, previous)
		}
	}
}

func (p *oldPrograms) write(from, to int64, body func(int64) []byte) error {
	records := bufio.NewWriter(p.input)
	for n := from + 1; n <= to; n++ {
		data := body(n)
		_, _ = records.Write(binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, uint64(n)),
			uint64(len(data))))
		_, _ = records.Write(data) // Flush reports a failure
	}
	return records.Flush()
}

func (p *oldPrograms) await(t testing.TB, n int64) {
	for deadline := time.Now().Add(site.Patience); p.highest.Load() < n; time.Sleep(100 * time.Microsecond) {
		if len(p.finished) > 0 && p.highest.Load() < n {
			require.Fail(t, "the receiver has stopped", "%v", <-p.finished)
		}
		require.True(t, time.Now().Before(deadline), "stuck after message %d", p.highest.Load())
	}
}

func (p *oldPrograms) finish(t testing.TB, total int64) {
	p.await(t, total)
	require.NoError(t, <-p.finished)
	require.NoError(t, errors.Join(p.input.Close(), p.send.Wait(), p.receive.Wait()))
}

func TestOldProgramsTalkThroughCutsAndKills(t *testing.T) {
	t.Run("C", func(t *testing.T) {
		talkThroughFaults(t, []string{harness.Compile(t, "send")}, []string{harness.Compile(t, "receive")})
	})
	t.Run("Perl", func(t *testing.T) {
		harness.NeedProgram(t, "perl")
		talkThroughFaults(t, []string{"perl", "testdata/sysv/send.pl"}, []string{"perl", "testdata/sysv/receive.pl"})
	})
}

func talkThroughFaults(t *testing.T, send, receive []string) {
	const total, rounds = 100_000, 4
	br := startBridge(t, true)
	feederDeaths := 0
	faults := []func(){func() { br.link.Cutting.Store(true) }, func() { br.link.Cutting.Store(true) }}
	for _, m := range []harness.Manager{br.a, br.b} {
		for _, p := range m.Running() {
			faults = append(faults, func() {
				m.KillRole(p.Role)
				if p.Role == admin.RoleSupervisor {
					m.MustStart()
				}
				if m == br.b && (p.Role == admin.RoleQmgr || p.Role == admin.RoleSupervisor) {
					feederDeaths++
				}
			})
		}
	}
	faults = slices.Repeat(faults, rounds)
	random := rand.New(rand.NewPCG(1, 1))
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })

	programs := startOldPrograms(t, br, total, send, receive, awkwardBody)
	for i, fault := range faults {
		from := int64(i * total / len(faults))
		to := int64((i + 1) * total / len(faults))
		br.a.Running()
		br.b.Running()
		written := make(chan error, 1)
		go func() { written <- programs.write(from, to, awkwardBody) }()
		programs.await(t, from+1+random.Int64N((to-from)/2))
		fault()
		require.NoError(t, <-written)
	}
	programs.finish(t, total)

	t.Logf("%d faults, %d of them deaths of the feeder; %d messages repeated", len(faults), feederDeaths,
		len(programs.repeated))
	require.LessOrEqual(t, len(programs.repeated), feederDeaths)
	for _, n := range programs.repeated {
		require.Regexp(t, fmt.Sprintf(`"type":%d,.*it may be repeated`, n), br.b.Log())
	}
	br.a.AwaitDepth("B", 0)
	br.b.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Kernel.Waiting+q.Kernel.Fed == 0 })
}

// BenchmarkKernelToKernel has the two C programs exchange 256-byte messages across two managers.
func BenchmarkKernelToKernel(b *testing.B) {
	body := func(int64) []byte { return make([]byte, 256) }
	programs := startOldPrograms(b, startBridge(b, false), int64(b.N), []string{harness.Compile(b, "send")},
		[]string{harness.Compile(b, "receive")}, body)
	b.ResetTimer()
	require.NoError(b, programs.write(0, int64(b.N), body))
	programs.finish(b, int64(b.N))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}

// BenchmarkKernelLoneMessage times from msgsnd at one site to msgrcv at the other,
// with one message under way at a time. A rest between them lets the processors
// and the disk go to sleep.
func BenchmarkKernelLoneMessage(b *testing.B) {
	for _, rest := range []time.Duration{0, 20 * time.Millisecond} {
		b.Run(fmt.Sprint("rest=", rest), func(b *testing.B) {
			br := startBridge(b, false)
			message := sysv.NewMessage(1, make([]byte, 256))
			var times []time.Duration
			for b.Loop() {
				time.Sleep(rest)
				start := time.Now()
				require.NoError(b, br.out.ID.TrySend(message))
				_, err := br.in.ID.Receive(b.Context(), message, sysv.Selector{})
				times = append(times, time.Since(start))
				require.NoError(b, err)
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1e3, "median-ms")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "p99-ms")
		})
	}
}

// BenchmarkIdle counts how often qmgr's threads wake with no kernel queue and with fifty.
func BenchmarkIdle(b *testing.B) {
	for _, count := range []int{0, 50} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			definitions := harness.OneQueue
			for n := range count {
				definitions += fmt.Sprintf("[[queue]]\nname = 'K%d'\nforward = 'Q'\nforward_types = [1, 2]%s", n,
					harness.KernelKeys())
			}
			threads := fmt.Sprintf("/proc/%d/task/*/status",
				harness.StartManager(b, definitions).Process(admin.RoleQmgr).PID)
			wakes := func() (total float64) {
				paths, _ := filepath.Glob(threads)
				for _, path := range paths {
					status, _ := os.ReadFile(path)
					_, rest, _ := strings.Cut(string(status), "\nvoluntary_ctxt_switches:")
					var n float64
					_, _ = fmt.Sscan(rest, &n)
					total += n
				}
				return total
			}
			time.Sleep(time.Second)
			before := wakes()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric((wakes()-before)/b.Elapsed().Seconds(), "wakes/s")
		})
	}
}
