// Package health asks a manager how it is, and prints the answer. It is barge status, and the part of
// barge doctor that gathers the facts for package doctor to judge.
package health

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/listing"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/terminal"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// qmgrTimeout is short, since status is what people run when qmgr is stuck.
	qmgrTimeout = 5 * time.Second
	// replicaTimeout lets a replica that has lost its leader wait out an election, and say that it has none.
	replicaTimeout = 8 * time.Second
)

// ShowStatus prints the manager's processes and whatever needs attention, and reports whether anything does.
func ShowStatus(mgr *manager.Handle, asJSON bool) (needsAttention bool, err error) {
	s, err := askStatus(mgr)
	if err != nil {
		return false, err
	}
	if asJSON {
		err = display.JSON(s)
	} else {
		_, err = os.Stdout.WriteString(describe(s, cmp.Or(string(s.Dir), siteOf(mgr), mgr.Server())))
	}
	return len(s.Attention) > 0, err
}

func siteOf(mgr *manager.Handle) string {
	if mgr.On == "" {
		return ""
	}
	return "the estate"
}

func askStatus(mgr *manager.Handle) (admin.Status, error) {
	var s admin.Status
	supervision, err := manager.AskSupervisor[admin.Supervision](mgr, admin.Request{Verb: admin.Processes})
	if err != nil {
		return s, err
	}
	s.Processes = supervision.Processes
	s.Dir, _ = mgr.Dir() // a manager across the network has none that is of use here
	quick := mgr.WithTimeout(min(mgr.Timeout, qmgrTimeout))
	if mgr.IsReplica() {
		quick.Timeout = min(mgr.Timeout, replicaTimeout)
	}
	if mgr.On != "" { // whose link may be slow
		quick.Timeout = mgr.Timeout
	}
	request := admin.Request{Verb: admin.Health}
	s.ManagerHealth, err = manager.AskOne[admin.ManagerHealth](quick, request)
	if wire.ReasonOf(err) == wire.OutcomeUnknown && mgr.IsReplica() { // the lead has moved meanwhile
		s.ManagerHealth, err = manager.AskOne[admin.ManagerHealth](quick, request)
	}
	if err != nil && mgr.On != "" || len(s.Processes) == 0 {
		return s, err
	}
	if err != nil {
		// The supervisor knows the part that qmgr would have passed on.
		s.ManagerHealth, _ = manager.AskSupervisor[admin.ManagerHealth](quick, request)
		s.Name = s.Processes[0].Name
		trouble := "qmgr is not answering: see `barge logs --process qmgr`"
		if mgr.IsReplica() && wire.ReasonOf(err) == wire.Unavailable {
			trouble = err.Error()
		}
		now := time.Now().Truncate(time.Second)
		attention.Add(&s.ManagerHealth, attention.ProcessDown.Of("qmgr", now, "%s", trouble))
	}
	return s, nil
}

// These keep status to one screen.
const (
	maxProcesses   = 12
	maxItems       = 12
	maxItemsOfKind = 3
)

func describe(s admin.Status, where string) string {
	heading := terminal.Line(fmt.Sprintf("manager %s in %s: %s", s.Name, where, describeStore(s))) + "\n"
	if s.Version != "" {
		heading += terminal.Line("version "+s.Version) + "\n"
	}
	heading += "\n"
	tables := describeProcesses(s.Processes)
	if len(s.Replicas) > 0 {
		tables += "\n" + listing.Replicas(s.Replicas).String()
	}
	if sites := s.Sites; sites.All > 0 {
		tables += fmt.Sprintf("\n%s: %d connected, %d in trouble\n",
			english.Plural(sites.All, "site", ""), sites.Connected, sites.InTrouble)
	}
	return heading + tables + describeTopics(s.Topics) +
		section("Open, as IBM MQ's defaults have it", s.Openings) +
		section("Needs attention", describeAttention(s.ManagerHealth))
}

func describeTopics(t admin.TopicHealth) string {
	if t.Subscriptions == 0 && t.Retained == 0 && t.Published == 0 {
		return ""
	}
	text := fmt.Sprintf("%s, %d retained: %d published, %d with no subscriber, %d dropped",
		english.Plural(t.Subscriptions, "subscription", ""), t.Retained, t.Published, t.Unheard, t.Dropped)
	if t.UnreadCount > 0 {
		text += "; nobody is reading " + strings.Join(t.Unread, ", ")
	}
	if more := t.UnreadCount - len(t.Unread); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return "\n" + terminal.Line(text) + "\n"
}

// describeProcesses sums up the channels' that are running, if there are many.
func describeProcesses(all []admin.Process) string {
	table := display.Table{{"ROLE", "NAME", "PID", "STATE", "RESTARTS", "MEMORY"}}
	add := func(p admin.Process) {
		table.Add(string(p.Role), p.Name, display.OrDash(p.PID), string(p.State),
			display.Number(p.Restarts), humanize.IBytes(uint64(p.MemoryBytes)))
	}
	sum := admin.Process{Role: admin.RoleChanmgr, State: admin.ProcessRunning}
	count := 0
	for _, p := range all {
		if len(all) <= maxProcesses || p.Role != sum.Role || p.State != sum.State {
			add(p)
			continue
		}
		count++
		sum.Restarts += p.Restarts
		sum.MemoryBytes += p.MemoryBytes
	}
	if count > 0 {
		sum.Name = fmt.Sprintf("(%d channels)", count)
		add(sum)
	}
	return table.String()
}

func describeAttention(health admin.ManagerHealth) []string {
	if len(health.AttentionItems) <= maxItems {
		return health.Attention
	}
	shown := attention.Worst(health.AttentionItems, maxItemsOfKind)
	shown = shown[:min(len(shown), maxItems)]
	more := len(health.AttentionItems) + health.AttentionOmitted - len(shown)
	return append(attention.Texts(shown),
		fmt.Sprintf("and %d more: see `barge status --json`, `barge channel list` or `barge site list`", more))
}

func describeStore(s admin.Status) string {
	text := fmt.Sprintf("%s, %s on disk", admin.Messages(s.Messages), humanize.IBytes(uint64(s.DiskBytes)))
	if s.DiskBytes == 0 {
		text = "its messages cannot be counted just now"
	} else if s.Waiting > 0 {
		text += fmt.Sprintf("; %d waiting to be fed to kernel queues", s.Waiting)
	}
	if s.HalfReceived > 0 {
		text += fmt.Sprintf("; %d half received, in %s", s.HalfReceived, humanize.IBytes(uint64(s.HalfReceivedBytes)))
	}
	if s.Delayed > 0 {
		text += fmt.Sprintf("; %d delayed", s.Delayed)
	}
	if s.KeptSent > 0 {
		text += fmt.Sprintf("; %d sent and kept", s.KeptSent)
	}
	if s.Keys > 0 {
		text += "; " + english.Plural(int(s.Keys), "key", "") + " remembered"
	}
	if s.Superseded > 0 {
		text += fmt.Sprintf("; %d superseded", s.Superseded)
	}
	if s.ReportsDropped > 0 {
		text += "; " + english.Plural(int(s.ReportsDropped), "report", "") + " dropped"
	}
	return text
}

// section lists items under a title, or is empty.
func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s:\n", title)
	for _, item := range items {
		fmt.Fprintf(&out, "  %s\n", terminal.Line(item))
	}
	return out.String()
}
