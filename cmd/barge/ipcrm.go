package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/sysv"
)

type ipcrm struct {
	*app
	ids                    []int32
	keys                   []string
	orphans, force, dryRun bool
}

type removal struct {
	hostQueueJSON
	Removed bool   `json:"removed"`
	Refusal string `json:"refusal,omitempty"`
}

func (a *app) ipcrmCommand() *cobra.Command {
	r := &ipcrm{app: a}
	command := a.command("ipcrm [NAME]", "Remove System V queues, by Barge's name, id or key", func(names []string) error {
		if len(names)+len(r.ids)+len(r.keys) == 0 && !r.orphans {
			return usageErrorf("say which queues to remove: NAME, -q ID, -Q KEY or --orphans")
		}
		chosen, err := r.choose(names)
		if err != nil {
			return err
		}
		if r.orphans && !r.dryRun {
			sweepClaims()
		}
		return r.removeAll(chosen)
	})
	command.Long = `Remove System V queues. NAME is QUEUE or QUEUE@MANAGER, as barge ipcs shows it.
A queue that is in use or holds messages is refused unless forced. A manager makes its own queues again.`
	flags := command.Flags()
	flags.Int32SliceVarP(&r.ids, "queue-id", "q", nil, "the queue with this `id`")
	flags.StringSliceVarP(&r.keys, "queue-key", "Q", nil, "the queue with this `key`")
	flags.BoolVar(&r.orphans, "orphans", false, "the queues that Barge made and no manager will use again")
	flags.BoolVarP(&r.force, "force", "f", false, "even those that are in use or hold messages")
	flags.BoolVarP(&r.dryRun, "dry-run", "n", false, "say what would go, and remove nothing")
	return command
}

// choose finds every queue that was named, before any is removed.
func (r *ipcrm) choose(names []string) (chosen []hostQueue, err error) {
	all, err := hostQueues()
	if err != nil {
		return nil, err
	}
	add := func(matches func(hostQueue) bool) (count int) {
		for _, q := range all {
			if !matches(q) {
				continue
			}
			if count++; !slices.ContainsFunc(chosen, func(other hostQueue) bool { return other.ID == q.ID }) {
				chosen = append(chosen, q)
			}
		}
		return count
	}
	addOne := func(what string, matches func(hostQueue) bool) {
		if count := add(matches); count == 0 {
			err = errors.Join(err, fmt.Errorf("there is no System V queue %s: see `barge ipcs`", what))
		} else if count > 1 {
			err = errors.Join(err, usageErrorf("%d System V queues are %s: add @MANAGER or -d DIR, or use -q ID", count, what))
		}
	}
	inScope, scopeErr := r.scope()
	for _, name := range names {
		queue, manager, qualified := strings.Cut(name, "@")
		addOne("named "+name, func(q hostQueue) bool {
			return queue != "" && q.claim.Queue == queue && (!qualified || q.claim.Manager == manager) && inScope(q)
		})
	}
	for _, id := range r.ids {
		addOne(fmt.Sprint("with id ", id), func(q hostQueue) bool { return q.ID == sysv.Queue(id) })
	}
	for _, text := range r.keys {
		var key sysv.Key
		if key.UnmarshalText([]byte(text)) != nil || key == sysv.Private {
			return nil, usageErrorf("-Q %q: give a key as ipcs shows it, such as 0x54494c4c; for a queue with key 0, use -q ID", text)
		}
		addOne("with key "+key.String(), func(q hostQueue) bool { return q.Key == key })
	}
	if r.orphans {
		add(func(q hostQueue) bool { return q.standing == isOrphan && inScope(q) })
	}
	return chosen, errors.Join(scopeErr, err)
}

// scope limits names and orphans to one manager's, if the user has chosen one.
func (r *ipcrm) scope() (func(hostQueue) bool, error) {
	if r.dirFlag == "" && r.managerFlag == "" && os.Getenv("BARGE_DIR") == "" {
		return func(hostQueue) bool { return true }, nil
	}
	dir, err := r.dir()
	return func(q hostQueue) bool { return q.claim.Dir == dir }, err
}

func (r *ipcrm) removeAll(queues []hostQueue) error {
	report, refused := []removal{}, false
	for _, q := range queues {
		outcome := removal{hostQueueJSON: q.json()}
		label := fmt.Sprintf("queue %d, key %s, %s", q.ID, q.Key, q.name())
		switch err := r.remove(q); {
		case err != nil:
			outcome.Refusal, refused = err.Error(), true
			note("barge: kept %s: %v", label, err)
		case r.dryRun:
			note("would remove %s, with %s", label, admin.Messages(q.Messages))
		default:
			outcome.Removed = true
			note("removed %s, with %s", label, admin.Messages(q.Messages))
		}
		report = append(report, outcome)
	}
	if len(queues) == 0 {
		note("there are no orphans")
	}
	var err error
	if r.json {
		err = printJSON(report)
	}
	if err == nil && refused {
		return exitError{status: exitFailed}
	}
	return err
}

func (r *ipcrm) remove(q hostQueue) error {
	// What is left in a dead manager's control queue is of no use to anyone.
	deadControl := q.standing == isOrphan && q.claim.Queue == ""
	if !r.force && !deadControl {
		if user := q.user(); user != "" {
			return fmt.Errorf("%s: stop that first, or add --force", user)
		}
		if now, err := q.ID.Describe(); err == nil && now.Messages > 0 {
			return fmt.Errorf("it holds %s: empty it first, or add --force", admin.Messages(now.Messages))
		}
	}
	if !q.Mine() {
		return fmt.Errorf("only its owner %s, its creator or root may remove it", sysv.UserName(q.Owner))
	}
	if r.dryRun {
		return nil
	}
	err := q.ID.Remove()
	if err == nil && q.standing == isOrphan {
		q.claim.File.Remove()
	}
	return err
}

// sweepClaims removes the files of queues that have gone, and whose managers have too.
func sweepClaims() {
	for _, c := range claim.All() {
		if _, there := c.Subject(); !there && c.Abandoned() {
			c.File.Remove()
		}
	}
}
