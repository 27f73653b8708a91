package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/init/service"
	"github.com/bargemq/barge/ipc/home"
)

func (a *app) serviceCommand() *cobra.Command {
	return family("service", "Run a manager as a systemd service",
		a.serviceInstallCommand(),
		a.serviceChange("uninstall", "Stop the service and remove it, keeping the messages", service.Service.Uninstall, "is removed; its messages stay"),
		a.serviceChange("start", "Start the service, and return once the manager is ready", service.Service.Start, "is running"),
		a.serviceChange("stop", "Stop the service, and return once it has stopped", service.Service.Stop, "has stopped"),
		a.serviceChange("restart", "Stop the service and start it, unless barge.toml is broken", service.Service.Restart, "is running"),
		a.command("status", "Say what the service is doing, and exit with 4 unless it is running", a.serviceStatus),
	)
}

func (a *app) service() (service.Service, error) {
	dir, err := a.dir()
	if err != nil {
		return service.Service{}, err
	}
	return service.For(dir)
}

// serviceChange makes a command that changes the service, and reports the outcome.
func (a *app) serviceChange(name, short string, change func(service.Service) error, outcome string) *cobra.Command {
	return a.command(name, short, func([]string) error {
		s, err := a.service()
		if err == nil {
			err = change(s)
		}
		if err != nil {
			return err
		}
		if !a.json {
			note("%s, for the manager in %s, %s", s.Unit, s.Dir, outcome)
			return nil
		}
		status, err := s.Status()
		if err != nil {
			return err
		}
		return printJSON(status)
	})
}

func (a *app) serviceInstallCommand() *cobra.Command {
	var options service.Options
	command := a.serviceChange("install", "Make a service that runs the manager as user "+home.ServiceUser+", from each boot", func(s service.Service) (err error) {
		if options.Program, err = os.Executable(); err != nil {
			return err
		}
		options.Name = a.managerFlag
		return s.Install(options)
	}, "is installed: start it with `barge service start`")
	command.Flags().BoolVar(&options.IPCOwner, "ipc-owner", false, "give it CAP_IPC_OWNER, to use other users' private System V queues")
	return command
}

func (a *app) serviceStatus([]string) error {
	s, err := a.service()
	if err != nil {
		return err
	}
	status, err := s.Status()
	if err == nil {
		err = printObject(a, status)
	}
	switch {
	case err != nil || status.State == service.Running:
		return err
	case status.State == service.Failed:
		return exitError{exitUnreachable, fmt.Sprintf("the service has failed: see `%s`", s.Journal())}
	}
	return exitError{status: exitUnreachable}
}
