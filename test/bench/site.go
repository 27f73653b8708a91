package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	loopback     = "127.0.0.1"
	stopDeadline = 15 * time.Second
)

// A Site is one server's directory, port and processes.
type Site struct {
	Dir       string
	Port      int
	processes []*exec.Cmd
}

func newSite(parent string) (*Site, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	// Servers run inside the directory, where a relative path would mislead them.
	if parent, err = filepath.Abs(parent); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "bench")
	if err != nil {
		return nil, err
	}
	return &Site{Dir: dir, Port: port}, nil
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// Addr returns the HOST:PORT that the server is to listen on.
func (s *Site) Addr() string { return net.JoinHostPort(loopback, strconv.Itoa(s.Port)) }

// Path returns the path of a file in the site's directory.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Run starts a server process.
func (s *Site) Run(program string, args ...string) error {
	process := exec.Command(program, args...)
	process.Dir = s.Dir
	if *verbose {
		process.Stdout, process.Stderr = os.Stderr, os.Stderr
	}
	// Its own group keeps Ctrl-C from the server, and lets one kill reach its children.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := process.Start(); err != nil {
		return err
	}
	s.processes = append(s.processes, process)
	return nil
}

// Pids lists the site's processes and their descendants.
func (s *Site) Pids() []string {
	var pids []string
	for _, process := range s.processes {
		pids = append(pids, strconv.Itoa(process.Process.Pid))
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, childrenOf(pids[i])...)
	}
	return pids
}

func childrenOf(pid string) []string {
	var children []string
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children") // the pattern is valid
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread that has just ended has none
		children = append(children, strings.Fields(string(text))...)
	}
	return children
}

// Close stops the site's processes and removes its directory.
func (s *Site) Close() error {
	var errs []error
	for _, process := range s.processes {
		errs = append(errs, terminate(process))
	}
	return errors.Join(append(errs, os.RemoveAll(s.Dir))...)
}

// terminate kills only as a last resort: a killed Barge leaves its System V queue behind.
func terminate(process *exec.Cmd) error {
	_ = process.Process.Signal(syscall.SIGTERM) // Wait reports one that has died already
	kill := time.AfterFunc(stopDeadline, func() { _ = syscall.Kill(-process.Process.Pid, syscall.SIGKILL) })
	err := process.Wait()
	if !kill.Stop() {
		return fmt.Errorf("killed, as it was still running %s after SIGTERM", stopDeadline)
	}
	return err
}
