package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/store"
)

// A catalogVersion is the logged definitions at one moment: a change, and the version that it was
// made to. A snapshot so has only to keep a pointer, and can do the rest without the engine's lock.
type catalogVersion struct {
	mu      sync.Mutex
	earlier *catalogVersion // nil if change makes the whole catalog
	change  []byte
}

func (e *Engine) catalogVersion() *catalogVersion {
	if e.history == nil {
		return &catalogVersion{change: wholeCatalog(e.catalog)}
	}
	return e.history
}

// text returns the change that makes the whole catalog, and keeps that in place of the earlier versions.
func (v *catalogVersion) text() []byte {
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
	v.earlier, v.change = nil, wholeCatalog(c)
	return v.change
}

func (v *catalogVersion) parts() (change []byte, earlier *catalogVersion) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.change, v.earlier
}

func (v *catalogVersion) catalog() *config.Catalog {
	c := config.NewCatalog()
	c.Apply(mustDecodeChange(v.text()))
	return c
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
		panic(fmt.Sprintf("engine: %v", err))
	}
	return change
}

// wholeCatalog returns the change that makes all that outlives qmgr.
func wholeCatalog(c *config.Catalog) []byte {
	c = c.Clone()
	c.DropTemporary()
	return encodeChange(config.NewCatalog().Diff(c))
}

// shareOf returns how much of wholeCatalog the definitions that a change sets would take.
func shareOf(change config.Change) int {
	size := sizeOf(change.Channels.Set) + sizeOf(change.Listeners.Set) + sizeOf(change.Users.Set) +
		sizeOf(change.Groups.Set) + sizeOf(change.Records.Set)
	for _, def := range change.Queues.Set {
		if def.Source != config.Temporary {
			size += encodedSize(def)
		}
	}
	for _, def := range change.Grants.Set {
		if def.Source != config.Temporary {
			size += encodedSize(def)
		}
	}
	if change.Manager != nil {
		size += encodedSize(change.Manager)
	}
	return size
}

func sizeOf[T any](defs []T) (size int) {
	for _, def := range defs {
		size += encodedSize(def)
	}
	return size
}

func encodedSize[T any](def T) int {
	text, _ := json.Marshal(def) // which cannot fail
	return len(text) + len(",")
}
