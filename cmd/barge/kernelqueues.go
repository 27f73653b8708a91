package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
)

// A standing is what a System V queue is to Barge.
type standing string

const (
	isQueue   standing = "queue"   // a manager's kernel queue
	isControl standing = "control" // a running manager's control queue
	isOrphan  standing = "orphan"  // Barge made it, and no manager will use it again
	isForeign standing = "foreign"
)

// A hostQueue is one of the host's System V queues.
type hostQueue struct {
	sysv.Info
	standing standing
	claim    claim.Claim // unless it is foreign
	running  bool        // its manager is
}

// hostQueues lists the host's queues, from the kernel and the claims alone.
func hostQueues() ([]hostQueue, error) {
	all, err := sysv.All()
	if err != nil {
		return nil, err
	}
	claims := map[sysv.Queue][]claim.Claim{}
	for _, c := range claim.All() {
		claims[c.ID] = append(claims[c.ID], c)
	}
	queues, running := make([]hostQueue, len(all)), map[home.Dir]bool{}
	for i, info := range all {
		q := hostQueue{Info: info, standing: isForeign}
		for _, c := range claims[info.ID] {
			if _, asked := running[c.Dir]; !asked {
				running[c.Dir] = c.Dir.Running()
			}
			// A manager that uses the queue outranks one that has given it up.
			if s := standingOf(c, info, running[c.Dir]); s != isForeign && (q.standing == isForeign || q.standing == isOrphan) {
				q.standing, q.claim, q.running = s, c, running[c.Dir] && s != isOrphan
			}
		}
		queues[i] = q
	}
	return queues, nil
}

func standingOf(c claim.Claim, info sysv.Info, running bool) standing {
	abandoned := c.Abandoned() || c.Queue == "" && !running
	switch {
	case !c.Covers(info):
		return isForeign
	case abandoned && c.Made && c.Author == info.Creator: // so nobody can pass off another's queue as rubbish
		return isOrphan
	case abandoned:
		return isForeign
	case c.Queue == "":
		return isControl
	}
	return isQueue
}

// name says what q is, in a word or two.
func (q hostQueue) name() string {
	switch {
	case q.standing == isQueue:
		return q.claim.Queue + "@" + q.claim.Manager
	case q.standing == isControl:
		return "(control of " + q.claim.Manager + ")"
	case q.standing == isOrphan && q.claim.Queue != "":
		return "(orphan, was " + q.claim.Queue + "@" + q.claim.Manager + ")"
	case q.standing == isOrphan:
		return "(orphan, was control of " + q.claim.Manager + ")"
	}
	return "(foreign)"
}

// user describes something that is using q, or returns "".
func (q hostQueue) user() string {
	if q.running {
		return "manager " + q.claim.Manager + " is using it"
	}
	for _, pid := range []int{q.LastSender, q.LastReceiver} {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Sprintf("process %d has used it, and is still running", pid)
		}
	}
	if pid := waiterOn(q.ID); pid != "" {
		return "process " + pid + " is waiting on it"
	}
	return ""
}

// waiterOn finds a process that is blocked on a queue, among those we may inspect.
// The kernel's own account of the queue does not show them.
func waiterOn(id sysv.Queue) (pid string) {
	ours, _ := os.Readlink("/proc/self/ns/ipc")
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/syscall")
	for _, path := range threads {
		text, _ := os.ReadFile(path)
		call := strings.Fields(string(text))
		if len(call) < 2 || call[0] != strconv.Itoa(unix.SYS_MSGRCV) && call[0] != strconv.Itoa(unix.SYS_MSGSND) || call[1] != fmt.Sprintf("%#x", id) {
			continue
		}
		if theirs, _ := os.Readlink(filepath.Join(filepath.Dir(path), "ns/ipc")); theirs == ours {
			return strings.Split(path, "/")[2]
		}
	}
	return ""
}
