package qmgr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/engine"
)

// An edit is made, completed and checked in the engine's Editor, without the lock. The lock is taken
// to commit it, and what it relied on is checked again then. If programs have overtaken it, it is made again.

// maxStale is how often an edit may be overtaken, before it keeps the lock throughout.
const maxStale = 4

var (
	errNeedsLock = errors.New("the edit must keep the lock throughout")
	errNotReady  = errors.New("the edit has slow work to do first")
)

// definer is the server's share in editing.
type definer struct {
	// editing is held, before altering, by whoever uses the engine's Editor.
	editing sync.Mutex
	digests *digests // under the server's lock; nil until needed
}

// An edit is one command's change to the definitions.
type edit struct {
	make func(*draft) error // which may be called more than once
	// by is the command, or nil if the manager acts by itself.
	by *call
	// trial, if set, takes the edit in place of the manager.
	trial  *engine.Editor
	dryRun bool

	terms      engine.Terms
	groundwork groundwork
}

// A draft is the catalog as one attempt at an edit would have it.
type draft struct {
	*engine.Editor
	*engine.Terms
	server *server
	lock   sync.Locker

	whole    bool
	checks   []func() error
	after    func() // under the lock, once it is committed
	warnings []string
	done     []string // what the edit has to report besides
}

// locked gives look the engine.
func (d *draft) locked(look func() error) error {
	d.lock.Lock()
	defer d.lock.Unlock()
	return look()
}

// require has check look at the engine now, and again at the commit.
func (d *draft) require(check func() error) error {
	err := d.locked(check)
	if err == nil {
		d.checks = append(d.checks, check)
	}
	return err
}

func (d *draft) keepsLock() bool { return d.lock == engine.Held{} }

// rewrite is for an edit that goes through the whole catalog. Password files are then read
// again, and kernel queues and failed processes tried again.
func (d *draft) rewrite(change func(*config.Catalog)) {
	next := d.Clone()
	change(next)
	d.Replace(next)
	d.whole = true
}

func (s *server) catalog() *config.Catalog { return s.engine.Catalog() }

// view calls look with the definitions, which stay as they are meanwhile. The caller does not hold the lock.
func (s *server) view(look func(*engine.Editor)) {
	s.editing.Lock()
	defer s.editing.Unlock()
	editor := s.engine.Editor()
	editor.CatchUp(s)
	look(editor)
}

func (c call) define(change func(*draft) error) (admin.Changed, error) {
	return c.server.define(&edit{make: change, by: &c})
}

// define changes the catalog, and asks the supervisor for the processes it then needs.
func (s *server) define(e *edit) (result admin.Changed, err error) {
	for stale := 0; ; {
		result, err = s.attempt(e, stale >= maxStale)
		switch {
		case errors.Is(err, engine.ErrStale):
			stale++
		case errors.Is(err, errNeedsLock):
			stale = maxStale
		case errors.Is(err, errNotReady):
			if err := e.groundwork.do(s.child.Dir); err != nil {
				return admin.Changed{}, err
			}
		default:
			s.Lock()
			defer s.Unlock()
			if !e.dryRun {
				result.Revision = s.revision
			}
			return result, err
		}
	}
}

func (s *server) attempt(e *edit, keepLock bool) (admin.Changed, error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	e.terms.Purge = nil
	d := &draft{Editor: cmp.Or(e.trial, s.engine.Editor()), Terms: &e.terms, server: s, lock: s}
	var p *plan
	var err error
	if keepLock {
		d.lock = engine.Held{}
		err = s.alter(func() (err error) {
			if p, err = d.plan(e); err != nil {
				return err
			}
			return p.commit()
		})
	} else if p, err = d.plan(e); err == nil {
		err = s.carryOut(p)
	}
	if p != nil && p.taken && (!e.dryRun || e.trial != nil) {
		d.Keep()
	} else {
		d.Undo()
	}
	if err != nil {
		return changed(), err
	}
	return p.result(), nil
}

// A plan is a draft that is ready to commit.
type plan struct {
	*engine.Plan
	draft   *draft
	edit    *edit
	digests *digests // nil if they stay as they are
	taken   bool
}

func (d *draft) plan(e *edit) (*plan, error) {
	d.CatchUp(d.lock)
	if d.Manager.Name == "" {
		d.Manager = config.NewManager(cmp.Or(d.server.child.Name, config.DefaultManagerName))
	}
	err := d.locked(func() error {
		d.Confined = e.by != nil && !e.by.session.Administers(config.Unlimited)
		return e.authorise()
	})
	if err == nil {
		err = e.make(d)
	}
	if err != nil {
		return nil, err
	}
	e.groundwork.setPasswords(d)
	p := &plan{draft: d, edit: e}
	if p.Plan, err = d.Prepare(d.lock, d.Terms); err != nil {
		return nil, err
	}
	if err := e.groundwork.check(d, p.Change); err != nil {
		return nil, err
	}
	if p.Processes && !e.dryRun {
		p.digests = digestsOf(d.Catalog, d.Rights())
	}
	return p, nil
}

// authorise is for under the lock.
func (e *edit) authorise() error {
	if e.by == nil {
		return nil
	}
	return e.by.authorised()
}

// commit is for under the lock.
func (p *plan) commit() error {
	d := p.draft
	if err := p.edit.authorise(); err != nil {
		return err
	}
	for _, check := range d.checks {
		if err := check(); err != nil {
			return err
		}
	}
	finish := p.Commit
	if p.edit.dryRun {
		finish = p.Check
	}
	if err := finish(); err != nil {
		return err
	}
	p.taken = true
	d.server.digests = cmp.Or(p.digests, d.server.digests)
	if d.after != nil {
		d.after()
	}
	return nil
}

// carryOut commits a plan, and disturbs the kernel queues and the processes only if it bears on them.
func (s *server) carryOut(p *plan) error {
	if p.edit.dryRun {
		return p.draft.locked(p.commit)
	}
	p.Prefabricate()
	if p.Rebinds {
		return s.alter(p.commit) // which binds them before anyone can use them
	}
	if p.draft.HasKernelQueues() && (p.Kernel != nil || p.Reroutes) {
		s.altering.Lock()
		defer s.altering.Unlock()
		s.kernel.Pause()
		defer func() {
			s.Lock()
			defer s.Unlock()
			s.kernel.Reconcile()
			s.kernel.Run()
		}()
	}
	s.Lock()
	refusal := p.commit()
	written := s.engine.Written()
	s.Unlock()
	if refusal != nil {
		return refusal
	}
	if err := s.log.Sync(written); err != nil {
		return err
	}
	if p.Processes {
		s.Lock()
		defer s.Unlock()
		s.publish()
	}
	return nil
}

// result tells a caller who is no administrator only of the queue in hand.
func (p *plan) result() admin.Changed {
	d := p.draft
	result := changed(slices.Concat(p.Change.Summary(), d.done)...)
	for _, name := range d.Purge {
		n := p.Purged[name]
		if n > 0 || d.Queues[name].Holds() {
			result.Changes = append(result.Changes, fmt.Sprintf("deleted %s from queue %s", admin.Messages(n), name))
		}
	}
	if d.Confined {
		result.Warnings = append(result.Warnings, d.warnings...)
	} else {
		result.Warnings = append(result.Warnings, slices.Concat(p.Kept, d.warnings, p.Warnings)...)
	}
	return result
}
