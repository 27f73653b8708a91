package engine

import (
	"slices"
	"strings"
	"sync"

	"github.com/bargemq/barge/ipc/admin"
)

// ListQueues is Queues for a caller that does not hold lock, which it takes in short
// spells. A queue that comes or goes meanwhile may or may not be listed.
func (e *Engine) ListQueues(lock sync.Locker) []admin.QueueStatus {
	return e.listQueues(lock, func(string) bool { return true })
}

// OccupiedQueues is ListQueues for just the kernel queues, and those with messages on them or on their way.
func (e *Engine) OccupiedQueues(lock sync.Locker) []admin.QueueStatus {
	return e.listQueues(lock, func(name string) bool {
		q := e.queueNamed(name)
		return q != nil && (q.kernel != nil || q.Depth() > 0 || q.Reserved.Slots > 0)
	})
}

func (e *Engine) listQueues(lock sync.Locker, wanted func(name string) bool) []admin.QueueStatus {
	var found []*admin.QueueStatus
	seen := 0
	lock.Lock()
	for name := range e.state.Catalog.Queues { // which may change, or be replaced, between one turn and the next
		if wanted(name) {
			found = append(found, new(e.queueStatus(e.state.Catalog.Queues[name])))
		}
		seen++
		if seen%spell == 0 {
			lock.Unlock()
			lock.Lock()
		}
	}
	lock.Unlock()
	found = slices.DeleteFunc(found, func(q *admin.QueueStatus) bool { return q.Name == "" })
	slices.SortFunc(found, func(a, b *admin.QueueStatus) int { return strings.Compare(a.Name, b.Name) })
	found = slices.CompactFunc(found, func(a, b *admin.QueueStatus) bool { return a.Name == b.Name })
	all := make([]admin.QueueStatus, len(found))
	for i, q := range found {
		all[i] = *q
	}
	return all
}
