package sim

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/bargemq/barge/internal/roster"
	"github.com/bargemq/barge/qmgr/internal/replica"
	"github.com/bargemq/barge/qmgr/internal/store"
)

const (
	stepsPerTick = 50
	// calmTicks is how long all may take to come right once the faults have ended.
	calmTicks = 3000
)

// A world is a replicated head office, and one or two shops that stand alone.
type world struct {
	*rand.Rand
	source *rand.ChaCha8
	seed   uint64
	logf   func(format string, args ...any)
	events map[event]int
	digest uint32
	err    error

	steps, ticks int
	reprieve     int   // ticks, if killBuried has acted
	lastToWait   *life // of those whose waits are on the stack
	actors       []func()
	machines     []*machine
	inFlight     []packet
	traffic
	faults

	// What the checks remember.
	committed map[uint64]uint32 // the checksum of each entry
	leaders   map[uint32]uint64 // by term
	votes     map[ballot]uint64
}

type ballot struct{ voter, term uint64 }

type packet struct {
	from, to *machine
	message  []byte
}

func newWorld(seed uint64) *world {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	source := rand.NewChaCha8(key)
	return &world{
		Rand: rand.New(source), source: source, seed: seed, logf: func(string, ...any) {}, events: map[event]int{},
		committed: map[uint64]uint32{}, leaders: map[uint32]uint64{}, votes: map[ballot]uint64{},
	}
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

func (w *world) now() time.Time {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(w.ticks) * replica.TickInterval)
}

func (w *world) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("seed %d, tick %d: %s", w.seed, w.ticks, fmt.Sprintf(format, args...))
	}
}

func (w *world) note(e event, whom string) {
	w.events[e]++
	w.logf("tick %d: %s: %s", w.ticks, whom, e)
}

func (w *world) add(actors ...func()) { w.actors = append(w.actors, actors...) }

func (w *world) run() error {
	w.chooseFaults()
	w.found()
	for range pick(w, 1, 2, 2, 2, 2, 2, 4) {
		w.newMachine()
	}
	w.startTraffic()
	defer w.endTraffic()
	w.add(w.deliver, w.deliver, w.deliver, w.deliver)
	for w.err == nil && (!w.calm() || w.unsettled() != "") {
		w.step()
	}
	if w.err == nil {
		w.checkEnd()
	}
	return w.err
}

func (w *world) step() {
	w.steps++
	if w.steps%stepsPerTick != 0 {
		pick(w, w.actors...)()
		return
	}
	w.ticks++
	if w.ticks == w.stormTicks+calmTicks+1 && w.killBuried() {
		w.reprieve = calmTicks
	}
	if w.ticks > w.stormTicks+calmTicks+w.reprieve {
		w.fail("the faults have long ended, and %s", w.unsettled())
		for _, m := range w.machines {
			if m.running() {
				view := m.node.View()
				w.logf("%s has term %d, entry %d, committed %d, and %s: %v",
					m.name, view.Term, view.Last, view.Committed, describe(view.Group), m.node.Progress())
			}
		}
	}
	for _, m := range w.machines {
		m.tick()
	}
	w.strikeAny()
}

// killBuried ends each life that waits beneath another's wait. On one stack it cannot go on, though the other
// may be waiting for just that. The other is left alone, so its own hang would still show.
func (w *world) killBuried() (found bool) {
	for _, m := range w.machines {
		if m.life != nil && m.waits > 0 && m.life != w.lastToWait {
			taking := m.taking
			m.strike(killed)
			if taking != nil { // its sender's call is buried too, and would see the connection break
				taking.end(errUnreachable)
			}
			found = true
		}
	}
	return found
}

// unsettled says what has yet to come right, if anything.
func (w *world) unsettled() string {
	if waiting := w.undelivered(); waiting != "" {
		return waiting
	}
	leader := w.leader()
	if leader == nil {
		return "nobody leads"
	}
	members := w.members()
	voters := min(len(members), roster.MaxVoters)
	if voters < 3 {
		voters = 1
	}
	view := leader.node.View()
	if len(view.Group.Voters()) != voters {
		return fmt.Sprintf("the group is %v", view.Group.Members)
	}
	for _, m := range members {
		switch {
		case m.life == nil || m.node == nil || view.Group.WithID(m.store.Member()) == nil:
			return m.name + " has no store that counts"
		case m.store.Committed() != view.Last:
			return fmt.Sprintf("%s has committed %d of %d", m.name, m.store.Committed(), view.Last)
		case m.suspect || m.wounded:
			return m.name + " may be damaged"
		}
	}
	return ""
}

// leader returns the machine with an engine in the latest term, or nil.
func (w *world) leader() (leader *machine) {
	for _, m := range w.machines {
		if m.life != nil && m.engine != nil && (leader == nil || m.term > leader.term) {
			leader = m
		}
	}
	return leader
}

func (w *world) members() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.removed })
}

func (w *world) machineWith(id uint64) *machine {
	for _, m := range w.machines {
		if slices.Contains(m.ids, id) {
			return m
		}
	}
	return nil
}

func (w *world) send(from *machine, m *pb.Message) {
	w.checkVote(m)
	encoded, _ := proto.Marshal(m) // every message has an encoding
	w.digest = crc32.Update(w.digest, crc32.IEEETable, encoded)
	if to := w.machineWith(m.GetTo()); to != nil && w.reaches(from, to) {
		w.inFlight = append(w.inFlight, packet{from, to, encoded})
	}
}

// deliver keeps to the order of sending, unless the network is at fault.
func (w *world) deliver() {
	for range w.IntN(len(w.inFlight) + 1) {
		i := 0
		disorderly := w.lossy && !w.calm() && w.oneIn(20)
		if disorderly {
			i = w.IntN(len(w.inFlight))
		}
		p := w.inFlight[i]
		if !disorderly || !w.oneIn(4) {
			w.inFlight = slices.Delete(w.inFlight, i, i+1)
		}
		if p.to.running() && w.reaches(p.from, p.to) && (!disorderly || w.oneIn(2)) {
			var m pb.Message
			_ = proto.Unmarshal(p.message, &m) // as it was marshalled
			p.to.node.Step(&m)
		}
	}
}

// checkVote wants a store to give one vote in a term, through any crash.
func (w *world) checkVote(m *pb.Message) {
	var candidate uint64
	switch {
	case m.GetType() == pb.MsgVote:
		candidate = m.GetFrom()
	case m.GetType() == pb.MsgVoteResp && !m.GetReject():
		candidate = m.GetTo()
	default:
		return
	}
	b := ballot{m.GetFrom(), m.GetTerm()}
	if earlier := w.votes[b]; earlier != 0 && earlier != candidate {
		w.fail("%s has voted twice in term %d", w.machineWith(b.voter).name, b.term)
	}
	w.votes[b] = candidate
	if saved := w.machineWith(b.voter).store.Ballot(); uint64(saved.Term) < b.term {
		w.fail("%s has voted in term %d, and has synced only term %d", w.machineWith(b.voter).name, b.term, saved.Term)
	}
}

// checkCommitted wants each entry that a machine has committed since it was last asked to be the same everywhere.
func (w *world) checkCommitted(m *machine) {
	before, _ := m.store.Span()
	m.checked = max(m.checked, before)
	commit := m.store.Committed()
	if m.checked >= commit || m.wounded {
		return
	}
	entries, err := m.store.Entries(m.checked+1, commit+1, store.MaxEntry)
	if err != nil {
		w.fail("%s cannot read what it has committed: %v", m.name, err)
	}
	for _, e := range entries {
		sum := crc32.Update(e.Term, crc32.IEEETable, e.Data)
		if earlier, known := w.committed[e.Index]; known && earlier != sum {
			w.fail("%s has committed another entry %d", m.name, e.Index)
		}
		w.committed[e.Index] = sum
		m.checked = e.Index
	}
}

// checkEnd wants every member's disk to give the same operations, and no channel to think that anything was lost.
func (w *world) checkEnd() {
	leader := w.leader()
	for _, m := range w.members() {
		for m.checked < m.store.Committed() && w.err == nil {
			w.checkCommitted(m)
		}
		reader, err := store.Inspect(m.disk.AfterPowerCut(w.Rand), func([]byte) error { return nil })
		if err != nil {
			w.fail("%s would not recover: %v", m.name, err)
			return
		}
		reader.Close()
	}
	channels := leader.engine.Channels()
	for _, shop := range w.shops {
		channels = append(channels, shop.engine.Channels()...)
	}
	for _, c := range channels {
		if c.LostByPartner > 0 {
			w.fail("channel %s reports %d messages lost", c.Name, c.LostByPartner)
		}
	}
}

func describe(g roster.Group) string {
	text := fmt.Sprint("revision ", g.Revision)
	for _, m := range g.Members {
		text += fmt.Sprintf(", %s %v", m.Name, m.Role)
	}
	return text
}
