//go:build system

package system

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

// The packages that the tests build: a release, and for upgrades a build just before it.
const (
	release   = "1.0.0"
	candidate = "1.0.0~rc1"

	installRelease   = "dpkg --install /mnt/barge_" + release + "_" + runtime.GOARCH + ".deb"
	installCandidate = "dpkg --install /mnt/barge_" + candidate + "_" + runtime.GOARCH + ".deb"
	releaseTarball   = "barge-" + release + "-linux-" + runtime.GOARCH + ".tar.gz"
)

var buildPackages = sync.OnceValues(func() (string, error) {
	dist := filepath.Join(bin, "dist")
	for _, args := range [][]string{{"VERSION=v1.0.0"}, {"VERSION=v1.0.0-rc1", "ARCHES=" + runtime.GOARCH}} {
		if printed, err := exec.Command("make", append(args, "-C", checkout, "package", "DIST="+dist)...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, printed)
		}
	}
	return dist, nil
})

// packages returns the directory that they are in.
func packages(t *testing.T) string {
	dist, err := buildPackages()
	require.NoError(t, err)
	return dist
}

func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return strings.TrimSpace(output(t, cmd))
}

func TestPackagesHoldTheSameFiles(t *testing.T) {
	t.Parallel()
	need(t, "rpm")
	for _, arch := range []struct {
		name, inRPM string
		machine     elf.Machine
	}{{"amd64", "x86_64", elf.EM_X86_64}, {"arm64", "aarch64", elf.EM_AARCH64}} {
		dir := t.TempDir()
		files := []string{
			fmt.Sprintf("DEB=%s/barge_%s_%s.deb", packages(t), release, arch.name),
			fmt.Sprintf("RPM=%s/barge-%s-1.%s.rpm", packages(t), release, arch.inRPM),
			fmt.Sprintf("TAR=%s/barge-%s-linux-%s.tar.gz", packages(t), release, arch.name),
		}
		shell(t, dir, `mkdir tar rpm; tar -C tar --strip-components 1 -xf "$TAR"; dpkg-deb -x "$DEB" deb; rpm2archive <"$RPM" -n - | tar -C rpm -x
			diff -r --no-dereference tar deb/usr; diff -r --no-dereference deb rpm`, files...)

		for _, program := range []string{"barge", "barge-supervisor", "barge-qmgr", "barge-listener", "barge-chanmgr", "mqclient"} {
			file, err := elf.Open(filepath.Join(dir, "tar/bin", program))
			require.NoError(t, err)
			require.Equal(t, arch.machine, file.Machine)
			require.Nil(t, file.Section(".interp"), "%s is not static", program)
			require.NoError(t, file.Close())
		}
		for path, text := range map[string]string{
			"etc/sysctl.d/60-barge.conf":                       "\n#kernel.msgmax",
			"usr/lib/systemd/system/barge@.service":            "Type=notify",
			"usr/share/man/man1/barge.1.gz":                    "barge-put(1)",
			"usr/share/man/man1/barge-service-install.1.gz":    "ipc-owner",
			"usr/share/zsh/vendor-completions/_barge":          "#compdef barge",
			"usr/share/fish/vendor_completions.d/barge.fish":   "complete -c barge",
			"usr/share/bash-completion/completions/barge":      "__start_barge",
			"usr/share/doc/barge/copyright":                    "include go.etcd.io/raft/v3@",
			"usr/share/doc/barge/docs/examples/client/main.go": "client.Dial",
		} {
			require.Contains(t, shell(t, dir, "zcat -f rpm/"+path), text)
		}

		rpm := shell(t, dir, `rpm --query --package "$RPM" --scripts --configfiles --queryformat '[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES}\n]'`, files...)
		require.Contains(t, rpm, "useradd --system")
		require.Contains(t, rpm, "-rwxr-xr-x root /usr/bin/barge-qmgr\n")
		// An rpm that owns the system's directories conflicts with the package that does.
		require.NotRegexp(t, `(?m)^d\S+ root /usr(/bin|/lib|/share|/lib/systemd/system|/share/man/man1)?$`, rpm)
	}
}

// TestFromAClone follows the README, far from the checkout. It sees only what is committed.
func TestFromAClone(t *testing.T) {
	t.Parallel()
	top, err := filepath.Abs(checkout)
	require.NoError(t, err)
	dir := t.TempDir()
	shell(t, dir, `git clone --quiet "file://$TOP" clone; cd clone; make build; make install PREFIX="$PWD/../local"`, "TOP="+top)
	useElsewhere(t, dir+"/local/bin", dir+"/clone", dir+"/clone")
}

// TestFromAPackage does the same with only the files that all three packages hold.
func TestFromAPackage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output(t, exec.Command("tar", "-C", dir, "--strip-components", "1", "-xf", filepath.Join(packages(t), releaseTarball)))
	useElsewhere(t, dir+"/bin", dir+"/share/doc/barge", dir+"/share/barge/go")
}

var moduleInstructions = regexp.MustCompile("```sh\n(go mod edit [^`]*)```")

// useElsewhere joins two sites, and builds a module of its own as the README in manual says.
func useElsewhere(t *testing.T, programs, manual, source string) {
	dir := t.TempDir()
	env := []string{"PATH=" + programs + ":" + os.Getenv("PATH"), "ADDRESS=" + site.FreeAddress(), "MANUAL=" + manual}
	t.Cleanup(func() { shell(t, dir, "barge -d shop stop || true; barge -d office stop", env...) })
	require.Equal(t, "two crates", shell(t, dir, `mkdir office; echo 'name = "HQ"' >office/barge.toml
		barge -d office start
		barge -d office invite SHOP --address "$ADDRESS" --queues ORDERS,INVOICES | barge -d shop join
		barge -d shop put ORDERS@HQ "two crates"
		barge -d office get ORDERS --wait 2m`, env...))

	readme, err := os.ReadFile(manual + "/README.md")
	require.NoError(t, err)
	instructions := moduleInstructions.FindSubmatch(readme)
	require.NotNil(t, instructions, "the README does not say how to use the client")
	require.Equal(t, "order 1\ninvoice for order 2\ninvoice for order 3", shell(t, dir,
		`mkdir app; cd app; go mod init example.com/app; cp "$MANUAL/docs/examples/client/main.go" .`+"\n"+
			strings.ReplaceAll(string(instructions[1]), "/path/to/barge", source)+"go run -trimpath . ../office", env...))
}
