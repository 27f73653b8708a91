package define

import (
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/process"
)

// A Draft is the catalog as one attempt at an edit would have it.
type Draft struct {
	*engine.Editor
	*engine.Terms

	// AfterCommit, if set, is called under the lock once the draft is committed.
	AfterCommit func()
	// Warnings and Done are what the edit has to report, besides its changes to the catalog.
	Warnings, Done []string

	definer *Definer
	lock    sync.Locker
	whole   bool // it has been rewritten
	checks  []func() error
}

// Locker returns the engine's lock, or a stand-in if this attempt keeps that throughout.
func (d *Draft) Locker() sync.Locker { return d.lock }

// KeepsLock reports whether this attempt keeps the engine's lock throughout. See ErrNeedsLock.
func (d *Draft) KeepsLock() bool { return d.lock == engine.Held{} }

// Locked calls look under the engine's lock.
func (d *Draft) Locked(look func() error) error {
	d.lock.Lock()
	defer d.lock.Unlock()
	return look()
}

// Require calls check under the engine's lock now, and again at the commit.
func (d *Draft) Require(check func() error) error {
	err := d.Locked(check)
	if err == nil {
		d.checks = append(d.checks, check)
	}
	return err
}

// Rewrite is for an edit that goes through the whole catalog. Password files are then read
// again, and kernel queues and failed processes tried again.
func (d *Draft) Rewrite(change func(*config.Catalog)) {
	next := d.Clone()
	change(next)
	d.Replace(next)
	d.whole = true
}

// A plan is a draft that is ready to commit.
type plan struct {
	*engine.Plan
	draft    *Draft
	job      *job
	digests  *process.Digests // nil if they stay as they are
	accepted bool             // by the commit, or by a dry run's check
}

// plan makes the edit in the draft, and checks it.
func (d *Draft) plan(j *job) (*plan, error) {
	d.CatchUp(d.lock)
	if d.Manager.Name == "" {
		d.Manager = config.NewManager(d.definer.defaultName)
	}
	err := d.Locked(func() error {
		d.Confined = j.By != nil && !j.By.Unlimited()
		return j.authorise()
	})
	if err != nil {
		return nil, err
	}
	if err := j.Make(d); err != nil {
		return nil, err
	}
	j.host.setPasswords(d)
	prepared, err := d.Prepare(d.lock, d.Terms)
	if err != nil {
		return nil, err
	}
	if err := j.host.check(d, prepared.Change); err != nil {
		return nil, err
	}
	p := &plan{Plan: prepared, draft: d, job: j}
	if p.Processes && !j.DryRun {
		p.digests = process.DigestsOf(d.Catalog, d.Rights())
	}
	return p, nil
}

// commit is for under the lock.
func (p *plan) commit() error {
	d := p.draft
	if err := p.job.authorise(); err != nil {
		return err
	}
	for _, check := range d.checks {
		if err := check(); err != nil {
			return err
		}
	}
	finish := p.Commit
	if p.job.DryRun {
		finish = p.Check
	}
	if err := finish(); err != nil {
		return err
	}
	p.accepted = true
	if p.digests != nil {
		d.definer.publisher.SetDigests(p.digests)
	}
	if d.AfterCommit != nil {
		d.AfterCommit()
	}
	return nil
}
