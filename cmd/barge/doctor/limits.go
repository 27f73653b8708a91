package doctor

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/sysv"
)

const (
	// baseFiles is the 512 that qmgr keeps from clients, and as many for them.
	baseFiles = 1024
	// filesPerProcess is what the supervisor holds for a child.
	filesPerProcess = 6
	// witnessSize is about what a queue that forwards locks, unless msgmax is more.
	witnessSize = 320 << 10
)

func (e *exam) limits() {
	whose := "this shell allows"
	if e.process != "proc/self" {
		whose = "the manager may have"
	}
	_, files := e.limit("Max open files") // Go raises the soft limit to the hard
	if needed := int64(baseFiles + filesPerProcess*(len(e.catalog.Channels)+len(e.catalog.Listeners))); files < needed {
		e.report(Attention, fmt.Sprintf("%s %d open files, and %d are needed", whose, files, needed),
			"raise LimitNOFILE in the service's unit, or nofile in /etc/security/limits.conf, to 65536, and start the manager afresh")
	} else {
		e.ok("%s %d open files", whose, files)
	}

	var needed int64
	for _, q := range e.kernelQueues() {
		if q.Forward != "" {
			needed += max(witnessSize, sysv.ReadLimits().MessageBytes)
		}
	}
	if locked, _ := e.limit("Max locked memory"); locked < needed && !e.capable(unix.CAP_IPC_LOCK) {
		e.report(Attention, fmt.Sprintf("%s %s of locked memory, and forwarding needs %s: with swap in use, a crash could lose a message",
			whose, humanize.IBytes(uint64(locked)), humanize.IBytes(uint64(needed))),
			"raise LimitMEMLOCK in the service's unit, or memlock in /etc/security/limits.conf, and start the manager afresh")
	} else if needed > 0 {
		e.ok("the %s that forwarding needs can be locked in memory", humanize.IBytes(uint64(needed)))
	}
}

func (e *exam) limit(name string) (soft, hard int64) {
	soft, hard = math.MaxInt64, math.MaxInt64
	if fields := strings.Fields(e.setting(e.process+"/limits", name)); len(fields) >= 2 {
		_, _ = fmt.Sscan(fields[0], &soft) // "unlimited" leaves it so
		_, _ = fmt.Sscan(fields[1], &hard)
	}
	return soft, hard
}

// capable reports whether the manager has a capability where it counts, which is
// outside any user namespace.
func (e *exam) capable(capability int) bool {
	effective, _ := strconv.ParseUint(e.setting(e.process+"/status", "CapEff:"), 16, 64)
	outermost := slices.Equal(strings.Fields(e.read(e.process+"/uid_map")), []string{"0", "0", "4294967295"})
	return effective&(1<<capability) != 0 && outermost && (e.uid == 0 || e.process != "proc/self")
}
