package state

import (
	"encoding/json"

	"github.com/bargemq/barge/config"
)

// The disk always keeps room for checkpoints, so their size must be known before one is taken.

// Shares of a checkpoint, at most.
const (
	QueueSize    = 64
	sequenceSize = 192
)

// Overhead returns what a checkpoint would take with a number of queues, besides the catalog and the messages.
func (s *State) Overhead(queues int) int {
	return queues*QueueSize + len(s.sequences)*sequenceSize + len(s.byNumber)*producerSize +
		s.destinationsSize + s.undefinedSize +
		s.invitations.size() + s.keysSize() + s.memos.size +
		int(s.Archived.Messages)*archivedSize + len(s.archives)*sequenceSize
}

// ShareOf returns how much of WholeCatalog the definitions that a change sets would take.
func ShareOf(change config.Change) int {
	size := sizeOf(change.Channels.Set...) + sizeOf(change.Listeners.Set...) + sizeOf(change.Users.Set...) +
		sizeOf(change.Groups.Set...) + sizeOf(change.Records.Set...) + sizeOf(change.Subscriptions.Set...) +
		sizeOf(change.Processes.Set...)
	for _, def := range change.Queues.Set {
		if def.Source != config.Temporary {
			size += sizeOf(def)
		}
	}
	for _, def := range change.Grants.Set {
		if def.Source != config.Temporary {
			size += sizeOf(def)
		}
	}
	if change.Manager != nil {
		size += sizeOf(change.Manager)
	}
	return size
}

func sizeOf[T any](defs ...T) (size int) {
	for _, def := range defs {
		text, _ := json.Marshal(def) // which cannot fail
		size += len(text) + len(",")
	}
	return size
}
