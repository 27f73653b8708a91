package engine

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// QueueStatus describes a queue.
func (e *Engine) QueueStatus(name string) (admin.QueueStatus, error) {
	if subscription, found := topic.SubscriptionIn(name); found {
		sub := e.topics.Named(subscription)
		if sub == nil {
			return admin.QueueStatus{}, e.ErrNoSubscription(subscription)
		}
		if sub.Def.To != "" {
			return admin.QueueStatus{}, errFeeds(sub.Def)
		}
		return e.queueStatus(sub.Def.Queue()), nil
	}
	def, ok := e.state.Catalog.Queues[name]
	if !ok {
		return admin.QueueStatus{}, Unknown(e, "queue", name, e.state.Catalog.Queues)
	}
	return e.queueStatus(def), nil
}

// Queues describes every queue.
func (e *Engine) Queues() (all []admin.QueueStatus) {
	for _, def := range e.state.Catalog.Queues.Sorted() {
		all = append(all, e.queueStatus(def))
	}
	return all
}

func (e *Engine) queueStatus(def config.Queue) admin.QueueStatus {
	status := admin.QueueStatus{Queue: def}
	if q := e.queueNamed(def.Name); q != nil {
		status.Depth, status.Held = q.Depth(), q.Held()
		status.Delayed = q.Count[index.Delayed]
		status.Consumers = q.consumers()
		status.Producers = len(q.producers)
		status.Duplicates = q.duplicates
		status.CopiesSkipped = q.CopiesSkipped
		status.Superseded = q.Superseded
		status.Handles, status.Expired, status.Purged, status.LastPut, status.LastGet = len(q.handles), q.Expired,
			q.Cleared, e.queues.WallTime(q.LastPut), e.queues.WallTime(q.LastGet)
		status.Bytes, status.WaitingForRoom = q.Bytes, q.Line.Len()
		status.Puts, status.Gets = q.Arrived, q.Removed-q.Expired-q.Cleared-q.Superseded-q.Dropped
		status.OldestAgeSeconds = q.OldestAge()
		status.TriggersMade = q.triggers
		if q.starter != nil {
			status.TriggerProblem = q.starter.problem()
		}
		if q.kernel != nil {
			q.describeKernel(&status)
		}
	}
	return status
}

// Under leastWatchedDisk, the spare segments of an empty store may come near max_disk.
const leastWatchedDisk = 128 << 20

// Health sums up the store and the queues.
func (e *Engine) Health() admin.ManagerHealth { return e.HealthOf(e.OccupiedQueues(Held{})) }

// HealthOf is Health, given what OccupiedQueues has just returned.
func (e *Engine) HealthOf(occupied []admin.QueueStatus) admin.ManagerHealth {
	health := admin.ManagerHealth{Name: e.state.Catalog.Manager.Name, Purged: e.queues.Purged}
	attention.Set(&health, attention.ObjectKept.Each(attention.Manager, attention.Unknown, e.KeptObjects()))
	health.Keys = int64(e.state.Keys.Len())
	health.ReportsDropped = e.queues.DroppedReports.Count
	e.addStoreHealth(&health)
	served := map[string]bool{}
	for _, def := range e.state.Catalog.Channels {
		if def.Sends() {
			served[def.Serves()] = true
		}
	}
	for _, q := range occupied {
		if e.queueNamed(q.Name) != nil { // or it has gone since
			e.addQueueHealth(&health, q, served[q.Name])
			addTriggerHealth(&health, q)
		}
	}
	if memory := &e.queues.Memory; memory.Used > memory.Limit-memory.Limit/queues.MemoryHeadroomShare {
		attention.Add(&health, attention.MemoryFull.Of(attention.Manager, attention.Unknown, "%v", memory.ErrFull()))
	}
	health.Superseded = e.queues.Superseded
	e.topics.AddHealth(&health)
	e.channels.AddHealth(&health)
	return health
}

func (e *Engine) addStoreHealth(health *admin.ManagerHealth) {
	attend := func(kind attention.Kind, format string, args ...any) {
		attention.Add(health, kind.Of(attention.Manager, attention.Unknown, format, args...))
	}
	if cause := e.queues.LatelyDropped(); cause != nil {
		attend(attention.ReportDropped, "a report has been dropped: %v", cause)
	}
	var full error
	health.DiskBytes, full = e.log.Usage()
	limit := int64(e.state.Catalog.Manager.MaxDisk)
	switch kept := e.queues.KeptRoom(); {
	case full != nil:
		attend(attention.StoreFull, "%v", full)
	case kept != "":
		attend(attention.StoreFull, "%s", kept)
	case limit >= leastWatchedDisk && health.DiskBytes > limit-limit/10:
		attend(attention.DiskLow, "the store takes %d MiB, and max_disk is %d MiB: "+
			"take messages off their queues, or raise max_disk", health.DiskBytes>>20, limit>>20)
	}
}

func (e *Engine) addQueueHealth(health *admin.ManagerHealth, q admin.QueueStatus, served bool) {
	if q.Kernel != nil {
		health.Waiting += q.Kernel.Waiting
		q.Depth += q.Kernel.Waiting + q.Kernel.Forwarding
	}
	health.Messages += q.Depth
	health.Delayed += q.Delayed
	isForDeadLetters := q.Name == e.state.Catalog.Manager.DeadLetterQueue
	if isForDeadLetters {
		health.DeadLetters = q.Depth
	}
	attend := func(kind attention.Kind, since time.Time, format string, args ...any) {
		attention.Add(health, kind.Of("queue "+q.Name, since, format, args...))
	}
	live := e.queueNamed(q.Name).Live
	age := time.Duration(q.OldestAgeSeconds) * time.Second
	oldest := e.queues.WallTime(e.queues.Now().Add(-age))
	switch {
	case q.Kernel != nil && q.Kernel.Problem != "":
		attend(attention.KernelQueue, attention.Unknown, "kernel queue %s: %s", q.Name, q.Kernel.Problem)
	case q.Depth == 0 && !e.queues.IsFullOfArrivals(live):
	case isForDeadLetters && q.Depth > 0:
		attend(attention.DeadLetters, oldest, "the dead-letter queue holds %s: "+
			"see why with `barge browse %s --all --lines`, and then send them on with `barge queue move %[2]s`",
			admin.Messages(q.Depth), q.Name)
	case q.Usage == config.Transmission && !served:
		attend(attention.QueueUnserved, oldest,
			"transmission queue %s holds %d messages and no channel serves it: define a sender channel",
			q.Name, q.Depth)
	case q.Usage == config.Transmission && q.InhibitGet:
		attend(attention.QueueUnserved, oldest, "transmission queue %s is not being sent, as its gets are inhibited: "+
			"run `barge queue alter %[1]s --inhibit-get=false`", q.Name)
	case e.queues.IsFull(live):
		attend(attention.QueueFull, q.LastPut, "%v", live.ErrFull())
	case q.WarnDepth > 0 && q.Depth >= q.WarnDepth:
		attend(attention.QueueDeep, attention.Unknown,
			"queue %s holds %d messages, and its warn_depth is %d: see to its consumer", q.Name, q.Depth, q.WarnDepth)
	case q.WarnAge > 0 && age >= time.Duration(q.WarnAge):
		attend(attention.QueueOld, oldest.Add(time.Duration(q.WarnAge)),
			"queue %s has a message %s old, and its warn_age is %s: see to its consumer", q.Name, age, q.WarnAge)
	}
}
