package commands

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/cmd/barge/doctor"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// applyFix runs the command that a finding's fix gives.
func applyFix(t *testing.T, f doctor.Finding) {
	o := harness.Run(t, exec.Command("sh", "-c", strings.Split(f.Fix, "`")[1]))
	require.Zero(t, o.Status, o.Stderr)
}

func TestDoctorPassesSoundSitesAndChangesNothing(t *testing.T) {
	t.Parallel()
	branch, _ := harness.StartExamples(t)
	branch.AwaitCalm()
	for _, f := range harness.Findings(t, branch.Command()) {
		if !slices.Contains([]string{"disk", "limits"}, f.Subject) { // which are as the host has them
			require.Equal(t, doctor.OK, f.Verdict, f)
		}
	}
	branch.RequireFinding("partners", "ok", "HQ at 127.0.0.1")
	require.NoError(t, branch.Stop())

	listing := func() string {
		return harness.Run(t, exec.Command("ls", "-laR", "--full-time", string(branch.Dir))).Stdout
	}
	before := listing()
	branch.RequireFinding("manager", "note", "it is stopped")
	branch.RequireFinding("partners", "ok", "something listens")
	require.Equal(t, before, listing())
	absent := filepath.Join(t.TempDir(), "absent")
	harness.Barge(t, "-d", absent, "doctor").RequireFailure(t, 1, "there is no manager in")
	require.NoDirExists(t, absent)
}

func TestDoctorTriesPartners(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	a := harness.NewManager(t, harness.Sender(address))
	a.RequireFinding("partners", "attention", "channel LINK cannot reach B")
	b := harness.StartManager(t, strings.Replace(harness.Receiver(address, "127.0.0.1"), "LINK", "OTHER", 1))
	a.MustStart()
	a.RequireFinding("partners", "attention", "has no channel")
	a.AwaitAttention("RETRYING")
	a.RequireFinding("manager", "attention", "run `barge status`")
	require.NoError(t, b.Define(harness.Receiver(address, "127.0.0.1")))
	b.Barge("reload")
	a.RequireFinding("partners", "ok", "B at "+address+" answered")
	a.Barge("channel", "stop", "LINK", "--now")
	a.RequireFinding("partners", "note", "was not tried")
}

func TestDoctorChecksDefinitionsAndPorts(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, harness.OneQueue+"max_dpeth = 1\n")
	m.RequireFinding("definitions", "attention", "barge.toml:3")
	require.NoError(t, m.Define("[[user]]\nname = 'ann'\npassword_file = 'absent'\n"))
	m.RequireFinding("definitions", "attention", "user ann")

	address := site.FreeAddress()
	taken, err := net.Listen("tcp", address)
	require.NoError(t, errors.Join(err, m.Define(harness.Receiver(address, "127.0.0.1"))))
	m.RequireFinding("definitions", "ok", "is valid")
	m.RequireFinding("ports", "attention", "address already in use; stop the program that has the port")
	// A child that another test is starting may hold a copy, so to close it is not enough.
	raw, err := taken.(*net.TCPListener).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, errors.Join(raw.Control(func(fd uintptr) {
		_ = syscall.Shutdown(int(fd), syscall.SHUT_RD)
	}), taken.Close()))
	m.RequireFinding("ports", "ok", "is free")
	m.MustStart()
	m.RequireFinding("ports", "ok", "listener MAIN has "+address)
}

func TestCertificateIsWatchedByStatusAndDoctor(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t, "Shop")
	file := ca.Issue("own", "own", -time.Hour)
	listener := fmt.Sprintf("[[listener]]\nname = 'L'\naddress = %q\n", site.FreeAddress())
	m := harness.NewManager(t, listener+"tls = true")
	m.RequireFinding("certificates", "ok", "makes when it starts")
	require.NoError(t, m.Define(listener+fmt.Sprintf("certificate = %q", file)))
	m.RequireFinding("certificates", "attention", "expired on")

	ca.Issue("own", "own", 24*time.Hour)
	m.MustStart()
	m.AwaitAttention("expires on")
	m.RequireFinding("certificates", "attention", "replace the file, which needs no restart")
	require.NoError(t, os.Remove(file))
	m.AwaitAttention("no such file")
	m.RequireFinding("certificates", "attention", "no such file")
	ca.Issue("own", "own", harness.Year)
	m.Barge("status")
	m.RequireFinding("certificates", "ok", "has a certificate until")
}

func TestDoctorsFixesForPermissionsWork(t *testing.T) {
	t.Parallel()
	secret := harness.WriteFile(t, "ann's password", "open sesame")
	m := harness.NewManager(t, fmt.Sprintf("[[user]]\nname = 'ann'\npassword_file = %q\n", secret))
	for path, mode := range map[string]os.FileMode{
		string(m.Dir): 0o777, m.Dir.Config(): 0o664, m.Dir.Data(): 0o755, secret: 0o644,
	} {
		require.NoError(t, os.Chmod(path, mode))
		applyFix(t, m.RequireFinding("permissions", "attention", fmt.Sprintf("%s has mode %04o", path, uint32(mode))))
		m.RequireFinding("permissions", "ok", "")
	}
}

func TestDoctorFindsWhatRootLeftInAUsersManager(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		harness.Lacks(t, "root, to act as a second user")
	}
	s, err := site.New(harness.Bin(), filepath.Join(harness.PublicDir(t), "qm"), "")
	require.NoError(t, err)
	m := harness.Manager{Site: s, T: t}
	for _, verb := range []string{"doctor", "logs"} {
		harness.Run(t, harness.AsOrdinaryUser(m.Command(verb))).
			RequireFailure(t, 1, "run this as root or as the directory's owner")
	}
	require.NoError(t, os.Chown(string(m.Dir), harness.Nobody, harness.Nobody))
	require.NoError(t, os.Chmod(m.Dir.Config(), 0o600))
	m.RequireFinding("permissions", "attention", "cannot read "+m.Dir.Config())
	m.RequireFinding("permissions", "attention", "cannot write "+m.Dir.Data())
	for _, f := range harness.Findings(t, m.Command()) {
		if f.Subject == "permissions" {
			applyFix(t, f)
		}
	}
	m.RequireFinding("permissions", "ok", "")
}

func TestDoctorChecksTheKernelsLimits(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	m := harness.NewManager(t, harness.WithKernelQueue("max_length = 20000\nsize = 65536\nforward = 'Q'"))
	m.RequireFinding("kernel", "attention", "sysctl -w kernel.msgmax=20000")
	harness.SetLimit(t, "msgmax", 20000)
	m.RequireFinding("kernel", "attention", "would never fit a new queue")
	m.RequireFinding("kernel", "attention", "sysctl -w kernel.msgmnb=65536")
	harness.SetLimit(t, "msgmnb", 65536)
	harness.SetLimit(t, "msgmni", 1)
	m.RequireFinding("kernel", "attention", "sysctl -w kernel.msgmni=4")
	harness.SetLimit(t, "msgmni", 4)
	m.RequireFinding("kernel", "ok", "are enough")

	under := func(limits string, cmd *exec.Cmd) *exec.Cmd {
		cmd.Path = "/bin/sh"
		cmd.Args = append([]string{"sh", "-c", limits + ` && exec "$@"`, "sh"}, cmd.Args...)
		return cmd
	}
	ample := harness.Findings(t, under("ulimit -n 1024 && ulimit -l 320", m.Command()))
	harness.RequireAmong(t, ample, "limits", "ok", "this shell allows 1024 open files")
	harness.RequireAmong(t, ample, "limits", "ok", "can be locked")
	m.Launch = func(cmd *exec.Cmd) error { return under("ulimit -n 600 && ulimit -l 64", cmd).Start() }
	m.MustStart()
	m.RequireFinding("limits", "attention", "the manager may have 600 open files")
	m.RequireFinding("limits", "attention", "the manager may have 64 KiB of locked memory")
}
