package hostqueue

import (
	"fmt"
	"os/user"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/ipc/sysv"
)

// A View says what Show prints, as the options of ipcs(1) do. With no choice, that is the list of queues.
type View struct {
	ID       int32 // of the one queue to describe, or negative
	Limits   bool
	Times    bool
	PIDs     bool
	Creators bool
	Summary  bool
}

// Shapes returns how many JSON values it would take to show v.
func (v View) Shapes() (n int) {
	for _, chosen := range []bool{v.ID >= 0, v.Limits, v.Summary, v.hasTable()} {
		if chosen {
			n++
		}
	}
	return n
}

// hasTable is false with an ID, since that queue's details have every column.
func (v View) hasTable() bool { return v.ID < 0 && (v.Times || v.PIDs || v.Creators) }

// Show prints each part that v chooses, with a blank line between them.
func Show(v View, asJSON bool) error {
	if v.Limits && v.Shapes() == 1 {
		return showLimits(asJSON)
	}
	queues, err := allQueues()
	if err != nil {
		return err
	}
	tables := v.hasTable() && !asJSON
	parts := []struct {
		chosen bool
		show   func() error
	}{
		{asJSON && (v.Shapes() == 0 || v.hasTable()), func() error { return showAsJSON(queues) }},
		{!asJSON && v.Shapes() == 0, func() error { return usageTable(queues).Print() }},
		{v.ID >= 0, func() error { return showOne(queues, sysv.Queue(v.ID), asJSON) }},
		{tables && v.Creators, func() error { return creatorsTable(queues).Print() }},
		{tables && v.PIDs, func() error { return pidsTable(queues).Print() }},
		{tables && v.Times, func() error { return timesTable(queues).Print() }},
		{v.Limits, func() error { return showLimits(asJSON) }},
		{v.Summary, func() error { return showTotals(queues, asJSON) }},
	}
	gap := ""
	for _, part := range parts {
		if !part.chosen {
			continue
		}
		fmt.Print(gap)
		gap = "\n"
		if err := part.show(); err != nil {
			return err
		}
	}
	return nil
}

func showAsJSON(queues []queue) error {
	all := make([]details, len(queues))
	for i, q := range queues {
		all[i] = q.details()
	}
	return display.JSON(all)
}

func showOne(queues []queue, id sysv.Queue, asJSON bool) error {
	for _, q := range queues {
		if q.ID == id {
			return display.Object(q.details(), asJSON)
		}
	}
	return fmt.Errorf("there is no System V queue with id %d: see `barge ipcs`", id)
}

// Each table has the columns of ipcs(1), and one more for Barge's name.

func usageTable(queues []queue) display.Table {
	t := display.Table{{"key", "msqid", "owner", "perms", "used-bytes", "messages", "barge"}}
	for _, q := range queues {
		t.Add(q.Key.String(), display.Number(int(q.ID)), sysv.UserName(q.Owner),
			fmt.Sprintf("%o", q.Mode), display.Number(q.Bytes), display.Number(q.Messages), q.name())
	}
	return t
}

func timesTable(queues []queue) display.Table {
	when := func(seconds int64) string {
		if seconds == 0 {
			return "Not set"
		}
		return kernelTime(seconds).Format(time.Stamp)
	}
	t := display.Table{{"msqid", "owner", "send", "recv", "change", "barge"}}
	for _, q := range queues {
		t.Add(display.Number(int(q.ID)), sysv.UserName(q.Owner),
			when(q.Sent), when(q.Received), when(q.Changed), q.name())
	}
	return t
}

func pidsTable(queues []queue) display.Table {
	t := display.Table{{"msqid", "owner", "lspid", "lrpid", "barge"}}
	for _, q := range queues {
		t.Add(display.Number(int(q.ID)), sysv.UserName(q.Owner),
			display.Number(q.LastSender), display.Number(q.LastReceiver), q.name())
	}
	return t
}

func creatorsTable(queues []queue) display.Table {
	t := display.Table{{"msqid", "perms", "cuid", "cgid", "uid", "gid", "barge"}}
	for _, q := range queues {
		t.Add(display.Number(int(q.ID)), fmt.Sprintf("%o", q.Mode), sysv.UserName(q.Creator),
			groupName(q.CreatorGroup), sysv.UserName(q.Owner), groupName(q.Group), q.name())
	}
	return t
}

func groupName(gid uint32) string {
	number := display.Number(int64(gid))
	group, err := user.LookupGroupId(number)
	if err != nil {
		return number
	}
	return group.Name
}

func showLimits(asJSON bool) error {
	limits := sysv.ReadLimits()
	if asJSON {
		return display.JSON(limits)
	}
	_, err := fmt.Printf("max queues system wide = %d (kernel.msgmni)\n"+
		"max size of message (bytes) = %d (kernel.msgmax)\n"+
		"default max size of queue (bytes) = %d (kernel.msgmnb)\n",
		limits.Queues, limits.MessageBytes, limits.QueueBytes)
	return err
}

type totals struct {
	Queues   int   `json:"queues"`
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
}

func showTotals(queues []queue, asJSON bool) error {
	t := totals{Queues: len(queues)}
	for _, q := range queues {
		t.Messages += q.Messages
		t.Bytes += q.Bytes
	}
	if asJSON {
		return display.JSON(t)
	}
	_, err := fmt.Printf("allocated queues = %d\nused headers = %d\nused space = %d bytes\n",
		t.Queues, t.Messages, t.Bytes)
	return err
}
