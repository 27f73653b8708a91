package config

import (
	"fmt"
	"hash/fnv"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/ipc/sysv"
)

// Each kernel queue, and each type that it forwards, holds one of qmgr's threads.
const (
	maxKernelQueues = 500
	maxForwardTypes = 16
)

// A Mode is a queue's permissions in octal, such as 0660. Empty means unstated.
type Mode string

func parseMode(text string) (Mode, error) {
	bits, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
	if text == "" {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("%.64q is not a mode in octal, such as \"0660\"", text)
	}
	return Mode(fmt.Sprintf("%04o", bits)), nil
}

// Bits returns the mode as a number, if it is stated.
func (m Mode) Bits() (bits uint32, stated bool) {
	n, err := strconv.ParseUint(string(m), 8, 9)
	return uint32(n), err == nil
}

// An FtokID is ftok's second argument. Users write a number or a letter.
type FtokID uint8

func parseFtokID(text string) (FtokID, error) {
	if n, err := strconv.ParseUint(text, 0, 8); err == nil {
		return FtokID(n), nil
	}
	if letter := strings.Trim(text, "'"); len(letter) == 1 {
		return FtokID(letter[0]), nil
	}
	return 0, fmt.Errorf("%.64q is not a number from 1 to 255, or one letter", text)
}

// A Locator says which System V queue a definition means: the one with ID if
// that is not negative, else by ftok if there is a path, else by Key.
type Locator struct {
	Key      sysv.Key
	FtokPath string
	FtokID   FtokID
	ID       int64
}

// Locator returns where a kernel queue is, for a manager of that name.
func (q Queue) Locator(manager string) Locator {
	switch {
	case q.ID != nil:
		return Locator{ID: *q.ID}
	case q.FtokPath != "":
		return Locator{FtokPath: q.FtokPath, FtokID: q.FtokID, ID: -1}
	case q.Key != sysv.Private:
		return Locator{Key: q.Key, ID: -1}
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(q.Name + "@" + manager))
	return Locator{Key: max(sysv.Key(hash.Sum32()&math.MaxInt32), 1), ID: -1}
}

// Creates reports whether Barge makes the System V queue if it is absent.
func (q Queue) Creates() bool { return q.ID == nil && (q.Create == nil || *q.Create) }

// Forwarded returns selectors that together take just the messages that q forwards.
func (q Queue) Forwarded() []sysv.Selector {
	switch {
	case q.Forward == "":
		return nil
	case q.ForwardExcept != 0:
		return []sysv.Selector{{Type: q.ForwardExcept, Except: true}}
	case len(q.ForwardTypes) == 0:
		return []sysv.Selector{{}}
	}
	var selectors []sysv.Selector
	for _, mtype := range slices.Compact(slices.Sorted(slices.Values(q.ForwardTypes))) {
		selectors = append(selectors, sysv.Selector{Type: mtype})
	}
	return selectors
}

// Forwards reports whether q forwards messages of that type.
func (q Queue) Forwards(mtype int64) bool {
	return q.Forward != "" && mtype != q.ForwardExcept && (len(q.ForwardTypes) == 0 || slices.Contains(q.ForwardTypes, mtype))
}

// ForwardsAnyOf reports whether a get with that type, as msgrcv reads it, could
// take a message that q forwards.
func (q Queue) ForwardsAnyOf(selection int64) bool {
	if selection > 0 {
		return q.Forwards(selection)
	}
	// If it selects a forwarded type at all, it selects one of these.
	return slices.ContainsFunc(append([]int64{1, 2}, q.ForwardTypes...), func(mtype int64) bool {
		return q.Forwards(mtype) && sysv.Selector{Type: selection}.Matches(mtype)
	})
}

func (v *validator) kernelQueue(q Queue) {
	v.refuse(q.Key != sysv.Private && q.FtokPath != "", "key", "and ftok_path both name the queue: keep one")
	v.refuse(q.ID != nil && (q.Key != sysv.Private || q.FtokPath != ""), "id", "is for a queue that has no key: keep one or the other")
	v.refuse(q.ID != nil && (*q.ID < 0 || *q.ID > math.MaxInt32), "id", "is not an id that ipcs could show")
	v.refuse(q.ID != nil && q.Create != nil && *q.Create, "create", "cannot be true for a queue that is named by its id")
	v.refuse(q.FtokPath != "" && !filepath.IsAbs(q.FtokPath), "ftok_path", "must be an absolute path")
	v.refuse(q.FtokPath != "" && q.FtokID == 0, "ftok_id", "is missing: give the number or letter that the program passes to ftok")
	v.refuse(q.FtokPath == "" && q.FtokID != 0, "ftok_path", "is missing: give the path that the program passes to ftok")
	v.refuse(q.Size > math.MaxInt32, "size", "must be under 2GiB")
	v.optional("ftok_path", q.FtokPath, names.CheckText)
	v.optional("owner", q.Owner, names.CheckText)
	v.optional("group", q.Group, names.CheckText)

	v.optional("forward", q.Forward, func(text string) error { _, err := ParseAddress(text); return err })
	v.refuse(q.Forward == "" && (len(q.ForwardTypes) > 0 || q.ForwardExcept != 0), "forward", "is missing: give the address to forward those types to")
	v.refuse(len(q.ForwardTypes) > 0 && q.ForwardExcept != 0, "forward_except", "and forward_types both choose the types: keep one")
	v.refuse(len(q.ForwardTypes) > maxForwardTypes, "forward_types", fmt.Sprintf("may list at most %d types", maxForwardTypes))
	v.refuse(slices.ContainsFunc(q.ForwardTypes, func(mtype int64) bool { return mtype < 1 }), "forward_types", "must each be 1 or more")
	v.refuse(q.ForwardExcept < 0, "forward_except", "must be 1 or more")
}

func (v *validator) kernelReferences() {
	c := v.catalog
	located := map[Locator]string{}
	checkAll(v, queueKind, v.part.Queues, func(q Queue) {
		if q.Type != Kernel {
			return
		}
		if other, taken := located[q.Locator(c.Manager.Name)]; taken {
			v.check("key", fmt.Errorf("queue %s is the same System V queue: give each its own", other))
		}
		located[q.Locator(c.Manager.Name)] = q.Name
		v.refuse(len(located) > maxKernelQueues, "type", fmt.Sprintf("a manager may have at most %d kernel queues", maxKernelQueues))

		to, err := ParseAddress(q.Forward)
		if to = c.unalias(to); err != nil || !c.isHere(to) {
			return
		}
		switch target, defined := c.Queues[to.Queue]; {
		case !defined:
			v.check("forward", fmt.Errorf("queue %s is not defined: define it, or name its manager as in %[1]s@HQ", to.Queue))
		case target.Name == q.Name:
			v.refuse(true, "forward", "names this queue itself: forward to another")
		case slices.ContainsFunc(slices.Concat([]int64{1, 2, 3}, q.ForwardTypes, target.ForwardTypes), func(t int64) bool { return q.Forwards(t) && target.Forwards(t) }):
			v.check("forward", fmt.Errorf("queue %s would forward these messages again: forward straight to %s", target.Name, target.Forward))
		case target.Usage == Transmission:
			v.check("forward", fmt.Errorf("%s is a transmission queue: forward to QUEUE@%[1]s", to.Queue))
		}
	})
}
