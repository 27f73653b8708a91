package watch

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

// These are how editors, browsers and transfer programs name what they have not finished.
var (
	temporaryPrefixes = []string{".", "~", "#"}
	temporarySuffixes = []string{"~", ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp"}
)

func isTemporary(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(temporaryPrefixes, func(p string) bool { return strings.HasPrefix(name, p) }) ||
		slices.ContainsFunc(temporarySuffixes, func(s string) bool { return strings.HasSuffix(name, s) })
}

// A stamp changes when a file does, and not when it is renamed.
type stamp struct {
	inode   uint64
	size    int64
	mode    fs.FileMode
	changed syscall.Timespec
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{inode: stat.Ino, size: info.Size(), mode: info.Mode(), changed: stat.Mtim}
}

var (
	errChanged      = errors.New("it is changing")
	errBeingWritten = errors.New("a program has it open for writing")
	errNotRegular   = errors.New("only plain files are sent, and links are not followed: move it away")
)

// openComplete opens a plain file that still has a stamp, and that nobody is known to be writing.
func openComplete(in *tree.Dir, name string, want stamp) (*os.File, error) {
	if !want.mode.IsRegular() {
		return nil, errNotRegular
	}
	file, err := in.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO may have its name by now
	if err != nil {
		return nil, err
	}
	if err := checkComplete(file, want); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func checkComplete(file *os.File, want stamp) error {
	if hasWriter(file) {
		return errBeingWritten
	}
	info, err := file.Stat()
	if err == nil && stampOf(info) != want {
		return errChanged
	}
	return err
}

// hasWriter asks for a lease, which the kernel refuses while anyone has the file open for writing.
// Only the file's owner may ask, or a process with CAP_LEASE. For others it is false.
func hasWriter(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would too
	}
	return errors.Is(err, unix.EAGAIN) && !isOnShare(file)
}

// isOnShare reports whether a file is on a server, which may refuse a lease though there is no writer.
func isOnShare(file *os.File) bool {
	var system unix.Statfs_t
	shares := []int64{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}
	return unix.Fstatfs(int(file.Fd()), &system) == nil && slices.Contains(shares, system.Type)
}
