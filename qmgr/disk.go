package qmgr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/qmgr/kernel"
	"github.com/bargemq/barge/qmgr/store"
)

// checkStorePresent keeps a manager from starting afresh where it had messages,
// as it would if their disk were not mounted.
func checkStorePresent(child *control.Child) error {
	dir := child.Dir
	if exists, err := store.Exists(store.Dir(dir.Data())); exists || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil // opening it will say what is wrong
	}
	if child.First && !dir.HadStore() {
		return nil
	}
	return dir.StoreGone()
}

// ownFiles are those that qmgr watches, since they may be removed while it runs.
type ownFiles struct {
	lock    *os.File
	anchor  *os.File // stands for the whole store; nil until that is open
	applied appliedFile
	// failures keeps a lock that cannot be made from filling the log.
	failures sync.Once
}

func lockData(dir home.Dir) (*ownFiles, error) {
	lock, err := home.TryLock(dir.DataLock())
	return &ownFiles{lock: lock}, err
}

func (f *ownFiles) watchStore(dir home.Dir) (err error) {
	f.anchor, err = os.Open(dir.Anchor())
	return err
}

func (f *ownFiles) close() {
	_ = f.anchor.Close()
	_ = f.lock.Close()
}

// checkFiles fails if the store has gone. What has gone besides is made again.
func (s *server) checkFiles() error {
	if err := store.CheckInPlace(s.files.anchor); err != nil {
		return err
	}
	s.keepApplied()
	old := s.files.lock
	err := s.child.Dir.WithRoom(func() (err error) {
		s.files.lock, err = home.RenewLock(old)
		return err
	})
	switch {
	case home.IsLocked(err):
		return fmt.Errorf("the store's lock was removed, and another process may be using the store: %w", err)
	case err != nil:
		s.files.failures.Do(func() { s.child.Log.Warn().Err(err).Msg("cannot make the store's lock again") })
	case s.files.lock != old:
		s.child.Log.Warn().Str("file", old.Name()).Msg("a file was removed or replaced, and has been made again")
	}
	return nil
}

// openKernel tells the kernel queues of a restore, and forgets that only once they have acted on it.
func (s *server) openKernel() error {
	dir := s.child.Dir
	taken, err := os.ReadFile(dir.RestoreNote())
	restored := err == nil
	s.Lock()
	defer s.Unlock()
	if s.kernel = kernel.Open(s.engine, s, dir, s.child.Log, restored); !restored {
		return nil
	}
	s.child.Log.Warn().Bytes("backup_time", taken).Msg("the store has been restored: messages taken since the backup will be delivered again, and those put since are not here")
	return errors.Join(s.log.Sync(s.engine.Written()), os.Remove(dir.RestoreNote()))
}

// recordStore notes beside the data that there is a store.
func (s *server) recordStore() {
	s.Lock()
	record, _ := json.Marshal(home.StoreRecord{Manager: s.catalog().Manager.Name, Label: s.log.Label()}) // which cannot fail
	s.Unlock()
	if known, _ := os.ReadFile(s.child.Dir.StoreID()); bytes.Equal(known, record) {
		return
	}
	// It only guards against a later mishap, so a full disk is no reason not to serve.
	if err := os.WriteFile(s.child.Dir.StoreID(), record, 0o600); err != nil {
		s.child.Log.Warn().Err(err).Msg("cannot record the store's identity")
	}
}

// A dataDir is the store's directory. The store reuses a segment by renaming
// it, and a full XFS refuses that if the directory has no slack for the new name.
type dataDir struct {
	store.Dir
	home home.Dir
}

func newDataDir(dir home.Dir) dataDir { return dataDir{store.Dir(dir.Data()), dir} }

func (d dataDir) Rename(from, to string) error {
	return d.home.WithRoom(func() error { return d.Dir.Rename(from, to) })
}

var syncBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, time.Second, 5 * time.Second,
}

// A timedDisk measures the syncs of the files that it opens.
type timedDisk struct {
	store.FS
	mu     sync.Mutex
	count  uint64
	total  time.Duration
	within [len(syncBounds)]uint64
}

func (d *timedDisk) Open(name string) (store.File, error) {
	f, err := d.FS.Open(name)
	return timedFile{f, d}, err
}

type timedFile struct {
	store.File
	disk *timedDisk
}

func (f timedFile) Sync() error {
	start := time.Now()
	err := f.File.Sync()
	d, took := f.disk, time.Since(start)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count, d.total = d.count+1, d.total+took
	for i, bound := range syncBounds {
		if took <= bound {
			d.within[i]++
		}
	}
	return err
}

func (c call) syncTimes() error {
	d := c.server.disk
	d.mu.Lock()
	times := admin.Histogram{Count: d.count, SumSeconds: d.total.Seconds()}
	for i, bound := range syncBounds {
		times.Buckets = append(times.Buckets, admin.Bucket{Seconds: bound.Seconds(), Count: d.within[i]})
	}
	d.mu.Unlock()
	return reply(c, times)
}

// Free implements store.Gauge.
func (d *timedDisk) Free() (int64, error) { return d.FS.(store.Gauge).Free() }
