// Package check judges what the clients of a fault campaign saw. It imports nothing
// of Barge, so that it shares none of its mistakes, and reads only saved files:
//
//	history.jsonl   an Event on each line
//	logs/SITE/      that manager's log
package check

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The names in a campaign's directory.
const (
	HistoryFile = "history.jsonl"
	LogsDir     = "logs"
)

// An Event is one of these.
type Event struct {
	Queue *Queue `json:"queue,omitempty"`
	Op    *Op    `json:"op,omitempty"`
	Fault *Fault `json:"fault,omitempty"`
	// Drained says that the faults were over, and no manager held a message.
	Drained bool `json:"drained,omitempty"`
}

// A Queue is where messages are put for and taken from. Unless it is shared it has
// one producer, which numbers its messages upwards, and one consumer.
type Queue struct {
	Name string `json:"name"`
	From string `json:"from"` // the producer's site
	At   string `json:"at"`
	// Kernel says that both are programs on System V queues, and a message's type is its number.
	Kernel bool `json:"kernel,omitempty"`
	Shared bool `json:"shared,omitempty"`
	// Keyed says that its producer may put a message any number of times, with the same key.
	Keyed bool `json:"keyed,omitempty"`
	// Delayed says that its messages have delays, so that some may pass others.
	Delayed bool `json:"delayed,omitempty"`
	// Protocol is that of both its programs, unless they use the Go client.
	Protocol string `json:"protocol,omitempty"`
}

// An Outcome is what a client was told.
type Outcome string

// An Op is written as Invoked, and again with one of the others.
const (
	Invoked   Outcome = "invoked"
	Confirmed Outcome = "confirmed"
	Failed    Outcome = "failed"
	Unknown   Outcome = "unknown"
)

// An Op is a put, a get or a transaction. Times count from the campaign's start.
type Op struct {
	ID      int64         `json:"id"`
	Outcome Outcome       `json:"outcome"`
	Start   time.Duration `json:"start"`
	End     time.Duration `json:"end,omitempty"`
	Puts    []Message     `json:"puts,omitempty"`
	Gets    []Message     `json:"gets,omitempty"`
	// Asked is the queue of a lone get, which may have found it empty.
	Asked string `json:"asked,omitempty"`
	Error string `json:"error,omitempty"`
}

// never is the end of an Op that has none.
const never = time.Duration(math.MaxInt64)

// A Key tells a message from every other.
type Key struct {
	Queue  string `json:"queue"`
	Number int64  `json:"n"`
}

func (k Key) String() string { return fmt.Sprintf("message %d of %s", k.Number, k.Queue) }

// A Message has the client's own digests of what it wrote or read.
type Message struct {
	Key
	Body        string   `json:"body"`
	Attachments []string `json:"attachments,omitempty"`
	// Duplicate says that a put was told that its key had been used.
	Duplicate bool `json:"duplicate,omitempty"`
	// Delay is what a put asked for.
	Delay time.Duration `json:"delay,omitempty"`
}

// A Fault is something that was done to a site.
type Fault struct {
	Kind    string        `json:"kind"`
	Site    string        `json:"site"`
	Process string        `json:"process,omitempty"`
	Start   time.Duration `json:"start"`
	End     time.Duration `json:"end"`
	// Crashes is how often it ended qmgr.
	Crashes int `json:"crashes,omitempty"`
	// Reboot says that the kernel's queues went before End, and were made again after.
	Reboot bool `json:"reboot,omitempty"`
}

// FailedSync is the one Kind that has a child end itself.
const FailedSync = "failed-syncs"

// A Death is that of a child which nobody killed.
type Death struct{ Site, Child, Cause string }

// A Notice is a manager's warning that it may repeat kernel messages.
type Notice struct {
	Site     string
	First    int64 // the first one's type
	Messages int   // the most that there can be
	Reboot   bool
}

// A History is all that is known of a campaign.
type History struct {
	Queues  []Queue
	Ops     []Op // in the order that they ended
	Faults  []Fault
	Drained bool
	Notices []Notice
	Panics  []string
	Deaths  []Death
}

// Load reads a campaign's directory. An Op that never ended is Unknown.
func Load(dir string) (h History, err error) {
	open := map[int64]Op{}
	err = eachLine(filepath.Join(dir, HistoryFile), func(line []byte) error {
		var e Event
		switch err := json.Unmarshal(line, &e); {
		case err != nil:
			return err
		case e.Queue != nil:
			h.Queues = append(h.Queues, *e.Queue)
		case e.Fault != nil:
			h.Faults = append(h.Faults, *e.Fault)
		case e.Op == nil:
			h.Drained = e.Drained
		case e.Op.Outcome == Invoked:
			open[e.Op.ID] = *e.Op
		default:
			delete(open, e.Op.ID)
			h.Ops = append(h.Ops, *e.Op)
		}
		return nil
	})
	for _, op := range open {
		op.Outcome, op.End = Unknown, never
		h.Ops = append(h.Ops, op)
	}
	slices.SortStableFunc(h.Ops, func(a, b Op) int { return cmp.Compare(a.End, b.End) })
	logs, _ := filepath.Glob(filepath.Join(dir, LogsDir, "*", "*"))
	for _, path := range logs {
		site := filepath.Base(filepath.Dir(path))
		err = cmp.Or(err, eachLine(path, func(line []byte) error { h.readLog(site, line); return nil }))
	}
	return h, err
}

func (h *History) readLog(site string, line []byte) {
	if bytes.Contains(line, []byte("panic: ")) || bytes.Contains(line, []byte("fatal error: ")) {
		h.Panics = append(h.Panics, fmt.Sprintf("at %s: %.300s", site, line))
	}
	var entry struct {
		Type     int64
		Messages int
		Message  string
		Child    string
		Error    string
	}
	if bytes.Contains(line, []byte("child is down")) && json.Unmarshal(line, &entry) == nil &&
		entry.Error != "signal: killed" && entry.Error != "it stopped sending heartbeats" {
		h.Deaths = append(h.Deaths, Death{site, entry.Child, entry.Error})
	}
	if bytes.Contains(line, []byte("may be repeated")) && json.Unmarshal(line, &entry) == nil && entry.Type != 0 {
		h.Notices = append(h.Notices, Notice{site, entry.Type, entry.Messages, strings.HasPrefix(entry.Message, "after a reboot")})
	}
}

func eachLine(path string, use func(line []byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 16<<20)
	for n := 1; lines.Scan(); n++ {
		if err := use(lines.Bytes()); err != nil {
			return fmt.Errorf("%s:%d: %w", path, n, err)
		}
	}
	return lines.Err()
}
