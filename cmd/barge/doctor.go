package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/cmd/barge/doctor"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

// doctorPatience is how long each answer is awaited, unless --timeout says otherwise.
const doctorPatience = 10 * time.Second

type diagnosis struct {
	OK       bool             `json:"ok"`
	Dir      home.Dir         `json:"dir"`
	Running  bool             `json:"running"`
	Findings []doctor.Finding `json:"findings"`
}

func (a *app) doctorCommand() *cobra.Command {
	var command *cobra.Command
	command = a.command("doctor", "Check the host, files, ports, certificates and partners, and give each fix", func([]string) error {
		if !command.Flags().Changed("timeout") {
			a.timeout = doctorPatience
		}
		d, err := a.diagnose()
		if err == nil {
			err = a.printDiagnosis(d)
		}
		if err == nil && !d.OK {
			return exitError{status: exitAttention}
		}
		return err
	})
	return command
}

func (a *app) diagnose() (d diagnosis, err error) {
	if d.Dir, err = a.dir(); err != nil {
		return d, err
	}
	if info, err := os.Stat(string(d.Dir)); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return d, fmt.Errorf("there is no manager in %s: name another with -m or -d, or make one with `barge start`", d.Dir)
	}
	if errors.Is(unix.Access(filepath.Dir(d.Dir.Lock()), unix.X_OK), fs.ErrPermission) && unix.Access(string(d.Dir), unix.W_OK) != nil {
		return d, fmt.Errorf("the files in %s are closed to you: run this as root or as the directory's owner", d.Dir)
	}
	patient := doctor.Patient{Dir: d.Dir, Host: os.DirFS("/"), Patience: a.timeout}
	if d.Running = d.Dir.Running(); d.Running {
		patient.Running = a.interview()
	}
	d.Findings = doctor.Examine(patient)
	d.OK = !slices.ContainsFunc(d.Findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Attention })
	return d, nil
}

func (a *app) interview() *doctor.Running {
	s, err := a.status()
	r := &doctor.Running{Processes: s.Processes, Attention: s.Attention, Silence: err}
	r.Queues = listUnless[admin.QueueStatus](a, admin.ListQueues, &r.Silence)
	r.Channels = listUnless[admin.ChannelStatus](a, admin.ListChannels, &r.Silence)
	r.Listeners = listUnless[config.Listener](a, admin.ListListeners, &r.Silence)
	r.Users = listUnless[admin.UserStatus](a, admin.ListUsers, &r.Silence)
	r.Ping = func(channel string) (admin.Pong, error) {
		return askOne[admin.Pong](a, home.ClientSocket, admin.Request{Verb: admin.PingChannel, Name: channel})
	}
	return r
}

// listUnless does not wait again for a manager that has failed to answer.
func listUnless[T any](a *app, verb admin.Verb, failed *error) (items []T) {
	if *failed == nil {
		items, *failed = ask[T](a, home.ClientSocket, admin.Request{Verb: verb})
	}
	return items
}

func (a *app) printDiagnosis(d diagnosis) error {
	if a.json {
		return printJSON(d)
	}
	var lines table
	for _, f := range d.Findings {
		verdict := string(f.Verdict)
		if f.Verdict == doctor.Attention {
			verdict = "ATTENTION"
		}
		if lines.add(f.Subject, verdict, f.Text); f.Fix != "" {
			lines.add("", "", "fix: "+f.Fix)
		}
	}
	return lines.print()
}
