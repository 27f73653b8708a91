package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
)

// A server is a running broker.
type server struct {
	Driver
	product product
	site    *Site
	queues  int // how many it has been given
}

// freshLoad gives each run a queue that no earlier run has touched.
func (s *server) freshLoad(bodySize int) (*load, error) {
	s.queues++
	queue := fmt.Sprint("q", s.queues)
	if err := s.Declare(queue); err != nil {
		return nil, err
	}
	return newLoad(s.Driver, queue, bodySize), nil
}

// become changes how the server's site is used, and starts nothing.
func (s *server) become(p product) {
	s.Close()
	s.Driver, s.product = p.driver(s.site), p
}

// A fleet holds the servers of the trial in hand. No others run, since even an
// idle server takes processor time.
type fleet struct {
	ctx     context.Context // ends at a signal
	servers []*server
	kept    string // which server the next trial may use again, if any

	mu    sync.Mutex // a signal closes the sites while a workload runs
	sites []*Site
}

// reuse returns the last trial's server if that suits the driver, or else a new one.
func (f *fleet) reuse(driver string) (*server, error) {
	p := products[driver]
	name := cmp.Or(p.server, driver)
	if f.kept == name {
		s := f.servers[0]
		s.become(p)
		return s, flushDisk()
	}
	s, err := f.alone(p)
	if err == nil {
		f.kept = name
	}
	return s, err
}

// alone stops all servers, and starts a new one.
func (f *fleet) alone(p product) (*server, error) {
	servers, err := f.replace(p, asUsual)
	if err != nil {
		return nil, err
	}
	return servers[0], nil
}

// replace stops all servers, and adds new ones.
func (f *fleet) replace(p product, preparations ...func(*Site)) ([]*server, error) {
	for _, s := range f.servers {
		s.Close()
	}
	f.servers, f.kept = nil, ""
	if err := errors.Join(f.closeSites(), flushDisk()); err != nil {
		return nil, err
	}
	return f.add(p, preparations...)
}

// add starts a server for each function, which prepares its site. It waits until
// they are ready, so that no start-up competes with a measurement.
func (f *fleet) add(p product, preparations ...func(*Site)) (added []*server, err error) {
	for _, prepare := range preparations {
		s, err := f.start(p, prepare)
		if err != nil {
			return nil, err
		}
		added, f.servers = append(added, s), append(f.servers, s)
	}
	for _, s := range added {
		if err := until(f.ctx, func() error { return s.Declare("ready") }); err != nil {
			return nil, fmt.Errorf("starting the server: %w (-v shows its output)", err)
		}
	}
	return added, nil
}

func asUsual(*Site) {}

func (f *fleet) start(p product, prepare func(*Site)) (*server, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return nil, errStopped
	}
	site, err := newSite(*baseDir)
	if err != nil {
		return nil, err
	}
	f.sites = append(f.sites, site)
	prepare(site)
	s := &server{Driver: p.driver(site), product: p, site: site}
	return s, s.Start()
}

func (f *fleet) closeSites() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var errs []error
	for _, site := range f.sites {
		if err := site.Close(); err != nil {
			errs = append(errs, fmt.Errorf("stopping the server in %s: %w", site.Dir, err))
		}
	}
	f.sites = nil
	return errors.Join(errs...)
}
