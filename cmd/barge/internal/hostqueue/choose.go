package hostqueue

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/sysv"
)

// choose finds the queues that the options name, each once.
func choose(mgr *manager.Handle, o RemoveOptions) ([]queue, error) {
	all, err := allQueues()
	if err != nil {
		return nil, err
	}
	c := chooser{all: all}
	inScope, scopeErr := scope(mgr)
	for _, name := range o.Names {
		c.addOne("named "+name, func(q queue) bool { return q.isNamed(name) && inScope(q) })
	}
	for _, id := range o.IDs {
		c.addOne(fmt.Sprint("with id ", id), func(q queue) bool { return q.ID == sysv.Queue(id) })
	}
	for _, text := range o.Keys {
		var key sysv.Key
		if key.UnmarshalText([]byte(text)) != nil || key == sysv.Private {
			return nil, exit.Usagef(
				"-Q %q: give a key as ipcs shows it, such as 0x54494c4c; for a queue with key 0, use -q ID", text)
		}
		c.addOne("with key "+key.String(), func(q queue) bool { return q.Key == key })
	}
	if o.Orphans {
		c.add(func(q queue) bool { return q.kind == kindOrphan && inScope(q) })
	}
	return c.chosen, errors.Join(scopeErr, c.err)
}

// scope accepts the queues of the manager that the user has chosen, or else all.
func scope(mgr *manager.Handle) (func(queue) bool, error) {
	if !mgr.DirChosen() {
		return func(queue) bool { return true }, nil
	}
	dir, err := mgr.Dir()
	return func(q queue) bool { return q.claim.Dir == dir }, err
}

// isNamed reports whether q is QUEUE or QUEUE@MANAGER.
func (q queue) isNamed(name string) bool {
	queueName, managerName, qualified := strings.Cut(name, "@")
	return queueName != "" && q.claim.Queue == queueName && (!qualified || q.claim.Manager == managerName)
}

type chooser struct {
	all    []queue
	chosen []queue
	err    error // of every name that did not match exactly one
}

// add chooses the queues that match, and returns how many do.
func (c *chooser) add(matches func(queue) bool) (count int) {
	for _, q := range c.all {
		if !matches(q) {
			continue
		}
		count++
		if !slices.ContainsFunc(c.chosen, func(other queue) bool { return other.ID == q.ID }) {
			c.chosen = append(c.chosen, q)
		}
	}
	return count
}

func (c *chooser) addOne(what string, matches func(queue) bool) {
	count := c.add(matches)
	if count == 0 {
		c.err = errors.Join(c.err, fmt.Errorf("there is no System V queue %s: see `barge ipcs`", what))
	} else if count > 1 {
		c.err = errors.Join(c.err,
			exit.Usagef("%d System V queues are %s: add @MANAGER or -d DIR, or use -q ID", count, what))
	}
}
