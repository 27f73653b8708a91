package qmgr

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/secure"
)

// A draft is the catalog as an edit would have it.
type draft struct {
	*config.Catalog
	purge    []string // queues that lose their messages in the same commit
	warnings []string
	done     []string // what the edit has to report besides
	dryRun   bool
}

func (s *server) catalog() *config.Catalog { return s.engine.Catalog() }

func (s *server) newDraft() *draft {
	d := &draft{Catalog: s.catalog().Clone()}
	if d.Manager.Name == "" {
		d.Manager = config.NewManager(cmp.Or(s.child.Name, config.DefaultManagerName))
	}
	return d
}

// define changes the catalog, and asks the supervisor for the processes it then needs.
func (s *server) define(edit func(*draft) error) (result admin.Changed, err error) {
	var dryRun bool
	err = s.alter(func() error {
		d, known := s.newDraft(), s.catalog().Warnings()
		if err := edit(d); err != nil {
			return err
		}
		if err := s.checkCertificates(d); err != nil {
			return err
		}
		for _, name := range d.purge {
			if q, _ := s.engine.QueueStatus(name); q.Holds() {
				d.done = append(d.done, fmt.Sprintf("deleted %s from queue %s", admin.Messages(q.Depth), name))
			}
		}
		change, err := s.engine.Redefine(d.Catalog, d.purge, d.dryRun)
		result, dryRun = changed(append(change.Summary(), d.done...)...), d.dryRun
		result.Warnings = append(append(s.engine.KeptObjects(), d.warnings...), slices.DeleteFunc(d.Warnings(), func(w string) bool { return slices.Contains(known, w) })...)
		return err
	})
	s.Lock()
	defer s.Unlock()
	if !dryRun {
		result.Revision = s.revision
	}
	return result, err
}

// defineCarefully is define for an edit that may add ports or password files. It
// tries the edit first, so that what is slow is done without the lock.
func (s *server) defineCarefully(edit func(*draft) error) (admin.Changed, error) {
	s.Lock()
	trial, listening := s.newDraft(), s.catalog().Listeners.Sorted()
	err := edit(trial)
	s.Unlock()
	if trial.Imply(); err == nil && s.serving.Load() && trial.Validate() == nil {
		err = tryNewPorts(listening, trial.Listeners.Sorted())
	}
	hashes := map[string]string{}
	for _, u := range trial.Users.Sorted() {
		if u.PasswordFile != "" && err == nil {
			hashes[u.Name], err = u.HashOfFile(s.child.Dir)
		}
	}
	if err != nil {
		return admin.Changed{}, err
	}
	return s.define(func(d *draft) error {
		err := edit(d)
		for name, hash := range hashes {
			if u := d.Users[name]; u.PasswordFile != "" {
				u.PasswordHash = hash
				d.Users[name] = u
			}
		}
		return err
	})
}

// checkCertificates refuses new settings whose files will not do, and makes the manager's own key if any needs it.
func (s *server) checkCertificates(d *draft) error {
	var problems config.Problems
	before, loaded := s.catalog().Secured(), map[config.Certificates]error{}
	usesOwn := func(c config.Certificates) bool { return c.Certificate == "" }
	hadOwn := slices.ContainsFunc(slices.Collect(maps.Values(before)), usesOwn) // and so one that is missing is lost, and partners have its pin
	for name, certificates := range d.Secured() {
		err, known := loaded[certificates]
		if !known && usesOwn(certificates) && !hadOwn {
			_, err = secure.MakeOwn(s.child.Dir.OwnKey())
		}
		if old, had := before[name]; had && old == certificates {
			continue // if they have gone bad, status says so
		}
		if !known && err == nil {
			_, err = certificates.Files(s.child.Dir).Load()
		}
		if loaded[certificates] = err; err != nil {
			problems = append(problems, config.Problem{Text: fmt.Sprintf("%s: %v", name, err)})
		}
	}
	if problems == nil {
		return nil
	}
	slices.SortFunc(problems, func(a, b config.Problem) int { return cmp.Compare(a.Text, b.Text) })
	return problems
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(config.WithPort(address))
	return port
}

// tryNewPorts refuses a change before it costs a listener that works.
func tryNewPorts(current, next []config.Listener) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, def := range next {
		address, port := config.WithPort(def.Address), portOf(def.Address)
		if slices.ContainsFunc(current, func(l config.Listener) bool { return l.Address == def.Address }) {
			continue
		}
		if slices.ContainsFunc(current, func(l config.Listener) bool { return portOf(l.Address) == port }) {
			address = strings.TrimSuffix(address, port) + "0" // we have the port, so try just the host
		}
		l, err := control.ListenTCP(ctx, control.Spec{Name: def.Name, Address: address})
		if err != nil {
			return err
		}
		_ = l.Close()
	}
	return nil
}
