package qmgr

import (
	"bytes"
	"encoding/json"
	"errors"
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
