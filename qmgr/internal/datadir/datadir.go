// Package datadir looks after the directory that the store lives in. It takes the lock that
// keeps other processes out, notices files that are removed while qmgr runs, and gives the
// store a disk whose syncs are timed.
package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// CheckStorePresent keeps a manager from starting afresh where it had messages, as it would
// if their disk were not mounted. first says that the manager is starting, and not qmgr alone.
func CheckStorePresent(dir home.Dir, first bool) error {
	exists, err := store.Exists(store.Dir(dir.Data()))
	if exists || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil // opening it will say what is wrong
	}
	if first && !dir.HadStore() {
		return nil
	}
	return dir.StoreGone()
}

// A Dir is a data directory that this process has locked.
type Dir struct {
	home   home.Dir
	log    zerolog.Logger
	disk   *Disk
	lock   *os.File
	anchor *os.File // stands for the whole store; nil until WatchStore
	// lockWarning keeps a lock that cannot be made from filling the log.
	lockWarning sync.Once
}

// A supervisor that dies may have just started a qmgr, which takes the lock after the next supervisor
// has found it free. That qmgr soon sees that it is alone, and exits.
const (
	orphanTime = 3 * time.Second
	lockRetry  = 10 * time.Millisecond
)

// Lock takes the data directory of the manager in dir, or fails if another process keeps it.
func Lock(dir home.Dir, log zerolog.Logger) (*Dir, error) {
	lock, err := home.TryLock(dir.DataLock())
	for began := time.Now(); home.IsLocked(err) && time.Since(began) < orphanTime; {
		time.Sleep(lockRetry)
		lock, err = home.TryLock(dir.DataLock())
	}
	if err != nil {
		return nil, err
	}
	return &Dir{home: dir, log: log, disk: newDisk(dir), lock: lock}, nil
}

// Close gives the directory up.
func (d *Dir) Close() {
	_ = d.anchor.Close()
	_ = d.lock.Close()
}

// Disk returns the file system to open the store on.
func (d *Dir) Disk() *Disk { return d.disk }

// WatchStore prepares for CheckStore. The store must be open.
func (d *Dir) WatchStore() (err error) {
	d.anchor, err = os.Open(d.home.Anchor())
	return err
}

// CheckStore fails if the store has been removed or replaced.
func (d *Dir) CheckStore() error { return store.CheckInPlace(d.anchor) }

// RenewLock makes the lock again if its file has gone. It fails only if another process has it.
func (d *Dir) RenewLock() error {
	old := d.lock
	err := d.home.WithRoom(func() (err error) {
		d.lock, err = home.RenewLock(old)
		return err
	})
	switch {
	case home.IsLocked(err):
		return fmt.Errorf("the store's lock was removed, and another process may be using the store: %w", err)
	case err != nil:
		d.lockWarning.Do(func() { d.log.Warn().Err(err).Msg("cannot make the store's lock again") })
	case d.lock != old:
		d.log.Warn().Str("file", old.Name()).Msg("a file was removed or replaced, and has been made again")
	}
	return nil
}

// RecordStore notes beside the data that there is a store, and whose it is.
func (d *Dir) RecordStore(manager string, label []byte) {
	record, _ := json.Marshal(home.StoreRecord{Manager: manager, Label: label}) // which cannot fail
	known, _ := os.ReadFile(d.home.StoreID())
	if bytes.Equal(known, record) {
		return
	}
	// It only guards against a later mishap, so a full disk is no reason not to serve.
	if err := os.WriteFile(d.home.StoreID(), record, 0o600); err != nil {
		d.log.Warn().Err(err).Msg("cannot record the store's identity")
	}
}
