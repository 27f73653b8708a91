// Package memfs is a store.FS for tests: a disk in memory that can lose power,
// fail a sync and fill up.
package memfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/bargemq/barge/qmgr/internal/store"
)

const sectorSize = 512

// An Op is a kind of change to the disk.
type Op string

// The changes.
const (
	Create  Op = "create"
	Write   Op = "write"
	Sync    Op = "sync"
	Rename  Op = "rename"
	Remove  Op = "remove"
	SyncDir Op = "syncdir"
)

// FS keeps apart what programs see and what the disk holds.
type FS struct {
	// Before, if set, is called ahead of each change, and may fail it. A failed
	// Sync forgets which sectors were dirty, as Linux does.
	Before func(op Op, name string) error

	mu       sync.Mutex
	capacity int64
	names    map[string]*inode
	durable  map[string]*inode
	unsynced []nameChange
}

// A nameChange moves file from one name to another; either may be empty.
type nameChange struct {
	from, to string
	file     *inode
}

type inode struct {
	cached, onDisk []byte
	dirty          map[int]bool // sectors
	shared         bool         // its bytes may be another inode's too, so own precedes any change
}

func (n *inode) own() {
	if n.shared {
		n.cached = slices.Clone(n.cached)
		n.onDisk = slices.Clone(n.onDisk)
		n.shared = false
	}
}

// New returns an empty disk.
func New(capacity int64) *FS {
	return &FS{capacity: capacity, names: map[string]*inode{}, durable: map[string]*inode{}}
}

// AfterPowerCut returns what a power cut might leave: any of the unsynced
// sectors and changes of name, in any combination. m is not affected.
func (m *FS) AfterPowerCut(random *rand.Rand) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	// All, none and a mixture are each worth trying often.
	odds := []float64{0, 0.5, 0.9, 1}[random.IntN(4)]
	names := maps.Clone(m.durable)
	for _, change := range m.unsynced {
		if random.Float64() < odds {
			change.apply(names)
		}
	}
	after := New(m.capacity)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		file := names[name]
		data := file.onDisk
		if len(file.dirty) > 0 {
			data = slices.Clone(data)
		} else {
			file.shared = true
		}
		for _, sector := range slices.Sorted(maps.Keys(file.dirty)) {
			if random.Float64() < odds {
				data = file.withSector(data, sector)
			}
		}
		after.names[name] = &inode{cached: data, onDisk: data, dirty: map[int]bool{}, shared: true}
	}
	after.durable = maps.Clone(after.names)
	return after
}

// AfterKill returns the disk as the next process would find it, with all that
// is unsynced still unsynced. m is not affected.
func (m *FS) AfterKill() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := map[*inode]*inode{}
	copyOf := func(file *inode) *inode {
		if copies[file] == nil {
			file.shared = true
			copies[file] = &inode{cached: file.cached, onDisk: file.onDisk, dirty: maps.Clone(file.dirty), shared: true}
		}
		return copies[file]
	}
	after := New(m.capacity)
	for name, file := range m.names {
		after.names[name] = copyOf(file)
	}
	for name, file := range m.durable {
		after.durable[name] = copyOf(file)
	}
	for _, change := range m.unsynced {
		after.unsynced = append(after.unsynced, nameChange{change.from, change.to, copyOf(change.file)})
	}
	return after
}

func (c nameChange) apply(names map[string]*inode) {
	if names[c.from] == c.file {
		delete(names, c.from)
	}
	if c.to != "" {
		names[c.to] = c.file
	}
}

func (n *inode) withSector(data []byte, sector int) []byte {
	start, end := sector*sectorSize, min((sector+1)*sectorSize, len(n.cached))
	data = append(data, make([]byte, max(0, end-len(data)))...)
	copy(data[start:end], n.cached[start:end])
	return data
}

// SetCapacity changes the size of the disk, as another program's files would.
func (m *FS) SetCapacity(capacity int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = capacity
}

// Used returns the size of all files.
func (m *FS) Used() (bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, file := range m.names {
		bytes += int64(len(file.cached))
	}
	return bytes
}

// Names returns the files' names, in order.
func (m *FS) Names() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.names))
}

// Damage replaces a file's content with what edit makes of it.
func (m *FS) Damage(name string, edit func(data []byte) []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := m.names[name]
	file.own()
	file.cached = edit(file.cached)
	file.onDisk = slices.Clone(file.cached)
}

// ForgetDirty does to a file what a failed sync does: programs see its unsynced
// sectors, and no later sync writes them.
func (m *FS) ForgetDirty(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.names[name].dirty)
}

func (m *FS) before(op Op, name string) error {
	if m.Before == nil {
		return nil
	}
	return m.Before(op, name)
}

func (m *FS) rename(op Op, from, to string) error {
	if err := m.before(op, from); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.names[from] == nil {
		return &fs.PathError{Op: string(op), Path: from, Err: fs.ErrNotExist}
	}
	m.change(nameChange{from, to, m.names[from]})
	return nil
}

func (m *FS) change(c nameChange) {
	c.apply(m.names)
	m.unsynced = append(m.unsynced, c)
}

// Create implements store.FS. Even the file's size is lost unless it is synced.
func (m *FS) Create(name string, size int64) (store.File, error) {
	if err := m.before(Create, name); err != nil {
		return nil, err
	}
	used := m.Used()
	m.mu.Lock()
	defer m.mu.Unlock()
	if used+size > m.capacity {
		return nil, &fs.PathError{Op: "create", Path: name, Err: syscall.ENOSPC}
	}
	file := &inode{cached: make([]byte, size), dirty: map[int]bool{int(size-1) / sectorSize: true}}
	m.change(nameChange{to: name, file: file})
	return &handle{m, name, file}, nil
}

// Open implements store.FS.
func (m *FS) Open(name string) (store.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.names[name] == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &handle{m, name, m.names[name]}, nil
}

// List implements store.FS.
func (m *FS) List() (map[string]int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sizes := map[string]int64{}
	for name, file := range m.names {
		sizes[name] = int64(len(file.cached))
	}
	return sizes, nil
}

// Rename implements store.FS.
func (m *FS) Rename(from, to string) error { return m.rename(Rename, from, to) }

// Remove implements store.FS.
func (m *FS) Remove(name string) error { return m.rename(Remove, name, "") }

// SyncDir implements store.FS.
func (m *FS) SyncDir() error {
	if err := m.before(SyncDir, ""); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.durable, m.unsynced = maps.Clone(m.names), nil
	return nil
}

// Capacity implements store.FS.
func (m *FS) Capacity() (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.capacity, nil
}

// Path implements store.FS.
func (m *FS) Path(name string) string { return "mem/" + name }

type handle struct {
	fs   *FS
	name string
	file *inode
}

func (h *handle) ReadAt(p []byte, offset int64) (int, error) {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	n := copy(p, h.file.cached[min(offset, int64(len(h.file.cached))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (h *handle) WriteAt(p []byte, offset int64) (int, error) {
	if err := h.fs.before(Write, h.name); err != nil {
		return 0, err
	}
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	end := int(offset) + len(p)
	if end > len(h.file.cached) {
		return 0, errors.New("memfs: a write beyond the allocated space")
	}
	for sector := int(offset) / sectorSize; sector*sectorSize < end; sector++ {
		h.file.dirty[sector] = true
	}
	h.file.own()
	return copy(h.file.cached[offset:], p), nil
}

func (h *handle) Sync() error {
	err := h.fs.before(Sync, h.name)
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	if err == nil {
		for sector := range h.file.dirty {
			h.file.own()
			h.file.onDisk = h.file.withSector(h.file.onDisk, sector)
		}
	}
	clear(h.file.dirty)
	return err
}

func (h *handle) Close() error { return nil }

// Free implements store.Gauge.
func (m *FS) Free() (int64, error) {
	capacity, err := m.Capacity()
	return max(capacity-m.Used(), 0), err
}
