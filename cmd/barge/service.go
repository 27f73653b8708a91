package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/init/service"
	"github.com/bargemq/barge/ipc/home"
)

func (a *app) serviceCommand() *cobra.Command {
	status := newCommand("status", "Say what the service is doing, and exit with 4 unless it is running")
	return newParent("service", "Run a manager as a systemd service",
		a.serviceInstallCommand(),
		a.serviceChangeCommand("uninstall", "Stop the service and remove it, keeping the messages",
			service.Service.Uninstall, "is removed; its messages stay"),
		a.serviceChangeCommand("start", "Start the service, and return once the manager is ready",
			service.Service.Start, "is running"),
		a.serviceChangeCommand("stop", "Stop the service, and return once it has stopped",
			service.Service.Stop, "has stopped"),
		a.serviceChangeCommand("restart", "Stop the service and start it, unless barge.toml is broken",
			service.Service.Restart, "is running"),
		a.setRun(status, func([]string) error { return a.showService() }))
}

func (a *app) service() (service.Service, error) {
	dir, err := a.mgr.Dir()
	if err != nil {
		return service.Service{}, err
	}
	return service.For(dir)
}

// serviceChangeCommand makes a command that changes the service, and reports the outcome.
func (a *app) serviceChangeCommand(use, help string, change func(service.Service) error, done string) *cobra.Command {
	return a.setRun(newCommand(use, help), func([]string) error {
		s, err := a.service()
		if err != nil {
			return err
		}
		if err := change(s); err != nil {
			return err
		}
		if !a.json {
			display.Notef("%s, for the manager in %s, %s", s.Unit, s.Dir, done)
			return nil
		}
		status, err := s.Status()
		if err != nil {
			return err
		}
		return display.JSON(status)
	})
}

func (a *app) serviceInstallCommand() *cobra.Command {
	var ipcOwner bool
	install := func(s service.Service) error {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		return s.Install(service.Options{Program: program, Name: a.mgr.Name, IPCOwner: ipcOwner})
	}
	command := a.serviceChangeCommand("install",
		"Make a service that runs the manager as user "+home.ServiceUser+", from each boot",
		install, "is installed: start it with `barge service start`")
	command.Flags().BoolVar(&ipcOwner, "ipc-owner", false,
		"give it CAP_IPC_OWNER, to use other users' private System V queues")
	return command
}

func (a *app) showService() error {
	s, err := a.service()
	if err != nil {
		return err
	}
	status, err := s.Status()
	if err != nil {
		return err
	}
	if err := display.Object(status, a.json); err != nil {
		return err
	}
	switch status.State {
	case service.Running:
		return nil
	case service.Failed:
		return exit.Errorf(exit.Unreachable, "the service has failed: see `%s`", s.Journal())
	default:
		return exit.Silently(exit.Unreachable)
	}
}
