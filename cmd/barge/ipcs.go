package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
)

type hostQueueJSON struct {
	Key        sysv.Key   `json:"key"`
	ID         sysv.Queue `json:"id"`
	Owner      string     `json:"owner"`
	UID        uint32     `json:"uid"`
	GID        uint32     `json:"gid"`
	CreatorUID uint32     `json:"creator_uid"`
	CreatorGID uint32     `json:"creator_gid"`
	Mode       string     `json:"mode"`
	Bytes      int64      `json:"bytes"`
	Size       int64      `json:"size"`
	Messages   int64      `json:"messages"`
	SenderPID  int        `json:"last_sender_pid"`
	ReaderPID  int        `json:"last_receiver_pid"`
	Sent       time.Time  `json:"sent,omitzero"`
	Received   time.Time  `json:"received,omitzero"`
	Changed    time.Time  `json:"changed,omitzero"`
	Kind       standing   `json:"kind"`
	Manager    string     `json:"manager,omitempty"`
	Queue      string     `json:"queue,omitempty"`
	Dir        home.Dir   `json:"dir,omitempty"`
}

func kernelTime(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

func (q hostQueue) json() hostQueueJSON {
	return hostQueueJSON{
		q.Key, q.ID, sysv.UserName(q.Owner), q.Owner, q.Group, q.Creator, q.CreatorGroup, fmt.Sprintf("%04o", q.Mode),
		q.Bytes, q.Size, q.Messages, q.LastSender, q.LastReceiver, kernelTime(q.Sent), kernelTime(q.Received), kernelTime(q.Changed),
		q.standing, q.claim.Manager, q.claim.Queue, q.claim.Dir,
	}
}

type ipcs struct {
	*app
	id                           int32
	limits, times, pids, summary bool
}

func (a *app) ipcsCommand() *cobra.Command {
	i := &ipcs{app: a}
	var watch bool
	var command *cobra.Command
	command = a.command("ipcs", "List the host's System V queues, with Barge's names for them", func([]string) error {
		if i.id < 0 && command.Flags().Changed("id") {
			return usageErrorf("-i %d: an id is 0 or more", i.id)
		}
		if watch {
			return a.watch(i.show)
		}
		return i.show()
	})
	flags := command.Flags()
	flags.BoolP("queues", "q", false, "message queues, which is all that this shows")
	flags.Int32VarP(&i.id, "id", "i", -1, "everything about the queue with this `id`")
	flags.BoolVarP(&i.limits, "limits", "l", false, "the kernel's limits")
	flags.BoolVarP(&i.times, "time", "t", false, "when each was last sent to, received from and changed")
	flags.BoolVarP(&i.pids, "pid", "p", false, "the last process to send and to receive")
	flags.BoolVarP(&i.summary, "summary", "u", false, "totals")
	flags.BoolVar(&watch, "watch", false, "show it again every second")
	command.MarkFlagsMutuallyExclusive("id", "limits", "time", "pid", "summary")
	return command
}

func (i *ipcs) show() error {
	if i.limits {
		return i.showLimits()
	}
	queues, err := hostQueues()
	switch {
	case err != nil:
		return err
	case i.summary:
		return i.showSummary(queues)
	case i.id >= 0:
		at := slices.IndexFunc(queues, func(q hostQueue) bool { return q.ID == sysv.Queue(i.id) })
		if at < 0 {
			return fmt.Errorf("there is no System V queue with id %d: see `barge ipcs`", i.id)
		}
		return printObject(i.app, queues[at].json())
	case i.json:
		all := make([]hostQueueJSON, len(queues))
		for n, q := range queues {
			all[n] = q.json()
		}
		return printJSON(all)
	}
	t := i.table(queues)
	return t.print()
}

// table has ipcs's columns, and one more.
func (i *ipcs) table(queues []hostQueue) table {
	when := func(seconds int64) string {
		if seconds == 0 {
			return "Not set"
		}
		return kernelTime(seconds).Format(time.Stamp)
	}
	t := table{{"key", "msqid", "owner", "perms", "used-bytes", "messages", "barge"}}
	if i.times {
		t = table{{"msqid", "owner", "send", "recv", "change", "barge"}}
	} else if i.pids {
		t = table{{"msqid", "owner", "lspid", "lrpid", "barge"}}
	}
	for _, q := range queues {
		switch id, owner := number(int(q.ID)), sysv.UserName(q.Owner); {
		case i.times:
			t.add(id, owner, when(q.Sent), when(q.Received), when(q.Changed), q.name())
		case i.pids:
			t.add(id, owner, number(q.LastSender), number(q.LastReceiver), q.name())
		default:
			t.add(q.Key.String(), id, owner, fmt.Sprintf("%o", q.Mode), number(q.Bytes), number(q.Messages), q.name())
		}
	}
	return t
}

func (i *ipcs) showLimits() error {
	limits := sysv.ReadLimits()
	if i.json {
		return printJSON(limits)
	}
	_, err := fmt.Printf("max queues system wide = %d (kernel.msgmni)\nmax size of message (bytes) = %d (kernel.msgmax)\n"+
		"default max size of queue (bytes) = %d (kernel.msgmnb)\n", limits.Queues, limits.MessageBytes, limits.QueueBytes)
	return err
}

func (i *ipcs) showSummary(queues []hostQueue) error {
	var total struct {
		Queues   int   `json:"queues"`
		Messages int64 `json:"messages"`
		Bytes    int64 `json:"bytes"`
	}
	for _, q := range queues {
		total.Queues, total.Messages, total.Bytes = total.Queues+1, total.Messages+q.Messages, total.Bytes+q.Bytes
	}
	if i.json {
		return printJSON(total)
	}
	_, err := fmt.Printf("allocated queues = %d\nused headers = %d\nused space = %d bytes\n", total.Queues, total.Messages, total.Bytes)
	return err
}
