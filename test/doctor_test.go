package test

import (
	"encoding/json"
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
	"github.com/bargemq/barge/test/site"
)

// findings runs a doctor command, and checks what holds for every report.
func findings(t testing.TB, cmd *exec.Cmd) []doctor.Finding {
	t.Helper()
	cmd.Args = append(cmd.Args, "doctor", "--json")
	o := run(t, cmd)
	var report struct {
		OK       bool
		Findings []doctor.Finding
	}
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &report), o.stderr)
	ill := false
	for _, f := range report.Findings {
		require.Equal(t, f.Verdict == doctor.OK, f.Fix == "", f)
		ill = ill || f.Verdict == doctor.Attention
	}
	require.Equal(t, !ill, report.OK)
	require.Equal(t, map[bool]int{true: 6}[ill], o.status)
	return report.Findings
}

func requireAmong(t testing.TB, all []doctor.Finding, subject string, verdict doctor.Verdict, text string) doctor.Finding {
	t.Helper()
	at := slices.IndexFunc(all, func(f doctor.Finding) bool {
		return f.Subject == subject && f.Verdict == verdict && strings.Contains(f.Text+"; "+f.Fix, text)
	})
	require.GreaterOrEqual(t, at, 0, "no %s finding is %s with %q: %+v", subject, verdict, text, all)
	return all[at]
}

func (m manager) requireFinding(subject string, verdict doctor.Verdict, text string) doctor.Finding {
	m.t.Helper()
	return requireAmong(m.t, findings(m.t, m.Command()), subject, verdict, text)
}

// applyFix runs the command that a finding's fix gives.
func applyFix(t *testing.T, f doctor.Finding) {
	o := run(t, exec.Command("sh", "-c", strings.Split(f.Fix, "`")[1]))
	require.Zero(t, o.status, o.stderr)
}

func TestDoctorPassesSoundSitesAndChangesNothing(t *testing.T) {
	t.Parallel()
	branch, _ := startExamples(t)
	branch.awaitCalm()
	for _, f := range findings(t, branch.Command()) {
		if !slices.Contains([]string{"disk", "limits"}, f.Subject) { // which are as the host has them
			require.Equal(t, doctor.OK, f.Verdict, f)
		}
	}
	branch.requireFinding("partners", "ok", "HQ at 127.0.0.1")
	require.NoError(t, branch.Stop())

	listing := func() string { return run(t, exec.Command("ls", "-laR", "--full-time", string(branch.Dir))).stdout }
	before := listing()
	branch.requireFinding("manager", "note", "it is stopped")
	branch.requireFinding("partners", "ok", "something listens")
	require.Equal(t, before, listing())
	absent := filepath.Join(t.TempDir(), "absent")
	barge(t, "-d", absent, "doctor").requireFailure(t, 1, "there is no manager in")
	require.NoDirExists(t, absent)
}

func TestDoctorTriesPartners(t *testing.T) {
	t.Parallel()
	address := site.FreeAddress()
	a := newManager(t, sender(address))
	a.requireFinding("partners", "attention", "channel LINK cannot reach B")
	b := startManager(t, strings.Replace(receiver(address, "127.0.0.1"), "LINK", "OTHER", 1))
	a.start()
	a.requireFinding("partners", "attention", "has no channel")
	a.awaitAttention("RETRYING")
	a.requireFinding("manager", "attention", "run `barge status`")
	require.NoError(t, b.Define(receiver(address, "127.0.0.1")))
	b.barge("reload")
	a.requireFinding("partners", "ok", "B at "+address+" answered")
	a.barge("channel", "stop", "LINK", "--now")
	a.requireFinding("partners", "note", "was not tried")
}

func TestDoctorChecksDefinitionsAndPorts(t *testing.T) {
	t.Parallel()
	m := newManager(t, oneQueue+"max_dpeth = 1\n")
	m.requireFinding("definitions", "attention", "barge.toml:3")
	require.NoError(t, m.Define("[[user]]\nname = 'ann'\npassword_file = 'absent'\n"))
	m.requireFinding("definitions", "attention", "user ann")

	address := site.FreeAddress()
	taken, err := net.Listen("tcp", address)
	require.NoError(t, errors.Join(err, m.Define(receiver(address, "127.0.0.1"))))
	m.requireFinding("definitions", "ok", "is valid")
	m.requireFinding("ports", "attention", "address already in use; stop the program that has the port")
	// A child that another test is starting may hold a copy, so to close it is not enough.
	raw, err := taken.(*net.TCPListener).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, errors.Join(raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) }), taken.Close()))
	m.requireFinding("ports", "ok", "is free")
	m.start()
	m.requireFinding("ports", "ok", "listener MAIN has "+address)
}

func TestCertificateIsWatchedByStatusAndDoctor(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "Shop")
	file := ca.issue("own", "own", -time.Hour)
	listener := fmt.Sprintf("[[listener]]\nname = 'L'\naddress = %q\n", site.FreeAddress())
	m := newManager(t, listener+"tls = true")
	m.requireFinding("certificates", "ok", "makes when it starts")
	require.NoError(t, m.Define(listener+fmt.Sprintf("certificate = %q", file)))
	m.requireFinding("certificates", "attention", "expired on")

	ca.issue("own", "own", 24*time.Hour)
	m.start()
	m.awaitAttention("expires on")
	m.requireFinding("certificates", "attention", "replace the file, which needs no restart")
	require.NoError(t, os.Remove(file))
	m.awaitAttention("no such file")
	m.requireFinding("certificates", "attention", "no such file")
	ca.issue("own", "own", year)
	m.barge("status")
	m.requireFinding("certificates", "ok", "has a certificate until")
}

func TestDoctorsFixesForPermissionsWork(t *testing.T) {
	t.Parallel()
	secret := writeFile(t, "ann's password", "open sesame")
	m := newManager(t, fmt.Sprintf("[[user]]\nname = 'ann'\npassword_file = %q\n", secret))
	for path, mode := range map[string]os.FileMode{string(m.Dir): 0o777, m.Dir.Config(): 0o664, m.Dir.Data(): 0o755, secret: 0o644} {
		require.NoError(t, os.Chmod(path, mode))
		applyFix(t, m.requireFinding("permissions", "attention", fmt.Sprintf("%s has mode %04o", path, uint32(mode))))
		m.requireFinding("permissions", "ok", "")
	}
}

func TestDoctorFindsWhatRootLeftInAUsersManager(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		lacks(t, "root, to act as a second user")
	}
	s, err := site.New(bin, filepath.Join(publicDir(t), "qm"), "")
	require.NoError(t, err)
	m := manager{s, t}
	for _, verb := range []string{"doctor", "logs"} {
		run(t, asOrdinaryUser(m.Command(verb))).requireFailure(t, 1, "run this as root or as the directory's owner")
	}
	require.NoError(t, os.Chown(string(m.Dir), nobody, nobody))
	require.NoError(t, os.Chmod(m.Dir.Config(), 0o600))
	m.requireFinding("permissions", "attention", "cannot read "+m.Dir.Config())
	m.requireFinding("permissions", "attention", "cannot write "+m.Dir.Data())
	for _, f := range findings(t, m.Command()) {
		if f.Subject == "permissions" {
			applyFix(t, f)
		}
	}
	m.requireFinding("permissions", "ok", "")
}

func TestDoctorChecksTheKernelsLimits(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	m := newManager(t, withKernelQueue("max_length = 20000\nsize = 65536\nforward = 'Q'"))
	m.requireFinding("kernel", "attention", "sysctl -w kernel.msgmax=20000")
	setLimit(t, "msgmax", 20000)
	m.requireFinding("kernel", "attention", "would never fit a new queue")
	m.requireFinding("kernel", "attention", "sysctl -w kernel.msgmnb=65536")
	setLimit(t, "msgmnb", 65536)
	setLimit(t, "msgmni", 1)
	m.requireFinding("kernel", "attention", "sysctl -w kernel.msgmni=4")
	setLimit(t, "msgmni", 4)
	m.requireFinding("kernel", "ok", "are enough")

	under := func(limits string, cmd *exec.Cmd) *exec.Cmd {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", limits + ` && exec "$@"`, "sh"}, cmd.Args...)
		return cmd
	}
	ample := findings(t, under("ulimit -n 1024 && ulimit -l 320", m.Command()))
	requireAmong(t, ample, "limits", "ok", "this shell allows 1024 open files")
	requireAmong(t, ample, "limits", "ok", "can be locked")
	m.Launch = func(cmd *exec.Cmd) error { return under("ulimit -n 600 && ulimit -l 64", cmd).Start() }
	m.start()
	m.requireFinding("limits", "attention", "the manager may have 600 open files")
	m.requireFinding("limits", "attention", "the manager may have 64 KiB of locked memory")
}
