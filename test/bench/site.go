package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	testsite "github.com/bargemq/barge/test/site"
)

const (
	loopback     = "127.0.0.1"
	stopDeadline = 15 * time.Second
)

var errStopped = errors.New("the benchmark is stopping")

// A Site is one server's directory, ports and processes.
type Site struct {
	Dir    string
	Port   int                   // for clients
	Spare  [2]int                // further free ports
	Launch func(*exec.Cmd) error // starts each process

	Forwards bool  // it is the near end of a link
	Upstream *Site // set at the far end

	StopsCleanly bool   // Close asks the server to stop, and fails unless it does
	Sweep        func() // removes what a killed server leaves outside Dir

	mu        sync.Mutex // a signal closes the site while a workload uses it
	processes []*exec.Cmd
	closed    bool
}

func newSite(parent string) (*Site, error) {
	// Servers run inside the directory, where a relative path would mislead them.
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	s := &Site{Launch: (*exec.Cmd).Start, Sweep: func() {}}
	for _, port := range []*int{&s.Port, &s.Spare[0], &s.Spare[1]} {
		address, err := netip.ParseAddrPort(testsite.FreeAddress())
		if err != nil {
			return nil, err
		}
		*port = int(address.Port())
	}
	s.Dir, err = os.MkdirTemp(parent, "bench")
	return s, err
}

func addressOf(port int) string { return loopback + ":" + strconv.Itoa(port) }

// Addr returns the HOST:PORT that the server is to listen on.
func (s *Site) Addr() string { return addressOf(s.Port) }

// Path returns the path of a file in the site's directory.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write stores a file in the site's directory.
func (s *Site) Write(name, text string) error { return os.WriteFile(s.Path(name), []byte(text), 0o600) }

// Run starts a server process, with env added to its environment.
func (s *Site) Run(env []string, program string, args ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errStopped
	}
	process := exec.Command(program, args...)
	process.Dir, process.Env = s.Dir, append(os.Environ(), env...)
	if *verbose {
		process.Stdout, process.Stderr = os.Stderr, os.Stderr
	}
	// Its own group keeps Ctrl-C from the server, and lets one kill reach its children.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := s.Launch(process); err != nil {
		return err
	}
	s.processes = append(s.processes, process)
	return nil
}

// Pids lists the site's processes and their descendants.
func (s *Site) Pids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pids()
}

func (s *Site) pids() []string {
	var pids []string
	for _, process := range s.processes {
		pids = append(pids, strconv.Itoa(process.Process.Pid))
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, childrenOf(pids[i])...)
	}
	return pids
}

// Kill is kill -9 on all the site's processes, and waits until they are gone.
func (s *Site) Kill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end(kill)
}

// Close stops the site's processes and removes its directory.
func (s *Site) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	stop := kill
	if s.StopsCleanly {
		stop = terminate
	}
	err := s.end(stop)
	s.Sweep()
	return errors.Join(err, os.RemoveAll(s.Dir))
}

func (s *Site) end(stop func(*exec.Cmd) error) error {
	pids := s.pids()
	var errs []error
	for _, process := range s.processes {
		errs = append(errs, stop(process))
	}
	s.processes = nil
	return errors.Join(append(errs, until(context.Background(), func() error { return checkGone(pids) }))...)
}

func kill(process *exec.Cmd) error {
	err := syscall.Kill(-process.Process.Pid, syscall.SIGKILL)
	_ = process.Wait() // it reports the kill as a failure
	return err
}

func terminate(process *exec.Cmd) error {
	_ = process.Process.Signal(syscall.SIGTERM) // Wait reports one that has died already
	lastResort := time.AfterFunc(stopDeadline, func() { _ = syscall.Kill(-process.Process.Pid, syscall.SIGKILL) })
	err := process.Wait()
	if !lastResort.Stop() {
		return fmt.Errorf("killed, as it was still running %s after SIGTERM", stopDeadline)
	}
	return err
}
