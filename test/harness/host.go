package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Lacks skips a test that needs more than Go, except in CI.
func Lacks(t testing.TB, what string) {
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs ", what)
	}
	t.Skip("this test needs ", what)
}

// NeedProgram calls Lacks unless a program is on the PATH.
func NeedProgram(t testing.TB, name string) {
	if _, err := exec.LookPath(name); err != nil {
		Lacks(t, name)
	}
}

// InOwnNamespace runs the calling test again as root of a System V namespace of
// its own, where it may set limits and mount disks. It reports whether this is that run.
func InOwnNamespace(t *testing.T) bool { return InOwnNamespaces(t, 0) }

// InOwnNamespaces is InOwnNamespace with more kinds of namespace, as clone's flags.
func InOwnNamespaces(t *testing.T, more uintptr) bool {
	if os.Getenv(binVariable) != "" {
		return true
	}
	t.Parallel()
	again := exec.Command(os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	again.Env = append(os.Environ(), binVariable+"="+Bin())
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWIPC | syscall.CLONE_NEWNS | more,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	if again.ProcessState == nil {
		Lacks(t, fmt.Sprint("user namespaces: ", err))
	}
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP: "+t.Name()) {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// SetLimit sets one of the kernel's limits, for a test that is InOwnNamespace.
func SetLimit(t *testing.T, name string, value int) {
	if err := os.WriteFile("/proc/sys/kernel/"+name, fmt.Append(nil, value), 0); err != nil {
		Lacks(t, fmt.Sprint("to set limits in its own namespace: ", err))
	}
}

// MountSmallDisk is for a test that is InOwnNamespace.
func MountSmallDisk(t *testing.T, dir, size string) string {
	require.NoError(t, syscall.Mount("small", dir, "tmpfs", 0, "mode=0700,size="+size))
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// FillDisk returns a file that takes all but some bytes of a small disk.
func FillDisk(t *testing.T, dir string, leave int) string {
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(dir, &disk))
	ballast := filepath.Join(dir, "ballast")
	require.NoError(t, os.WriteFile(ballast, make([]byte, int(disk.Bavail)*int(disk.Bsize)-leave), 0o600))
	return ballast
}

// Nobody is the id of the ordinary user, and of its group.
const Nobody = 65534

// AsOrdinaryUser makes cmd run without root's powers.
func AsOrdinaryUser(cmd *exec.Cmd, groups ...uint32) *exec.Cmd {
	cmd.Dir = "/"
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: Nobody, Gid: Nobody, Groups: groups},
		}
	}
	return cmd
}

// PublicDir returns a directory that any user can enter.
func PublicDir(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
	return dir
}

// AdmitSystemUsers lets other users of the host reach the manager's directory. It needs root.
func (m Manager) AdmitSystemUsers(t *testing.T) {
	if os.Geteuid() != 0 {
		Lacks(t, "root, to act as a second user")
	}
	for dir := filepath.Dir(string(m.Dir)); dir != os.TempDir(); dir = filepath.Dir(dir) {
		require.NoError(t, os.Chmod(dir, 0o755))
	}
}

// OwnAddress returns one of this host's that is not loopback.
func OwnAddress(t *testing.T) (own net.IP) {
	addresses, err := net.InterfaceAddrs()
	require.NoError(t, err)
	for _, a := range addresses {
		ip := a.(*net.IPNet).IP
		if ip.To4() != nil && !ip.IsLoopback() {
			own = ip
		}
	}
	if own == nil {
		t.Skip("this host has only loopback")
	}
	return own
}
