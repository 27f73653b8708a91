package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	syncSamples = 15
	// No device confirms a write sooner than quickestSync.
	quickestSync = 10 * time.Microsecond
	slowSync     = 50 * time.Millisecond
	syncPatience = 2 * time.Second
)

func (e *exam) disk() {
	data := e.Dir.Data()
	stored, unreadable := os.ReadDir(data)
	gone := e.Dir.HadStore() && !errors.Is(unreadable, fs.ErrPermission) && !slices.ContainsFunc(stored, func(f fs.DirEntry) bool { return filepath.Ext(f.Name()) == ".log" })
	switch space, err := e.Dir.Space(); {
	case gone:
		problem, fix, _ := strings.Cut(e.Dir.StoreGone().Error(), ": ")
		e.report(Attention, problem, fix)
		return
	case errors.Is(err, fs.ErrNotExist) && e.Running == nil:
		e.report(Note, data+" does not exist, so the manager would start empty", "run `barge start` if it is new, or else mount its disk")
		return
	case err != nil:
		e.report(Attention, err.Error(), "mount the store's disk again, or restore a backup")
		return
	case space.Low():
		e.report(Attention, fmt.Sprintf("the disk under %s is nearly full, with %s", data, space), "free some space, or take messages off their queues")
	default:
		e.ok("%s", space)
	}
	if resolved, err := filepath.EvalSymlinks(data); err == nil {
		e.fileSystem(e.mountOf(resolved))
	}
	if err := e.Dir.CheckOverwriting(); err != nil {
		e.advised(Attention, err.Error())
	}
	e.syncs(timeSync(data))
}

type mount struct {
	point, kind string
	options     []string
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func (e *exam) mountOf(path string) (found mount) {
	for line := range strings.Lines(e.read("proc/self/mounts")) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		m := mount{unescapeMount.Replace(fields[1]), fields[2], strings.Split(fields[3], ",")}
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.point, "/")+"/") && len(m.point) >= len(found.point) {
			found = m
		}
	}
	return found
}

func (e *exam) fileSystem(m mount) {
	const move = "move the manager's directory to a local disk with ext4 or XFS"
	on := fmt.Sprintf("the store is on %s at %s", cmp.Or(m.kind, "an unknown file system"), m.point)
	unsafe := slices.IndexFunc(m.options, func(option string) bool {
		return slices.Contains([]string{"nobarrier", "barrier=0", "volatile", "fsync=volatile", "fsync_mode=nobarrier"}, option)
	})
	switch {
	case slices.Contains(m.options, "ro"):
		e.report(Attention, on+", which is read-only", "see `dmesg` for a disk error, and mount it for writing")
	case m.kind == "tmpfs" || m.kind == "ramfs":
		e.report(Attention, on+", which is memory: persistent messages will not outlive a reboot", move)
	case unsafe >= 0:
		e.report(Attention, on+", mounted with "+m.options[unsafe]+": a power cut can lose confirmed messages", "mount it without that option")
	case m.kind == "overlay":
		e.report(Note, on+", which in a container goes when that is removed", "put the manager's directory on a volume")
	case m.kind == "btrfs":
		e.report(Note, on+", where a snapshot or full metadata can keep the manager from draining a full disk",
			"keep the manager's directory in a subvolume that is not snapshotted, and watch `btrfs filesystem usage`")
	case m.kind == "zfs":
		e.report(Note, on+", which needs free space even to overwrite, so the manager cannot drain it once it is full",
			"set max_disk, and give the store's dataset a larger reservation")
	case slices.Contains([]string{"ext3", "ext4", "xfs", "f2fs"}, m.kind):
		e.ok("%s", on)
	default:
		e.report(Note, on+", which may not honour syncs and locks", move)
	}
}

func (e *exam) syncs(took time.Duration, err error) {
	takes := fmt.Sprintf("a sync takes %.3f ms", took.Seconds()*1e3)
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		e.report(Note, "a sync cannot be timed on this file system without leaving a file", "time persistent puts with `barge bench`")
	case err != nil:
		e.report(Attention, fmt.Sprint("a trial write and sync failed: ", err), "make room or put the permissions right, or else see `dmesg` for a disk error")
	case took < quickestSync:
		e.report(Attention, takes+", too little to have reached a disk: a power cut can lose confirmed messages", "use a real disk, with nothing between that ignores syncs")
	case took > slowSync:
		e.report(Note, takes+", and each persistent put waits for one", "see with `iostat -x` what else uses the disk")
	default:
		e.ok("%s", takes)
	}
}

// timeSync returns the median. Its file has no name, so nothing can be left behind.
func timeSync(dir string) (time.Duration, error) {
	f, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	var times []time.Duration
	for block, began := make([]byte, 4096), time.Now(); len(times) == 0 || len(times) < syncSamples && time.Since(began) < syncPatience; {
		if _, err := f.WriteAt(block, 0); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := unix.Fdatasync(int(f.Fd())); err != nil {
			return 0, os.NewSyscallError("fdatasync", err)
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
