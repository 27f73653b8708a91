package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// Each site has a channel to the next, so the one before it is two hops away.
var siteNames = []string{"A", "B", "C"}

// The System V queues of the old programs.
const (
	writerKey sysv.Key = 0x70000001
	readerKey sysv.Key = 0x70000002
)

const siteDefinitions = `name = %[1]q
default_transmission_queue = %[2]q

[[listener]]
name = "MAIN"
address = %[4]q
protocols = ["barge", "amqp"]
user = "caller"

[[channel]]
name = "%[1]s.%[2]s"
type = "sender"
partner = %[2]q
address = %[5]q
heartbeat = "1s"
max_retry_pause = "100ms"

[[channel]]
name = "%[3]s.%[1]s"
type = "receiver"
allow = ["127.0.0.1", "` + subnet + `"]
user = "caller"

[[grant]]
who = "caller"
queue = "*"
privileges = ["deliver", "fetch"]

[[grant]]
who = "caller"
queue = "*@*"
privileges = ["deliver"]
`

// A machine is a site, with the disk under it and the link that leads to it. A group's is not struck, since its
// partners learn the members' own addresses.
type machine struct {
	*site.Site
	name, address string
	channel       string // that it sends on
	disk          *disk
	syncs         syncTrap
	link          *link
	// These are nil unless it is a replica.
	group *group
	host  *host
	// What it keeps in memory.
	runtimeDir string
	keys       []sysv.Key

	processes []admin.Process // when last they were all running
	unkilled  []admin.Role    // what is left of this round of anyRole
}

// newRing makes the machines under out. Their disks are files in memory, and their logs are on none of them.
func newRing(o options, queues []check.Queue) (ring []*machine, err error) {
	bin, out := o.bin, o.out
	memory := filepath.Join(out, "machines")
	if err := errors.Join(os.Mkdir(memory, 0o755), unix.Mount("tmpfs", memory, "tmpfs", 0, "mode=755")); err != nil {
		return nil, err
	}
	for _, name := range siteNames {
		ring = append(ring, &machine{name: name, address: site.FreeAddress(), runtimeDir: filepath.Join(memory, name+".run")})
	}
	linkHost := "127.0.0.1"
	if o.Replicas {
		linkHost = bridgeHost
		if _, err := newGroup(ring[slices.Index(siteNames, replicatedSite)], bin, out, memory); err != nil {
			return nil, err
		}
	}
	for i, m := range ring {
		next, previous := ring[(i+1)%len(ring)], ring[(i+len(ring)-1)%len(ring)]
		m.channel = m.name + "." + next.name
		if next.link, err = newLink(linkHost, next.address); err != nil {
			return nil, err
		}
		if m.disk, err = newDisk(filepath.Join(memory, m.name)); err != nil {
			return nil, err
		}
		definitions := fmt.Sprintf(siteDefinitions, m.name, next.name, previous.name, m.address, next.link.address)
		definitions += topicDefinitions[m.name]
		for _, q := range queues {
			definitions += m.define(q)
		}
		if err := m.install(bin, definitions, filepath.Join(out, check.LogsDir, m.name)); err != nil {
			return nil, err
		}
	}
	return ring, nil
}

// define returns the machine's part of a queue.
func (m *machine) define(q check.Queue) string {
	switch text := fmt.Sprintf("\n[[queue]]\nname = %q\n", q.Name); {
	case strings.HasPrefix(q.Name, subscribed): // see topicDefinitions
	case q.Kernel && q.From == m.name:
		m.keys = append(m.keys, writerKey)
		return text + fmt.Sprintf("type = 'kernel'\nkey = %s\nforward = '%s@%s'\n", writerKey, q.Name, q.At)
	case q.Kernel && q.At == m.name: // so small that the feeder often waits
		m.keys = append(m.keys, readerKey)
		return text + fmt.Sprintf("type = 'kernel'\nkey = %s\nsize = 1024\n", readerKey)
	case q.Protocol == amqpProtocol && q.At == m.name: // or its consumer's new connection could overtake the old
		return text + "one_consumer = true\n"
	case q.At == m.name:
		return text
	}
	return ""
}

func (m *machine) install(bin, definitions, logs string) (err error) {
	if m.Site, err = site.New(bin, filepath.Join(m.disk.dir, "qm"), definitions); err != nil {
		return err
	}
	launch := site.OnSync(m.syncs.decide)
	m.Launch = func(cmd *exec.Cmd) error {
		cmd.Env = append(os.Environ(), claim.DirVariable+"="+m.runtimeDir)
		if m.host != nil {
			m.host.within(cmd)
		}
		return launch(cmd)
	}
	usual := filepath.Dir(m.Dir.Log())
	return errors.Join(os.MkdirAll(logs, 0o700), os.Remove(usual), os.Symlink(logs, usual), m.disk.sync())
}

// roll notes the processes once they are all running. Only the doomed may have been replaced.
func (m *machine) roll(ctx context.Context, doomed ...admin.Process) error {
	processes, err := m.AwaitRunning(ctx)
	if err != nil {
		return err
	}
	for _, p := range m.processes {
		if !slices.ContainsFunc(slices.Concat(processes, doomed), func(other admin.Process) bool { return other.PID == p.PID }) {
			return fmt.Errorf("%s %d at %s died of its own accord", p.Role, p.PID, m.name)
		}
	}
	m.processes = processes
	return nil
}

// awaitNoConsumer waits for qmgr to see the end of a queue's one consumer. Until then, another could overtake it.
func (m *machine) awaitNoConsumer(ctx context.Context, queue string) error {
	return site.Until(ctx, func() error {
		consumers, held, err := m.readers(ctx, queue)
		if err == nil && (consumers > 0 || held > 0) {
			err = fmt.Errorf("%s still has %d consumers, and %d messages held", queue, consumers, held)
		}
		return err
	})
}

func (m *machine) readers(ctx context.Context, queue string) (consumers int, held int64, err error) {
	if name, found := strings.CutPrefix(queue, subscribed); found {
		s, err := m.Subscription(ctx, name)
		return s.Consumers, s.Held, err
	}
	q, err := m.Queue(ctx, queue)
	return q.Consumers, q.Held, err
}

func qmgrOf(processes []admin.Process) admin.Process {
	return processes[slices.IndexFunc(processes, func(p admin.Process) bool { return p.Role == admin.RoleQmgr })]
}

// powerOff leaves only what a reboot would.
func (m *machine) powerOff(ctx context.Context) error {
	// In this order, because with no power nothing can act on the disk's errors. A death flushes nothing.
	if err := errors.Join(m.SignalAll(syscall.SIGKILL), m.disk.cutPower()); err != nil {
		return err
	}
	return m.reboot(ctx)
}

// reboot is for a machine that has lost its power.
func (m *machine) reboot(ctx context.Context) error {
	if _, err := m.Exit(); err != nil {
		return err
	}
	if err := errors.Join(site.AwaitGone(ctx, m.processes), m.disk.remount(ctx)); err != nil {
		return err
	}
	control, err := m.ControlQueue()
	if err != nil {
		return err
	}
	err = errors.Join(control.Remove(), os.RemoveAll(m.runtimeDir))
	for _, key := range m.keys {
		queue, openErr := sysv.Open(key)
		if err = errors.Join(err, openErr); openErr == nil {
			err = errors.Join(err, queue.Remove())
		}
	}
	return err
}
