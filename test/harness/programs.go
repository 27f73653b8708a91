package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"github.com/bargemq/barge/ipc/claim"
)

// Checkout is the top of the repository, from an area's folder.
const Checkout = "../.."

// buildDir keeps the programs from one area, and one run, to the next. `go build` links only those that are stale.
const buildDir = Checkout + "/.tools/test-programs"

// binVariable passes bin to a test that runs again in a namespace of its own.
const binVariable = "BARGE_TEST_BIN"

// bin is this process's own copy of the programs, which a later build leaves alone.
var bin string

// Bin returns the directory of the programs, which is first on the PATH. A manager's are built as the tests were:
// with the race detector or without.
func Bin() string { return bin }

// PlainBin returns the directory of the programs with no race detector.
func PlainBin() string {
	if raceDetecting() {
		return filepath.Join(bin, "plain")
	}
	return bin
}

// Main builds the programs, runs an area's tests, and exits.
func Main(m *testing.M) {
	bin = os.Getenv(binVariable)
	if bin != "" {
		os.Exit(m.Run())
	}
	status, err := withPrograms(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func withPrograms(run func() int) (status int, err error) {
	bin, err = os.MkdirTemp("", "barge-bin-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(bin) }()
	if err := installPrograms(); err != nil {
		return 1, err
	}
	if err := os.Chmod(bin, 0o755); err != nil { // some tests run them as another user
		return 1, err
	}
	claims, err := os.MkdirTemp("/dev/shm", "barge-test-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(claims) }()
	for name, value := range map[string]string{
		"GORACE":          "atexit_sleep_ms=0",
		"BARGE_DIR":       "",
		"PATH":            bin + ":" + os.Getenv("PATH"),
		claim.DirVariable: claims,
	} {
		if err := os.Setenv(name, value); err != nil {
			return 1, err
		}
	}
	return run(), nil
}

func raceDetecting() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// installPrograms brings buildDir up to date, and fills bin from it. It leaves out of the race detector what would
// mostly be slowed by it: the command, which tests run thousands of times, and the arithmetic of password hashes.
func installPrograms() error {
	lock, err := lockBuildDir()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()

	commands := []string{"cmd/barge", "test/demo"}
	servers := []string{"cmd/barge-supervisor", "cmd/barge-qmgr", "cmd/barge-listener", "cmd/barge-chanmgr"}
	all := slices.Concat(commands, servers)
	plain := filepath.Join(buildDir, "plain")
	if err := build(plain, all, "CGO_ENABLED=0"); err != nil {
		return err
	}
	if err := install(plain, PlainBin(), all); err != nil {
		return err
	}
	if !raceDetecting() {
		return nil
	}
	race := filepath.Join(buildDir, "race")
	err = build(race, servers, "CGO_ENABLED=1", "-race", "-gcflags=golang.org/x/crypto/blowfish=-race=false")
	if err != nil {
		return err
	}
	return errors.Join(install(plain, bin, commands), install(race, bin, servers))
}

// lockBuildDir waits until no other area is building. Closing the file unlocks it.
func lockBuildDir() (*os.File, error) {
	if err := os.MkdirAll(buildDir, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(buildDir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(os.NewSyscallError("flock", err), dir.Close())
	}
	return dir, nil
}

// build compiles the programs in some folders of the checkout.
func build(into string, folders []string, env string, flags ...string) error {
	cmd := exec.Command("go", "build", "-o", into+"/")
	cmd.Args = append(cmd.Args, flags...)
	for _, folder := range folders {
		cmd.Args = append(cmd.Args, filepath.Join(Checkout, folder))
	}
	cmd.Env = append(os.Environ(), env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// install makes a hard link to each folder's program, or a copy where it cannot. A link is as good, since
// `go build` replaces a program and does not write over it.
func install(from, to string, folders []string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, folder := range folders {
		source := filepath.Join(from, filepath.Base(folder))
		target := filepath.Join(to, filepath.Base(folder))
		if os.Link(source, target) == nil {
			continue
		}
		program, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := os.WriteFile(target, program, 0o755); err != nil {
			return err
		}
	}
	return nil
}
