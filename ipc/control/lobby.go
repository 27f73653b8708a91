package control

import (
	"container/list"
	"io"
	"net/netip"
	"sync"
)

// lobbySize is how many callers a process lets wait without having shown any right to.
const lobbySize = 4096

// A Lobby holds callers who have yet to show that they belong. When it is full,
// whoever has the most there loses their oldest, so nobody can crowd out others.
// Its zero value is ready.
type Lobby struct {
	// Size, if not 0, is a smaller limit than the usual.
	Size int

	mu       sync.Mutex
	count    int
	bySource map[string]*list.List // of *visitor
}

type visitor struct {
	conn  io.Closer
	left  bool
	place *list.Element
}

// Enter admits a caller. Its leave may be called more than once.
func (l *Lobby) Enter(source string, conn io.Closer) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count >= lobbySize || l.Size > 0 && l.count >= l.Size {
		l.evict()
	}
	if l.bySource == nil {
		l.bySource = map[string]*list.List{}
	}
	if l.bySource[source] == nil {
		l.bySource[source] = list.New()
	}
	v := &visitor{conn: conn}
	v.place, l.count = l.bySource[source].PushBack(v), l.count+1
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.remove(source, v)
	}
}

func (l *Lobby) evict() {
	var most *list.List
	var from string
	for source, visitors := range l.bySource {
		if most == nil || visitors.Len() > most.Len() {
			most, from = visitors, source
		}
	}
	oldest := most.Front().Value.(*visitor)
	l.remove(from, oldest)
	_ = oldest.conn.Close()
}

func (l *Lobby) remove(source string, v *visitor) {
	if v.left {
		return
	}
	v.left, l.count = true, l.count-1
	if l.bySource[source].Remove(v.place); l.bySource[source].Len() == 0 {
		delete(l.bySource, source)
	}
}

// Source returns what to count a network caller under: its address or, since one
// host may have a whole IPv6 network, that.
func Source(hostPort string) string {
	from, _ := netip.ParseAddrPort(hostPort)
	ip := from.Addr().Unmap().WithZone("")
	if ip.Is6() && !ip.IsLoopback() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return ip.String()
}
