// Package claim records which manager each System V queue belongs to, so that
// `barge ipcs` can tell even when the manager is down or has been deleted.
//
// Claims are files in a directory in memory. Like the queues they outlive any
// process, and not a reboot. qmgr keeps its witness files beside them.
package claim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
)

const (
	// DirVariable names a directory to use instead of the usual ones.
	DirVariable = "BARGE_RUNTIME_DIR"

	// systemDir is preferred: systemd clears /dev/shm of an ordinary user's files
	// at logout, and of a service's with RemoveIPC.
	systemDir = "/run/barge"
	userDirs  = "/dev/shm/barge-"
	// serviceDirs holds each service's RuntimeDirectory. systemd gives all in such a
	// directory to the service's user, so it cannot be systemDir, which root may be using.
	serviceDirs = "/run/barge-services"

	suffix   = ".json"
	maxClaim = 16 << 10
)

// A Claim ties one kernel queue to a manager.
type Claim struct {
	Dir     home.Dir `json:"dir"`
	Manager string   `json:"manager"`
	Queue   string   `json:"queue"` // empty for the control queue

	Namespace string     `json:"namespace"`
	ID        sysv.Queue `json:"id"`
	Key       sysv.Key   `json:"key"`
	Creator   uint32     `json:"creator"`
	// Changed is the queue's ctime, and Init the start time of process 1.
	Changed int64  `json:"changed"`
	Init    string `json:"init"`

	Made     bool `json:"made"` // by Barge, not adopted
	Forwards bool `json:"forwards"`
	// Released says that the definition has gone, and the queue was not empty.
	Released bool `json:"released"`

	File   File   `json:"-"`
	Author uint32 `json:"-"` // the file's owner
}

// Bind makes c a claim on a queue.
func (c *Claim) Bind(info sysv.Info) {
	c.Namespace, c.ID, c.Key, c.Creator, c.Changed = sysv.Namespace(), info.ID, info.Key, info.Creator, info.Changed
	c.Init = initStart()
}

func initStart() string {
	const startTime = 19 // among the fields after the name
	stat, _ := os.ReadFile("/proc/1/stat")
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startTime {
		return string(fields[startTime])
	}
	return ""
}

// Lookalike reports whether a queue that c covers, and that was sent to, is really
// a later one. A new namespace may reuse both the old one's name and its ids. A new
// ctime alone proves nothing, since programs change their queues' settings.
func (c Claim) Lookalike(info sysv.Info) bool {
	return info.Changed != c.Changed && (info.Sent == 0 || c.Init != initStart())
}

// Subject describes the claimed queue, if it is still there.
func (c Claim) Subject() (sysv.Info, bool) {
	info, err := c.ID.Describe()
	return info, err == nil && c.Covers(info)
}

// Abandoned reports whether the manager has given up the queue, or is itself gone.
func (c Claim) Abandoned() bool {
	_, err := os.Stat(c.Dir.Data())
	return c.Released || errors.Is(err, fs.ErrNotExist)
}

// Covers reports whether c, which is of this namespace, is a claim on that queue.
func (c Claim) Covers(info sysv.Info) bool {
	return c.Namespace != "" && c.ID == info.ID && c.Key == info.Key && c.Creator == info.Creator
}

// A File is the path of a claim, without its suffix.
type File string

// Locate returns where this user keeps the claim with a name: where it is
// already, or else the best place.
func Locate(name string) (File, error) {
	places := []string{systemDir, fmt.Sprint(userDirs, os.Geteuid())}
	if own := os.Getenv("RUNTIME_DIRECTORY"); filepath.Dir(own) == serviceDirs {
		places = []string{own}
	}
	if chosen := os.Getenv(DirVariable); chosen != "" {
		places = []string{chosen}
	}
	for _, dir := range everyPlace() {
		if _, err := os.Stat(filepath.Join(dir, name+suffix)); err == nil && check(dir) == nil {
			return File(filepath.Join(dir, name)), nil
		}
	}
	var err error
	for _, dir := range places {
		if err = prepare(dir); err == nil {
			return File(filepath.Join(dir, name)), nil
		}
	}
	return "", fmt.Errorf("%w: set %s to a directory on tmpfs that belongs to Barge's user", err, DirVariable)
}

// everyPlace lists the directories that may hold claims, whoever's they are.
func everyPlace() []string {
	if chosen := os.Getenv(DirVariable); chosen != "" {
		return []string{chosen}
	}
	services, _ := filepath.Glob(serviceDirs + "/*")
	users, _ := filepath.Glob(userDirs + "[0-9]*")
	return slices.Concat([]string{systemDir}, services, users)
}

func prepare(dir string) error {
	if inMemory(filepath.Dir(dir)) {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return check(dir)
}

func inMemory(dir string) bool {
	var disk unix.Statfs_t
	return unix.Statfs(dir, &disk) == nil && (disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.RAMFS_MAGIC)
}

func check(dir string) error {
	var stat unix.Stat_t
	switch {
	case unix.Lstat(dir, &stat) != nil || !inMemory(dir):
		return fmt.Errorf("%s is not a directory in memory", dir)
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0:
		return fmt.Errorf("%s is not a directory that only this user can write", dir)
	}
	return nil
}

// Save replaces the claim's file.
func (c Claim) Save() error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	temporary := string(c.File) + ".new"
	for range 3 { // another manager that is stopping may remove the empty directory
		if err = prepare(filepath.Dir(temporary)); err == nil {
			err = os.WriteFile(temporary, text, 0o644)
		}
		if err == nil {
			err = os.Chmod(temporary, 0o644) // for anyone's `barge ipcs`, whatever the umask
		}
		if err == nil {
			return os.Rename(temporary, string(c.File)+suffix)
		}
	}
	return err
}

// Witness returns the path of the witness file that goes with the claim.
func (f File) Witness() string { return string(f) + ".witness" }

// Remove deletes the claim and its witness file and, if they were the last and
// Barge chose the place, their directory.
func (f File) Remove() {
	_, _ = os.Remove(f.Witness()), os.Remove(string(f)+suffix)
	if dir := filepath.Dir(string(f)); strings.HasPrefix(dir, userDirs) && os.Getenv(DirVariable) == "" {
		_ = syscall.Rmdir(dir)
	}
}

// Load reads a claim. One from another namespace comes back bound to no queue.
func (f File) Load() (c Claim, err error) {
	file, err := os.OpenFile(string(f)+suffix, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Claim{File: f}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err == nil {
		err = json.NewDecoder(io.LimitReader(file, maxClaim)).Decode(&c)
	}
	if err != nil || c.Namespace != sysv.Namespace() {
		return Claim{File: f}, err
	}
	c.File, c.Author = f, info.Sys().(*syscall.Stat_t).Uid
	return c, nil
}

// All returns every user's claims on queues in this namespace.
func All() (claims []Claim) {
	for _, dir := range everyPlace() {
		entries, _ := os.ReadDir(dir) // most places do not exist
		for _, entry := range entries {
			if name := entry.Name(); filepath.Ext(name) == suffix {
				if c, err := File(filepath.Join(dir, name[:len(name)-len(suffix)])).Load(); err == nil && c.Namespace != "" {
					claims = append(claims, c)
				}
			}
		}
	}
	return claims
}
