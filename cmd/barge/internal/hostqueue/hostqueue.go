// Package hostqueue lists and removes the host's System V queues, and says which are Barge's, which it
// has left behind and which are in use. It needs no running manager. It is barge ipcs and ipcrm.
package hostqueue

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/internal/process"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
)

// A kind is what a System V queue is to Barge.
type kind string

const (
	kindQueue   kind = "queue"   // a manager's kernel queue
	kindControl kind = "control" // a running manager's control queue
	kindOrphan  kind = "orphan"  // Barge made it, and no manager will use it again
	kindForeign kind = "foreign"
)

// A queue is one of the host's System V queues.
type queue struct {
	sysv.Info
	kind    kind
	claim   claim.Claim // unless it is foreign
	running bool        // its manager is
}

// allQueues lists the host's queues, from the kernel and the claims alone.
func allQueues() ([]queue, error) {
	all, err := sysv.All()
	if err != nil {
		return nil, err
	}
	claims := map[sysv.Queue][]claim.Claim{}
	for _, c := range claim.All() {
		claims[c.ID] = append(claims[c.ID], c)
	}
	queues := make([]queue, len(all))
	running := map[home.Dir]bool{}
	for i, info := range all {
		q := queue{Info: info, kind: kindForeign}
		for _, c := range claims[info.ID] {
			if _, ok := running[c.Dir]; !ok {
				running[c.Dir] = c.Dir.Running()
			}
			k := kindOf(c, info, running[c.Dir])
			// A manager that uses the queue outranks one that has given it up.
			if k != kindForeign && (q.kind == kindForeign || q.kind == kindOrphan) {
				q = queue{Info: info, kind: k, claim: c, running: running[c.Dir] && k != kindOrphan}
			}
		}
		queues[i] = q
	}
	return queues, nil
}

func kindOf(c claim.Claim, info sysv.Info, running bool) kind {
	abandoned := c.Abandoned() || c.Queue == "" && !running
	switch {
	case !c.Covers(info):
		return kindForeign
	case abandoned && c.Made && c.Author == info.Creator: // so that nobody can pass off another's queue as an orphan
		return kindOrphan
	case abandoned:
		return kindForeign
	case c.Queue == "":
		return kindControl
	}
	return kindQueue
}

// name says what q is, in a word or two.
func (q queue) name() string {
	switch {
	case q.kind == kindQueue:
		return q.claim.Queue + "@" + q.claim.Manager
	case q.kind == kindControl:
		return "(control of " + q.claim.Manager + ")"
	case q.kind == kindOrphan && q.claim.Queue != "":
		return "(orphan, was " + q.claim.Queue + "@" + q.claim.Manager + ")"
	case q.kind == kindOrphan:
		return "(orphan, was control of " + q.claim.Manager + ")"
	}
	return "(foreign)"
}

// user describes something that is using q, or returns "".
func (q queue) user() string {
	if q.running {
		return "manager " + q.claim.Manager + " is using it"
	}
	for _, pid := range []int{q.LastSender, q.LastReceiver} {
		if process.Alive(pid) {
			return fmt.Sprintf("process %d has used it, and is still running", pid)
		}
	}
	if pid, ok := waiterOn(q.ID); ok {
		return "process " + pid + " is waiting on it"
	}
	return ""
}

// waiterOn finds a process that is blocked on a queue, among those that we may inspect.
// The kernel's own account of the queue does not show them.
func waiterOn(id sysv.Queue) (pid string, ok bool) {
	ours, _ := os.Readlink("/proc/self/ns/ipc")
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/syscall")
	for _, path := range threads {
		text, _ := os.ReadFile(path)
		if !isCallOn(id, strings.Fields(string(text))) {
			continue
		}
		theirs, _ := os.Readlink(filepath.Join(filepath.Dir(path), "ns/ipc"))
		if theirs == ours {
			return strings.Split(path, "/")[2], true
		}
	}
	return "", false
}

// isCallOn reports whether a system call, as its number and arguments, sends to a queue or receives from it.
func isCallOn(id sysv.Queue, call []string) bool {
	if len(call) < 2 || call[1] != fmt.Sprintf("%#x", id) {
		return false
	}
	return call[0] == strconv.Itoa(unix.SYS_MSGRCV) || call[0] == strconv.Itoa(unix.SYS_MSGSND)
}
