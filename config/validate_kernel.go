package config

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/ipc/sysv"
)

// Each kernel queue, and each type that it forwards, holds one of qmgr's threads.
const (
	maxKernelQueues = 500
	maxForwardTypes = 16
)

func (v *validator) kernelQueue(q Queue) {
	v.refuse(q.Key != sysv.Private && q.FtokPath != "", "key", "and ftok_path both name the queue: keep one")
	v.refuse(q.ID != nil && (q.Key != sysv.Private || q.FtokPath != ""), "id",
		"is for a queue that has no key: keep one or the other")
	v.refuse(q.ID != nil && (*q.ID < 0 || *q.ID > math.MaxInt32), "id", "is not an id that ipcs could show")
	v.refuse(q.ID != nil && q.Create != nil && *q.Create, "create",
		"cannot be true for a queue that is named by its id")
	v.refuse(q.FtokPath != "" && !filepath.IsAbs(q.FtokPath), "ftok_path", "must be an absolute path")
	v.refuse(q.FtokPath != "" && q.FtokID == 0, "ftok_id",
		"is missing: give the number or letter that the program passes to ftok")
	v.refuse(q.FtokPath == "" && q.FtokID != 0, "ftok_path",
		"is missing: give the path that the program passes to ftok")
	v.refuse(q.Size > math.MaxInt32, "size", "must be under 2GiB")
	v.optional("ftok_path", q.FtokPath, names.CheckText)
	v.optional("owner", q.Owner, names.CheckText)
	v.optional("group", q.Group, names.CheckText)

	v.optional("forward", q.Forward, checkDestination)
	v.refuse(q.Forward == "" && (len(q.ForwardTypes) > 0 || q.ForwardExcept != 0), "forward",
		"is missing: give the address to forward those types to")
	v.refuse(len(q.ForwardTypes) > 0 && q.ForwardExcept != 0, "forward_except",
		"and forward_types both choose the types: keep one")
	v.refuse(len(q.ForwardTypes) > maxForwardTypes, "forward_types",
		fmt.Sprintf("may list at most %d types", maxForwardTypes))
	v.refuse(slices.ContainsFunc(q.ForwardTypes, func(mtype int64) bool { return mtype < 1 }), "forward_types",
		"must each be 1 or more")
	v.refuse(q.ForwardExcept < 0, "forward_except", "must be 1 or more")
}

func (v *validator) kernelReferences() {
	c := v.catalog
	located := map[Locator]string{}
	checkAll(v, queueKind, v.part.Queues, func(q Queue) {
		if q.Type != Kernel {
			return
		}
		if other, ok := located[q.Locator(c.Manager.Name)]; ok {
			v.check("key", fmt.Errorf("queue %s is the same System V queue: give each its own", other))
		}
		located[q.Locator(c.Manager.Name)] = q.Name
		v.refuse(len(located) > maxKernelQueues, "type",
			fmt.Sprintf("a manager may have at most %d kernel queues", maxKernelQueues))

		to, err := ParseAddress(q.Forward)
		to = c.unalias(to)
		if err != nil || !c.isHere(to) {
			return
		}
		target, defined := c.Queues[to.Queue]
		bothForward := func(mtype int64) bool { return q.Forwards(mtype) && target.Forwards(mtype) }
		switch {
		case !defined:
			v.check("forward", fmt.Errorf(
				"queue %s is not defined: define it, or name its manager as in %[1]s@HQ", to.Queue))
		case target.Name == q.Name:
			v.refuse(true, "forward", "names this queue itself: forward to another")
		case slices.ContainsFunc(slices.Concat([]int64{1, 2, 3}, q.ForwardTypes, target.ForwardTypes), bothForward):
			v.check("forward", fmt.Errorf(
				"queue %s would forward these messages again: forward straight to %s", target.Name, target.Forward))
		case target.Usage == Transmission:
			v.check("forward", fmt.Errorf("%s is a transmission queue: forward to QUEUE@%[1]s", to.Queue))
		}
	})
}
