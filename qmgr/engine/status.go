package engine

import (
	"fmt"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// QueueStatus describes a queue.
func (e *Engine) QueueStatus(name string) (admin.QueueStatus, error) {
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
		status.Depth, status.Held = q.Depth(), q.Depth()-q.Count[index.Available]
		status.Handles, status.Expired, status.Purged, status.LastPut, status.LastGet = len(q.handles), q.expired, q.purged, e.wallTime(q.lastPut), e.wallTime(q.lastGet)
		status.Bytes, status.WaitingForRoom = q.bytes, q.line.len()
		status.Puts, status.Gets = q.arrived, q.left-q.expired-q.purged
		if arrived, ok := q.Oldest(); ok {
			status.OldestAgeSeconds = max(0, e.now().Unix()-int64(arrived))
		}
		if q.kernel != nil {
			q.describeKernel(&status)
		}
	}
	return status
}

// ChannelStatus describes a channel, all but its Link, which only chanmgr knows.
func (e *Engine) ChannelStatus(name string) (admin.ChannelStatus, error) {
	def, ok := e.state.Catalog.Channels[name]
	if !ok {
		return admin.ChannelStatus{}, Unknown(e, "channel", name, e.state.Catalog.Channels)
	}
	status := e.channelStatus(def)
	e.holdups()[name].describe(&status)
	if seq := e.senderSequence(def); seq != nil && seq.hold != nil {
		for _, p := range seq.concerned(e.queueNamed(def.Serves()), maxHeldShown) {
			content, _ := e.content(e.state.Entry(p)) // if it cannot be read, qmgr is stopping
			m := e.peek(content)
			status.Held = append(status.Held, admin.HeldMessage{ID: fmt.Sprintf("%x", m.ID[:]), Destination: m.Destination, PutTime: time.UnixMicro(m.PutTime)})
		}
	}
	return status, nil
}

const maxHeldShown = 100

// Flows returns what has crossed, by channel and partner.
func (e *Engine) Flows() map[string]map[string]admin.Flow {
	flows, now := map[string]map[string]admin.Flow{}, e.now()
	for key, seq := range e.sequenceByKey {
		if def := e.state.Catalog.Channels[key.Channel]; key.Sending != (def.Type == config.Sender) || def.Partner != "" && def.Partner != key.Partner {
			continue // from an earlier definition
		}
		if flows[key.Channel] == nil {
			flows[key.Channel] = map[string]admin.Flow{}
		}
		flow := seq.flow.describe(now)
		flow.LastConfirmed = e.wallTime(flow.LastConfirmed)
		flows[key.Channel][key.Partner] = flow
	}
	return flows
}

// Channels describes every channel.
func (e *Engine) Channels() (all []admin.ChannelStatus) {
	holdups := e.holdups()
	for _, def := range e.state.Catalog.Channels.Sorted() {
		status := e.channelStatus(def)
		holdups[def.Name].describe(&status)
		all = append(all, status)
	}
	return all
}

func (e *Engine) channelStatus(def config.Channel) admin.ChannelStatus {
	status := admin.ChannelStatus{Channel: def.Redacted()}
	if def.Type == config.Sender {
		q := e.queueStatus(e.queueNamed(def.Serves()).Def)
		status.Backlog, status.OldestAgeSeconds = q.Depth, q.OldestAgeSeconds
	}
	if seq := e.senderSequence(def); seq != nil {
		status.InDoubt, status.LostByPartner = int64(len(seq.Doubt)), seq.Lost
	}
	return status
}

// Under leastWatchedDisk, the spare segments of an empty store may come near max_disk.
const leastWatchedDisk = 128 << 20

// Health sums up the store and the queues.
func (e *Engine) Health() admin.ManagerHealth { return e.HealthOf(e.OccupiedQueues(Held{})) }

// HealthOf is Health, given what OccupiedQueues has just returned.
func (e *Engine) HealthOf(occupied []admin.QueueStatus) admin.ManagerHealth {
	health := admin.ManagerHealth{Name: e.state.Catalog.Manager.Name, Purged: e.purged, Attention: e.KeptObjects()}
	attend := func(format string, args ...any) {
		health.Attention = append(health.Attention, fmt.Sprintf(format, args...))
	}
	var full error
	if health.DiskBytes, full = e.log.Usage(); full != nil {
		attend("%v", full)
	} else if kept := e.keptRoom(); kept != "" {
		attend("%s", kept)
	} else if limit := int64(e.state.Catalog.Manager.MaxDisk); limit >= leastWatchedDisk && health.DiskBytes > limit-limit/10 {
		attend("the store takes %d MiB, and max_disk is %d MiB: take messages off their queues, or raise max_disk", health.DiskBytes>>20, limit>>20)
	}
	served := map[string]bool{}
	for _, def := range e.state.Catalog.Channels {
		if def.Type == config.Sender {
			served[def.Serves()] = true
		}
	}
	for _, q := range occupied {
		if e.queueNamed(q.Name) == nil {
			continue // it has gone since
		}
		if q.Kernel != nil {
			health.Waiting += q.Kernel.Waiting
			q.Depth += q.Kernel.Waiting + q.Kernel.Forwarding
		}
		if health.Messages += q.Depth; q.Name == e.state.Catalog.Manager.DeadLetterQueue {
			health.DeadLetters = q.Depth
		}
		age := time.Duration(q.OldestAgeSeconds) * time.Second
		switch {
		case q.Kernel != nil && q.Kernel.Problem != "":
			attend("kernel queue %s: %s", q.Name, q.Kernel.Problem)
		case q.Depth == 0 && !e.isFullOfArrivals(e.queueNamed(q.Name)):
		case q.Name == e.state.Catalog.Manager.DeadLetterQueue && q.Depth > 0:
			attend("the dead-letter queue holds %s: see why with `barge browse %s --all --lines`, and then send them on with `barge queue move %[2]s`",
				admin.Messages(q.Depth), q.Name)
		case q.Usage == config.Transmission && !served[q.Name]:
			attend("transmission queue %s holds %d messages and no channel serves it: define a sender channel", q.Name, q.Depth)
		case q.Usage == config.Transmission && q.InhibitGet:
			attend("transmission queue %s is not being sent, as its gets are inhibited: run `barge queue alter %[1]s --inhibit-get=false`", q.Name)
		case e.isFull(e.queueNamed(q.Name)):
			attend("%v", e.queueNamed(q.Name).errFull())
		case q.WarnDepth > 0 && q.Depth >= q.WarnDepth:
			attend("queue %s holds %d messages, and its warn_depth is %d: see to its consumer", q.Name, q.Depth, q.WarnDepth)
		case q.WarnAge > 0 && age >= time.Duration(q.WarnAge):
			attend("queue %s has a message %s old, and its warn_age is %s: see to its consumer", q.Name, age, q.WarnAge)
		}
	}
	if e.memory.used > e.memory.limit-e.memory.limit/memoryHeadroomShare {
		attend("%v", e.memory.errFull())
	}
	e.channelHealth(&health)
	return health
}

// refusalNews is how long a queue counts as full after max_bytes has kept out a put that did not wait.
const refusalNews = time.Minute

// isFull counts a queue that has some bytes to spare only while someone wants more than those.
func (e *Engine) isFull(q *queue) bool {
	wanted := int64(1)
	if q.line.len() > 0 || e.now().Sub(q.refusedAt) < refusalNews {
		wanted = max(q.refusedBytes, 1)
	}
	return q.full() || q.Def.MaxBytes > 0 && q.bytes+q.reserved.bytes+wanted > int64(q.Def.MaxBytes)
}

func (e *Engine) isFullOfArrivals(q *queue) bool { return q.reserved.slots > 0 && e.isFull(q) }

// keptRoom says why puts are refused, or wait, though the store itself is not full. Otherwise it returns "".
func (e *Engine) keptRoom() string {
	waiting := 0
	if e.lines.disk.len() > 0 {
		e.lines.disk.waiters.Ascend(func(w *waiter) bool {
			if w.from == nil { // a channel has a line of its own in status
				waiting++
			}
			return true
		})
	}
	free, _ := e.log.Room()
	arriving, swap := e.room.promised, e.swapRoom()
	refuses := arriving+swap > 0 && free-arriving-swap-e.room.headroom < wire.ChunkSize
	switch {
	case refuses && arriving > 0:
		return fmt.Sprintf("no space for more messages, since %s of the store is kept for some that are on their way: "+
			"see `barge channel list`, take messages off their queues, or %s", sizeText(arriving), e.moreRoom())
	case refuses:
		return fmt.Sprintf("no space for more messages, since %s of the store is kept until the large ones "+
			"on its transmission queues have gone: take messages off their queues, or %s", sizeText(swap), e.moreRoom())
	case waiting > 0:
		return fmt.Sprintf("no space yet for %s that programs are waiting to put: take messages off their queues, or %s",
			admin.Messages(int64(waiting)), e.moreRoom())
	}
	return ""
}
