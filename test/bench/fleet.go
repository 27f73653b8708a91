package main

import (
	"context"
	"errors"
	"fmt"
)

// A server is a running broker.
type server struct {
	Driver
	site   *Site
	queues int // how many it has been given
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

// A fleet holds one server for each driver in use, idle between its turns.
type fleet map[string]*server

// start launches a driver's server, unless it has one. It waits for the server
// to be ready, so that no start-up competes with a measurement.
func (f fleet) start(ctx context.Context, driver string) error {
	if f[driver] != nil {
		return nil
	}
	site, err := newSite(*baseDir)
	if err != nil {
		return err
	}
	s := &server{Driver: drivers[driver](site), site: site}
	f[driver] = s
	if err := s.Start(); err != nil {
		return err
	}
	if err := until(ctx, func() error { return s.Declare("ready") }); err != nil {
		return fmt.Errorf("%w (-v shows the server's output)", err)
	}
	return nil
}

func (f fleet) stop() error {
	var errs []error
	for driver, s := range f {
		if err := s.site.Close(); err != nil {
			errs = append(errs, fmt.Errorf("stopping %s: %w", driver, err))
		}
	}
	return errors.Join(errs...)
}
