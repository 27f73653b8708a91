package kernel

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// A fedList has the messages that were fed and not yet seen to leave, oldest first.
//
// Whatever readers select, messages of one type leave in the order that they came.
// So of each type, and of each content, those that remain are the latest.
type fedList struct {
	mu       sync.Mutex
	messages []fedMessage
	ofType   map[int64]int64 // how many
	bytes    int64
	added    uint64
}

type fedMessage struct {
	number     uint64 // in the order of feeding, from 1
	seq        uint64
	id         wire.MessageID
	mtype      int64
	content    uint64 // a hash of type and data
	length     int32
	persistent bool
}

var contentSeed = maphash.MakeSeed()

func contentOf(m sysv.Message) uint64 { return maphash.Bytes(contentSeed, m) }

// add comes after the message's msgsnd.
func (l *fedList) add(f engine.Feeding) {
	m := fedMessage{
		seq: f.Seq, id: f.ID, persistent: f.Persistent,
		mtype: f.Message.Type(), content: contentOf(f.Message), length: int32(len(f.Message.Data())),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ofType == nil {
		l.ofType = map[int64]int64{}
	}
	l.added++
	m.number = l.added
	l.messages = append(l.messages, m)
	l.ofType[m.mtype]++
	l.bytes += int64(m.length)
}

func (l *fedList) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.messages)
}

// addsUp reports whether the queue is the size that it would be with just these messages.
func (l *fedList) addsUp(info sysv.Info) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return info.Messages == int64(len(l.messages)) && info.Bytes == l.bytes
}

func (l *fedList) takeAll() []fedMessage {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.messages
	l.messages = nil
	l.ofType = nil
	l.bytes = 0
	return all
}

// take removes messages by their numbers, which ascend, and returns their seqs.
func (l *fedList) take(numbers []uint64) (seqs []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	end := l.through(numbers[len(numbers)-1])
	kept := end
	for _, m := range slices.Backward(l.messages[:end]) {
		if _, taken := slices.BinarySearch(numbers, m.number); !taken {
			kept--
			l.messages[kept] = m
			continue
		}
		seqs = append(seqs, m.seq)
		l.bytes -= int64(m.length)
		l.ofType[m.mtype]--
		if l.ofType[m.mtype] == 0 {
			delete(l.ofType, m.mtype)
		}
	}
	l.messages = l.messages[kept:]
	if len(l.messages) == 0 {
		l.messages = nil
	}
	return seqs
}

// through counts the messages up to a number.
func (l *fedList) through(number uint64) int {
	n, _ := slices.BinarySearchFunc(l.messages, number+1, func(m fedMessage, number uint64) int {
		return cmp.Compare(m.number, number)
	})
	return n
}

// A sighting is what the kernel said of a queue, once the messages up to a number had been sent to it.
type sighting struct {
	sysv.Info
	last uint64
	fed  int64 // how many of those may still be there
}

// surplus asks for the queue's depth, and returns the numbers of the messages that
// must have left: of each type, all but as many as the queue holds.
func (l *fedList) surplus(id sysv.Queue) (seen sighting, left []uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen.last = l.added
	seen.fed = int64(len(l.messages))
	seen.Info, err = id.Stat()
	if err != nil || seen.fed-int64(len(l.ofType)) < seen.Messages {
		return seen, nil, err
	}
	over := map[int64]int64{}
	var total int64
	for mtype, count := range l.ofType {
		if count > seen.Messages {
			over[mtype] = count - seen.Messages
			total += count - seen.Messages
		}
	}
	for i := 0; int64(len(left)) < total; i++ {
		if m := l.messages[i]; over[m.mtype] > 0 {
			over[m.mtype]--
			left = append(left, m.number)
		}
	}
	seen.fed -= total
	return seen, left, nil
}

// missing returns the numbers of the messages that a finished census did not find.
func (l *fedList) missing(c *census) (left []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range slices.Backward(l.messages[:l.through(c.from.last)]) {
		if c.present[m.content] > 0 {
			c.present[m.content]--
		} else {
			left = append(left, m.number)
		}
	}
	slices.Reverse(left)
	return left
}
