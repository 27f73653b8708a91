//go:build system

package system

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

// The supervisor starts its children itself, so the kernel must know the emulator. It is told only in a user
// namespace, which needs Linux 6.7. The bytes are the start of an arm64 program.
const emulateARM64 = `mkdir binfmt; mount -t binfmt_misc none binfmt
	magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
	echo ":arm64:M::$magic::$EMULATOR:OF" >binfmt/register
`

// An arm64 shop exchanges messages with an amd64 office, and then the office's programs read its store.
// It has no kernel queue, since QEMU does not pass MSG_STAT_ANY on to the kernel.
const useARM64 = `mkdir office; echo 'name = "HQ"' >office/barge.toml
	shop() { arm64/bin/barge -d shop "$@"; }
	trap 'barge -d shop stop >&2; barge -d office stop >&2' EXIT
	{
		barge -d office start
		barge -d office invite SHOP --address "$ADDRESS" --queues SALES | shop join --queues PRICES,KEPT
	} >&2
	shop put SALES@HQ "two crates"
	barge -d office get SALES --wait 2m --lines
	barge -d office put PRICES@SHOP "3.20"
	shop get PRICES --wait 2m --lines
	seq 5000 | shop put KEPT --lines
	{ shop stop; shop verify; barge -d shop start; } >&2
	barge -d shop get KEPT --all --lines | cmp - <(seq 5000)
`

func TestARM64ProgramsWorkUnderEmulation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	tarball := filepath.Join(packages(t), "barge-"+release+"-linux-arm64.tar.gz")
	shell(t, dir, `mkdir arm64; tar -C arm64 --strip-components 1 -xf "$TAR"`, "TAR="+tarball)
	script := exec.Command("unshare", "--map-root-user", "--mount", "--ipc", "--pid", "--fork", "--mount-proc",
		"bash", "-euo", "pipefail", "-c", emulateARM64+useARM64)
	script.Dir = dir
	script.Env = append(script.Environ(), "EMULATOR="+need(t, "qemu-aarch64"), "ADDRESS="+site.FreeAddress())
	require.Equal(t, "two crates\n3.20\n", output(t, script))
}
