package queues

import (
	"fmt"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// refusalNews is how long a queue counts as full after max_bytes has kept out a put that did not wait.
const refusalNews = time.Minute

// IsFull counts a queue that has some bytes to spare only while someone wants more than those.
func (set *Set) IsFull(q *Live) bool {
	wanted := int64(1)
	if q.Line.Len() > 0 || set.Now().Sub(q.refusedAt) < refusalNews {
		wanted = max(q.refusedBytes, 1)
	}
	return q.full() || q.Def.MaxBytes > 0 && q.Bytes+q.Reserved.Bytes+wanted > int64(q.Def.MaxBytes)
}

// IsFullOfArrivals is IsFull, for a queue on which room is reserved.
func (set *Set) IsFullOfArrivals(q *Live) bool { return q.Reserved.Slots > 0 && set.IsFull(q) }

// KeptRoom says why puts are refused, or wait, though the store itself is not full. Otherwise it returns "".
func (set *Set) KeptRoom() string {
	waiting := 0
	if set.Lines.Disk.Len() > 0 {
		set.Lines.Disk.waiters.Ascend(func(w *Waiter) bool {
			if w.Link == nil { // a channel has a line of its own in status
				waiting++
			}
			return true
		})
	}
	free, _ := set.DiskRoom()
	arriving := set.Room.Promised
	swap := set.swapRoom()
	refuses := arriving+swap > 0 && free-arriving-swap-set.Room.Headroom < wire.ChunkSize
	switch {
	case refuses && arriving > 0:
		return fmt.Sprintf("no space for more messages, since %s of the store is kept for some that are on their way: "+
			"see `barge channel list`, take messages off their queues, or %s", SizeText(arriving), set.MoreRoom())
	case refuses:
		return fmt.Sprintf("no space for more messages, since %s of the store is kept until the large ones "+
			"on its transmission queues have gone: take messages off their queues, or %s",
			SizeText(swap), set.MoreRoom())
	case waiting > 0:
		return fmt.Sprintf("no space yet for %s that programs are waiting to put: take messages off their queues, "+
			"or %s",
			admin.Messages(int64(waiting)), set.MoreRoom())
	}
	return ""
}
