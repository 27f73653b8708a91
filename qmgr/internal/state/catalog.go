package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A Change is one to the definitions, both as the log will have it and as replay will read that.
type Change struct {
	config.Change
	Text []byte
}

// NewChange encodes a change, and reads it back. It needs no lock.
func NewChange(change config.Change) Change {
	text := encodeChange(change)
	return Change{mustDecodeChange(text), text}
}

// A Prefab is what a large change leaves, allocated beforehand so that Redefine is quick.
type Prefab struct {
	Catalog *config.Catalog

	queues    map[string]*Queue
	queueByID map[index.QueueID]*Queue
}

// MakeRoomForQueues is for a change that adds many.
func (f *Prefab) MakeRoomForQueues() {
	f.queues = make(map[string]*Queue, len(f.Catalog.Queues))
	f.queueByID = make(map[index.QueueID]*Queue, len(f.Catalog.Queues))
}

// Redefine changes the definitions. A queue that no longer holds messages goes, and must be empty.
// One that newly does is yet to be added. The prefab may be nil.
func (s *State) Redefine(change Change, prefab *Prefab) {
	s.do(&opCatalog{text: change.Text, decoded: &change.Change, prefab: prefab})
}

// opCatalog changes the definitions.
type opCatalog struct {
	text []byte // a config.Change, as JSON
	// These may be nil. They save apply's time, and change nothing of its outcome.
	decoded *config.Change
	prefab  *Prefab
}

func (*opCatalog) kind() kind              { return kindCatalog }
func (o *opCatalog) Fields(c *codec.Codec) { c.Bytes(&o.text) }

func (o *opCatalog) apply(s *State) error {
	if o.decoded == nil {
		change, err := decodeChange(o.text)
		if err != nil {
			return err
		}
		o.decoded = &change
	}
	if o.prefab != nil {
		s.install(o.prefab)
	} else {
		s.Catalog.Apply(*o.decoded)
	}
	if s.history != nil {
		s.history = &CatalogVersion{earlier: s.history, change: o.text}
	}
	return cmp.Or(s.followQueues(o.decoded.Queues), s.followSubscriptions(o.decoded.Subscriptions))
}

func (s *State) install(f *Prefab) {
	s.Catalog = f.Catalog
	if f.queues != nil {
		maps.Copy(f.queues, s.queues)
		maps.Copy(f.queueByID, s.queueByID)
		s.queues = f.queues
		s.queueByID = f.queueByID
	}
}

func (s *State) followQueues(delta config.Delta[config.Queue]) error {
	for _, name := range delta.Removed {
		if err := s.followQueue(name, &config.Queue{}); err != nil {
			return err
		}
	}
	for i := range delta.Set {
		def := &delta.Set[i]
		if err := s.followQueue(def.Name, def); err != nil {
			return err
		}
	}
	return nil
}

func (s *State) followQueue(name string, def *config.Queue) error {
	q := s.queues[name]
	if q == nil {
		return nil
	}
	q.Def = *def
	if def.Holds() {
		return nil
	}
	if q.Depth() > 0 {
		return errInconsistent
	}
	delete(s.queues, name)
	delete(s.queueByID, q.ID)
	s.countUndefined(name, -1)
	return nil
}

// CheckQueues reports a definition whose queue replay has not made. The rest of qmgr counts on there being none.
func (s *State) CheckQueues() error {
	for name, def := range s.Catalog.Queues {
		if def.Holds() && s.queues[name] == nil {
			return fmt.Errorf("queue %s is defined but not stored: restore a sound backup", name)
		}
	}
	for name, def := range s.Catalog.Channels {
		if def.Sends() && s.queues[def.Serves()] == nil {
			return fmt.Errorf("channel %s has lost its queue %s: restore a sound backup", name, def.Serves())
		}
	}
	return nil
}

// A CatalogVersion is the logged definitions at one moment: a change, and the version that it was
// made to. So a snapshot has only to keep a pointer, and can do the rest without the engine's lock.
type CatalogVersion struct {
	mu      sync.Mutex
	earlier *CatalogVersion // nil if change makes the whole catalog
	change  []byte
}

// CatalogVersion returns the present one. Only the first call takes long.
func (s *State) CatalogVersion() *CatalogVersion {
	if s.history == nil {
		s.history = &CatalogVersion{change: WholeCatalog(s.Catalog)}
	}
	return s.history
}

// Text returns the change that makes the whole catalog, and keeps that in place of the earlier versions.
func (v *CatalogVersion) Text() []byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.earlier == nil {
		return v.change
	}
	changes := [][]byte{v.change}
	for at := v.earlier; at != nil; {
		var change []byte
		change, at = at.parts()
		changes = append(changes, change)
	}
	c := config.NewCatalog()
	for _, text := range slices.Backward(changes) {
		c.Apply(mustDecodeChange(text))
	}
	v.earlier = nil
	v.change = WholeCatalog(c)
	return v.change
}

func (v *CatalogVersion) parts() (change []byte, earlier *CatalogVersion) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.change, v.earlier
}

// Catalog returns a copy of the definitions.
func (v *CatalogVersion) Catalog() *config.Catalog {
	c := config.NewCatalog()
	c.Apply(mustDecodeChange(v.Text()))
	return c
}

// WholeCatalog returns the text of the change that makes all of c that outlives qmgr.
func WholeCatalog(c *config.Catalog) []byte {
	c = c.Clone()
	c.DropTemporary()
	return encodeChange(config.NewCatalog().Diff(c))
}

func encodeChange(change config.Change) []byte {
	text, _ := json.Marshal(change) // no definition can fail to
	return text
}

func decodeChange(text []byte) (change config.Change, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a setting that we ignored might be one that keeps people out
	if err := decoder.Decode(&change); err != nil {
		return change, fmt.Errorf("a definition is not understood: %w: %s", err, store.RunNewer)
	}
	return change, nil
}

// mustDecodeChange is for what encodeChange has made in this run.
func mustDecodeChange(text []byte) config.Change {
	change, err := decodeChange(text)
	if err != nil {
		panic(fmt.Sprintf("state: %v", err))
	}
	return change
}
