// Package service installs and controls the systemd service that runs a manager.
package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"

	kardianos "github.com/kardianos/service"

	"github.com/bargemq/barge/ipc/home"
)

// A Service is one manager's, whether or not it is installed.
type Service struct {
	Dir  home.Dir
	Unit string
}

// For returns the service of the manager in dir. It refuses other init systems:
// the library's scripts for them would run the manager as root, or never restart it.
func For(dir home.Dir) (Service, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return Service{}, fmt.Errorf("systemd is not running here, and `barge service` supports no other init system: "+
			"have yours, or your container, run `barge run -d %s` as a system user, and stop it with SIGTERM", dir)
	}
	return Service{dir, UnitName(dir)}, nil
}

// control has the library act on the service. text is needed only to install it.
func (s Service) control(action func(kardianos.Service) error, text string) error {
	controlled, err := kardianos.New(nil, &kardianos.Config{
		Name: strings.TrimSuffix(s.Unit, ".service"), Option: kardianos.KeyValue{"SystemdScript": text},
	})
	if err != nil {
		return err
	}
	return action(controlled)
}

// A State is what a service is doing.
type State string

// The states.
const (
	NotInstalled State = "not installed"
	Starting     State = "starting"
	Running      State = "running"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	Failed       State = "failed"
)

var states = map[string]State{
	"activating": Starting, "active": Running, "reloading": Running, "refreshing": Running,
	"deactivating": Stopping, "inactive": Stopped, "maintenance": Stopped, "failed": Failed,
}

// A Status is systemd's view of a service.
type Status struct {
	Unit      string   `json:"unit"`
	Dir       home.Dir `json:"dir"`
	State     State    `json:"state"`
	Enabled   bool     `json:"enabled"` // to start at boot
	PID       int      `json:"pid"`
	Restarts  int      `json:"restarts"`
	LastError string   `json:"last_error,omitempty"`
}

// Status asks systemd, because the library calls a service running between restarts.
func (s Service) Status() (Status, error) {
	shown, err := run(exec.Command("systemctl", "show", s.Unit))
	if err != nil {
		return Status{}, err
	}
	property := func(name string) string {
		_, rest, _ := strings.Cut("\n"+shown, "\n"+name+"=")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	status := Status{Unit: s.Unit, Dir: s.Dir, State: states[property("ActiveState")], Enabled: property("UnitFileState") == "enabled"}
	status.PID, _ = strconv.Atoi(property("MainPID"))
	status.Restarts, _ = strconv.Atoi(property("NRestarts"))
	// With the packaged template, systemd has a unit for any name.
	if _, err := os.Lstat(s.unitFile()); err != nil && !status.Enabled && status.State == Stopped {
		status.State = NotInstalled
	}
	if status.State == Failed {
		status.LastError = fmt.Sprintf("%s, with status %s", property("Result"), property("ExecMainStatus"))
		if property("Result") == "exit-code" && property("StatusErrno") != "0" {
			status.LastError = property("StatusText")
		}
	}
	return status, nil
}

func (s Service) unitFile() string { return "/etc/systemd/system/" + s.Unit }

// Journal returns the command that shows the service's log.
func (s Service) Journal() string {
	if strings.Contains(s.Unit, `\`) {
		return "journalctl -u '" + s.Unit + "'"
	}
	return "journalctl -u " + s.Unit
}

var errNotRoot = errors.New("only root can change a service: run this with sudo")

// changeable fails unless the service is installed and the caller may change it.
func (s Service) changeable() error {
	if os.Geteuid() != 0 {
		return errNotRoot
	}
	status, err := s.Status()
	if err == nil && status.State == NotInstalled {
		return fmt.Errorf("the manager in %s has no service: make one with `barge service install`, or choose another with -m NAME or -d DIR", s.Dir)
	}
	return err
}

// Start returns once the manager is ready.
func (s Service) Start() error { return s.bringUp(kardianos.Service.Start) }

// Restart returns once the manager is ready again.
func (s Service) Restart() error { return s.bringUp(kardianos.Service.Restart) }

func (s Service) bringUp(action func(kardianos.Service) error) error {
	if err := s.changeable(); err != nil {
		return err
	}
	// A manager that is running must not be stopped for a start that will fail.
	if err := checkDefinitions(s.Dir, ""); err != nil {
		return err
	}
	s.forgetFailure()
	_ = s.control(action, "") // the status says more than its error does
	status, err := s.Status()
	switch {
	case err != nil || status.State == Running:
		return err
	case status.State == Failed:
		return fmt.Errorf("%s did not start: %s\nSee `%s`", s.Unit, status.LastError, s.Journal())
	}
	return fmt.Errorf("%s did not start, and is %s: see `systemctl status '%[1]s'`", s.Unit, status.State)
}

// forgetFailure also lifts the limit on starts. systemd refuses if there is nothing to forget.
func (s Service) forgetFailure() { _ = exec.Command("systemctl", "reset-failed", s.Unit).Run() }

// Stop returns once the manager has stopped.
func (s Service) Stop() error {
	if err := s.changeable(); err != nil {
		return err
	}
	if err := s.control(kardianos.Service.Stop, ""); err != nil {
		return fmt.Errorf("cannot stop %s: %w: see `%s`", s.Unit, err, s.Journal())
	}
	return nil
}

// Uninstall stops the service and removes it. The directory and its user stay.
func (s Service) Uninstall() error {
	if err := s.Stop(); err != nil {
		return err
	}
	s.forgetFailure()
	// An instance of the packaged template has no file to remove, once it is disabled.
	if err := s.control(kardianos.Service.Uninstall, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot remove %s: %w", s.Unit, err)
	}
	return nil
}

// run returns what a command printed, which on failure is in the error.
func run(cmd *exec.Cmd) (string, error) {
	output, err := cmd.CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil && text != "" {
		err = errors.New(text)
	}
	return text, err
}
