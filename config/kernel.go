package config

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/ipc/sysv"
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
