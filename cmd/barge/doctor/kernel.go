package doctor

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/sysv"
)

// controlMessage is the most that the manager's own processes say at once.
const controlMessage = 1024

func sysctl(name string, value int64) string {
	return fmt.Sprintf("run `sysctl -w kernel.%s=%d`, and keep that in /etc/sysctl.d", name, value)
}

func (e *exam) kernelQueues() []config.Queue {
	return slices.DeleteFunc(e.catalog.Queues.Sorted(), func(q config.Queue) bool { return q.Type != config.Kernel })
}

func (e *exam) kernel() {
	limits := sysv.ReadLimits()
	existing, err := sysv.All()
	if err != nil {
		e.report(Attention, fmt.Sprint("System V queues cannot be listed: ", err), "run Barge on a kernel that has them, outside any sandbox that forbids them")
		return
	}
	if limits.MessageBytes < controlMessage {
		e.report(Attention, fmt.Sprintf("kernel.msgmax is %d, too little for the manager's own control messages", limits.MessageBytes), sysctl("msgmax", 8192))
	}
	if longest := max(limits.MessageBytes, controlMessage); limits.QueueBytes < longest {
		e.report(Attention, fmt.Sprintf("kernel.msgmnb is %d, so a message of %d bytes would never fit a new queue", limits.QueueBytes, longest), sysctl("msgmnb", 2*longest))
	}
	for _, q := range e.kernelQueues() {
		if q.MaxLength != config.DefaultLength && int64(q.MaxLength) > limits.MessageBytes {
			e.report(Attention, fmt.Sprintf("queue %s has a max_length of %d, and kernel.msgmax is %d", q.Name, q.MaxLength, limits.MessageBytes), sysctl("msgmax", int64(q.MaxLength)))
		}
		if q.Creates() && int64(q.Size) > limits.QueueBytes && !e.capable(unix.CAP_SYS_RESOURCE) {
			e.report(Attention, fmt.Sprintf("queue %s has a size of %d, and kernel.msgmnb is %d", q.Name, q.Size, limits.QueueBytes), sysctl("msgmnb", int64(q.Size)))
		}
	}
	if needed := int64(len(existing) + e.queuesToMake()); needed > limits.Queues-limits.Queues/10 {
		e.report(Attention, fmt.Sprintf("%d System V queues are needed or in use, and kernel.msgmni is %d", needed, limits.Queues),
			"remove those that `barge ipcs` shows to be left over, or "+sysctl("msgmni", 2*needed))
	}
	e.otherwiseOK("msgmax %d, msgmnb %d and msgmni %d are enough; queues in use: %d", limits.MessageBytes, limits.QueueBytes, limits.Queues, len(existing))
	e.removeIPC()
}

// queuesToMake counts those that the manager needs and the kernel lacks.
func (e *exam) queuesToMake() (n int) {
	if e.Running != nil {
		for _, q := range e.Running.Queues {
			if q.Kernel != nil && !q.Kernel.Present {
				n++
			}
		}
		return n
	}
	for _, q := range e.kernelQueues() {
		at := q.Locator(e.catalog.Manager.Name)
		if at.FtokPath != "" {
			at.Key, _ = sysv.Ftok(at.FtokPath, byte(at.FtokID))
		}
		if q.Creates() && !exists(at.Key) {
			n++
		}
	}
	return n + 1 // for control
}

func exists(key sysv.Key) bool {
	if key == sysv.Private { // which to open is to make
		return false
	}
	_, err := sysv.Open(key)
	return err == nil
}

// lastSystemUID is the last of the users whom logind leaves alone.
const lastSystemUID = 999

func (e *exam) removeIPC() {
	atRisk := map[string]bool{}
	for _, q := range e.kernelQueues() {
		uid := uint64(e.uid)
		if owner, err := user.Lookup(q.Owner); err == nil {
			q.Owner = owner.Uid
		}
		if stated, err := strconv.ParseUint(q.Owner, 10, 32); err == nil {
			uid = stated
		}
		name := sysv.UserName(uint32(uid))
		if _, lingers := fs.Stat(e.Host, "var/lib/systemd/linger/"+name); uid > lastSystemUID && lingers != nil {
			atRisk[name] = true
		}
	}
	if len(atRisk) == 0 || !e.logindRemovesIPC() {
		e.ok("no kernel queue will be removed at a logout")
		return
	}
	for _, name := range slices.Sorted(maps.Keys(atRisk)) {
		e.report(Attention, fmt.Sprintf("systemd will remove the kernel queues of %s, with their messages, when that user logs out (RemoveIPC)", name),
			fmt.Sprintf("run `loginctl enable-linger %s`, or set RemoveIPC=no in /etc/systemd/logind.conf, or use a system user", name))
	}
}

// logindRemovesIPC reads the settings in systemd's order.
func (e *exam) logindRemovesIPC() bool {
	if _, err := fs.Stat(e.Host, "run/systemd/seats"); err != nil {
		return false // it is not running
	}
	files := map[string]string{} // the main one has no name, and so comes first
	for _, dir := range []string{"usr/lib", "usr/local/lib", "run", "etc"} {
		if main := dir + "/systemd/logind.conf"; e.read(main) != "" {
			files[""] = main
		}
		dropIns, _ := fs.Glob(e.Host, dir+"/systemd/logind.conf.d/*.conf")
		for _, file := range dropIns {
			files[path.Base(file)] = file
		}
	}
	value := "yes"
	for _, name := range slices.Sorted(maps.Keys(files)) {
		value = cmp.Or(e.setting(files[name], "RemoveIPC"), value)
	}
	return !slices.Contains([]string{"no", "n", "false", "f", "off", "0"}, strings.ToLower(value))
}
