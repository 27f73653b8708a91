package hostqueue

import (
	"fmt"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/ipc/sysv"
)

// A View says what Show prints, as the options of ipcs(1) do. At most one of its fields chooses.
type View struct {
	ID      int32 // of the one queue to describe, or negative
	Limits  bool
	Times   bool
	PIDs    bool
	Summary bool
}

// Show prints the host's queues, or the kernel's limits.
func Show(v View, asJSON bool) error {
	if v.Limits {
		return showLimits(asJSON)
	}
	queues, err := allQueues()
	switch {
	case err != nil:
		return err
	case v.Summary:
		return showTotals(queues, asJSON)
	case v.ID >= 0:
		return showOne(queues, sysv.Queue(v.ID), asJSON)
	case asJSON:
		all := make([]details, len(queues))
		for i, q := range queues {
			all[i] = q.details()
		}
		return display.JSON(all)
	case v.Times:
		return timesTable(queues).Print()
	case v.PIDs:
		return pidsTable(queues).Print()
	}
	return usageTable(queues).Print()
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
