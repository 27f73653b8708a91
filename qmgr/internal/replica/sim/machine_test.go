package sim

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/bargemq/barge/internal/roster"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/internal/replica"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

const (
	// firstDisk gives segments of 4 KiB, which are soon recycled.
	firstDisk = 256 << 10
	roomyDisk = 16 << 20
	// maxNestedTicks ends a life whose inner wait needs its outer one to go on, which one stack cannot let it do.
	maxNestedTicks = 300
)

// A machine does for its Node what package member does in qmgr.
type machine struct {
	*world
	name    string
	ids     []uint64 // all that it has had
	disk    *memfs.FS
	damaged bool // it has noted that durably
	removed bool
	afflictions
	*life // nil while it is down
}

// A life is one run of qmgr.
type life struct {
	store *store.Replica // nil, like node, until it has been enrolled
	node  *replica.Node
	site
	term     uint32 // of its engine
	busy     bool   // it is waiting for a commit, further up the stack
	suspect  bool   // its scrub has found damage
	retiring bool
	waits    int // how many of its Node's are on the stack
	nested   int // for how many ticks that has been several
	checked  uint64
	seeding  *seeding
	taking   *seeding // whose sender waits, further up the stack, for it to be installed
	errands  []errand
	told     replica.Room // to the others
}

// An errand is what the engine has left to another goroutine.
type errand struct{ work, done func() }

func (l *life) Now(work func())         { work() }
func (l *life) Overstayed() bool        { return false }
func (l *life) Later(work, done func()) { l.errands = append(l.errands, errand{work, done}) }

// runErrand may wait for the followers.
func (m *machine) runErrand() {
	l := m.life
	m.commit(func(e *engine.Engine) error {
		next := l.errands[0]
		l.errands = l.errands[1:]
		next.work()
		next.done()
		e.Dispatch()
		return nil
	})
}

type seeding struct {
	sender *replica.Node
	to     *machine
	toLife *life
	seed   *store.Seed
	offer  *pb.Message
	stage  *store.Stage
	ended  bool
}

func (w *world) newMachine() *machine {
	m := &machine{world: w, name: fmt.Sprint("M", len(w.machines)), disk: memfs.New(roomyDisk)}
	w.machines = append(w.machines, m)
	w.add(m.write, m.sync, m.keepUp)
	return m
}

func (m *machine) newID() uint64 {
	id := m.Uint64()>>1 + 1
	m.ids = append(m.ids, id)
	return id
}

// found makes the first machine's store, as a manager that stood alone would have.
func (w *world) found() {
	m := w.newMachine()
	m.disk.SetCapacity(firstDisk)
	alone := w.newEngine(m.disk, "HQ", w.course().shops...)
	m.disk.SetCapacity(roomyDisk)
	self := roster.Member{Name: m.name, ID: m.newID(), Role: roster.Voter}
	group := roster.Group{ID: "group", Level: roster.Level, Members: []roster.Member{self}}
	if err := errors.Join(alone.Log().Close(), replica.Found(m.disk, group)); err != nil {
		w.fail("cannot found the group: %v", err)
	}
}

func (m *machine) awake() bool { return m.life != nil && m.ticks >= m.frozenUntil }

func (m *machine) running() bool { return m.awake() && m.node != nil }

func (m *machine) boot() {
	disk := m.disk
	disk.Before = func(op memfs.Op, name string) error { return m.beforeChange(disk, op, name) }
	m.life = &life{}
	if !m.damaged && len(disk.Names()) > 0 {
		m.open()
	}
}

func (m *machine) open() {
	l := m.life
	opened, err := store.OpenReplica(m.disk)
	if !m.survives(l, err) {
		return
	}
	l.store = opened
	l.node, err = replica.New(opened, replica.Env{
		Send: func(message *pb.Message) {
			if m.life == l {
				m.send(m, message)
			}
		},
		WritesOwn: m.seed%4 == 0, // which leaves a leader's disk no time to stall
		Writable:  func() {},
		Changed:   func() {},
		IntN:      m.IntN,
		NewCond:   func(lock sync.Locker) replica.Cond { return stepper{m, l, lock} },
	})
	m.survives(l, err)
}

// A stepper lets the world go on while a Node waits.
type stepper struct {
	m    *machine
	life *life
	lock sync.Locker
}

func (stepper) Broadcast() {}

func (s stepper) Wait() {
	s.lock.Unlock()
	defer s.lock.Lock()
	beneath := s.m.lastToWait
	s.m.lastToWait = s.life
	s.life.waits++
	defer func() {
		s.life.waits--
		s.m.lastToWait = beneath
	}()
	if s.m.life == s.life && s.m.err == nil {
		s.m.step()
	}
	// A frozen process does not see that its wait is over.
	for s.m.life == s.life && s.m.err == nil && !s.m.awake() {
		s.m.step()
	}
	if s.m.life != s.life || s.m.err != nil {
		s.life.node.Close()
	}
}

// survives reports whether a life goes on after something that it did. It allows only the errors that have a cause.
func (m *machine) survives(l *life, err error) bool {
	_, isDamage := errors.AsType[*store.DamageError](err)
	// Unlike a real disk, memfs does not lengthen a file that has been cut short.
	isDamage = isDamage || strings.Contains(fmt.Sprint(err), "beyond the allocated space")
	switch {
	case m.life != l:
		return false
	case err == nil:
		return true
	case errors.Is(err, replica.ErrDeposed):
		m.strike(deposed)
	case errors.Is(err, replica.ErrStalled):
		m.strike(gaveUp)
	case m.wounded && (isDamage || errors.Is(err, replica.ErrRolledBack) || errors.Is(err, errMissing)):
		m.damaged = true
		m.strike(damageFound)
	case m.resetting: // what a crash left of that does not open
		m.damaged = true
	default:
		m.fail("%s has failed with no fault: %v", m.name, err)
	}
	return false
}

func (m *machine) beforeChange(disk *memfs.FS, op memfs.Op, name string) error {
	if disk != m.disk {
		return syscall.EIO // whoever is asking is dead
	}
	m.fuse--
	if m.armed == "" || m.fuse >= 0 || m.armed == failedSync && op != memfs.Sync {
		return nil
	}
	fault := m.armed
	m.armed = ""
	if fault == failedSync {
		disk.ForgetDirty(name)
	}
	m.strike(fault)
	return syscall.EIO
}

// strike ends qmgr, and keeps what the fault would leave of its disk.
func (m *machine) strike(fault event) {
	m.note(fault, m.name)
	if fault == powerCut {
		m.disk = m.disk.AfterPowerCut(m.Rand)
	} else {
		m.disk = m.disk.AfterKill()
		m.hungUp = true
	}
	if m.life != nil {
		m.engine = nil
	}
	m.life = nil
}

func (m *machine) tick() {
	if m.hungUp {
		m.hungUp = false
		for _, other := range m.machines {
			if other.running() && m.reaches(m, other) && len(m.ids) > 0 {
				other.node.Lost(m.ids[len(m.ids)-1])
			}
		}
	}
	if !m.running() {
		return
	}
	l := m.life
	if l.waits < 2 {
		l.nested = 0
	} else if l.nested++; l.nested > maxNestedTicks {
		m.strike(killed)
		return
	}
	l.node.Tick()
	if !m.survives(l, errors.Join(l.node.View().Err, l.store.Err())) {
		return
	}
	m.checkCommitted(m)
	if m.oneIn(4) {
		m.gossip()
	}
}

// gossip tells the others of its room, and any whose store no longer counts.
func (m *machine) gossip() {
	view := m.node.View()
	group := view.Group
	member := m.store.Member()
	m.told = m.node.Room()
	for _, other := range m.machines {
		if other == m || !other.running() || !m.reaches(m, other) {
			continue
		}
		other.node.HearRoom(member, m.told)
		other.node.HearCommitted(view.Committed)
		if !other.running() { // it was struck as it applied what it heard
			continue
		}
		listed := group.Named(other.name)
		if listed != nil && listed.ID != other.store.Member() && group.Revision >= other.enrolledAt {
			other.damaged = true
			other.strike(discharged)
		}
	}
}

func (m *machine) write() {
	if m.running() && m.ticks >= m.stalledUntil {
		m.node.Write()
	}
}

// commit does something that waits for a majority, unless something else is.
func (m *machine) commit(do func(*engine.Engine) error) {
	l := m.life
	if !m.running() || l.engine == nil || l.busy {
		return
	}
	l.busy = true
	err := do(l.engine)
	l.busy = false
	m.survives(l, err)
}

func (m *machine) sync() {
	m.commit(func(e *engine.Engine) error { return e.Log().Sync(e.Written()) })
}

func (m *machine) keepUp() {
	l := m.life
	switch {
	case m.life == nil:
		if m.ticks >= m.downUntil {
			m.boot()
		}
	case !m.awake():
	case m.node == nil:
		m.enrol()
	case m.told != m.node.Room() && m.oneIn(2):
		m.gossip()
	case m.seeding != nil && !m.oneIn(4):
		m.seedSome()
	case m.seeding == nil && len(m.node.SeedsWanted()) > 0 && m.oneIn(2):
		m.openSeed(pick(m.world, m.node.SeedsWanted()...))
	case m.oneIn(10):
		m.scrub()
	case m.oneIn(30):
		m.survives(l, l.store.Vouch())
	case m.engine != nil:
		m.keepUpLead()
	case m.busy:
	case m.node.View().Ready:
		m.lead()
	case m.untidy():
		m.survives(l, l.store.Tidy())
	}
}

func (m *machine) untidy() bool {
	select {
	case <-m.store.Untidy():
		return true
	default:
		return m.oneIn(10) // as a full disk is tried again
	}
}

func (m *machine) lead() {
	l := m.life
	l.term = l.node.View().Term
	if earlier := m.leaders[l.term]; earlier != 0 {
		m.fail("term %d has had two engines", l.term)
	}
	m.leaders[l.term] = l.store.Member()
	env := m.engineEnv()
	env.Lead = l.node.Lead
	env.Outside = l
	l.busy = true
	e, err := engine.Open(nil, env)
	l.busy = false
	if m.survives(l, err) {
		m.note(elected, m.name)
		l.engine = e
	}
}

func (m *machine) keepUpLead() {
	l := m.life
	switch {
	case len(l.errands) > 0 && m.oneIn(2):
		m.runErrand()
	case l.retiring && m.oneIn(2):
		m.handOver()
	case m.oneIn(4):
		m.commit(func(*engine.Engine) error { return l.node.Reconcile() })
	case !l.busy && m.untidy():
		m.commit(func(e *engine.Engine) error { return e.Maintain(et.Lock(e.Dispatch)) })
	default:
		l.engine.Dispatch()
	}
}

// askLeader has the leader change the group, and reports whether it has.
func (m *machine) askLeader(change func(*replica.Node) error) (done bool) {
	leader := m.leader()
	if leader == nil || !m.reaches(m, leader) || !m.reaches(leader, m) {
		return false
	}
	node := leader.node
	leader.commit(func(*engine.Engine) error {
		done = change(node) == nil
		return node.View().Err
	})
	return done
}

// enrol is for a machine that has no store, or none that it trusts.
func (m *machine) enrol() {
	l := m.life
	if m.removed || l.busy || m.leader() == nil {
		return
	}
	label := m.leader().store.Label()
	id := m.newID()
	var revision uint64
	l.busy = true
	enrolled := m.askLeader(func(leader *replica.Node) error {
		err := leader.Change(func(g *roster.Group) error {
			if g.Named(m.name) == nil && !m.removed {
				g.Members = append(g.Members, roster.Member{Name: m.name, Role: roster.Admitted})
			}
			return nil
		})
		err = errors.Join(err, leader.Enrol(m.name, id))
		revision = leader.View().Group.Revision
		return err
	})
	l.busy = false
	if !enrolled || m.life != l {
		return
	}
	m.enrolledAt = revision
	m.resetting = true
	err := store.Reset(m.disk, label, id)
	if errors.Is(err, syscall.ENOSPC) || !m.survives(l, err) {
		return
	}
	m.note(enrolment, m.name)
	m.resetting, m.damaged, m.wounded = false, false, false
	m.open()
}

func (m *machine) scrub() {
	l := m.life
	if l.suspect {
		m.repair()
		return
	}
	passed, err := l.store.Scrub()
	switch {
	case err != nil && !m.wounded:
		m.fail("%s finds damage with no fault: %v", m.name, err)
	case err != nil:
		m.note(scrubFound, m.name)
		l.suspect = true
	case passed && m.wounded:
		m.notePass()
	}
}

func (m *machine) repair() {
	if m.engine != nil {
		m.retire()
		return
	}
	m.askLeader(func(leader *replica.Node) error { return leader.Discharge(m.name) })
}

func (m *machine) handOver() {
	l := m.life
	successor := pick(m.world, l.node.View().Group.Voters()...)
	if successor.Name == m.name {
		return
	}
	m.commit(func(e *engine.Engine) error {
		if err := e.Log().Flush(); err != nil {
			return err
		}
		m.note(handover, m.name)
		l.node.HandOver(successor.ID)
		for until := m.ticks + 10; m.life == l && m.ticks < until && m.err == nil; {
			m.step()
		}
		return replica.ErrDeposed // it exits whether or not that has worked
	})
}

func (m *machine) openSeed(member uint64) {
	seed, offer := m.node.OpenSeed(member)
	if seed != nil {
		to := m.machineWith(member)
		m.seeding = &seeding{sender: m.node, to: to, toLife: to.life, seed: seed, offer: offer}
	}
}

// seedSome sends the next few segments, so that anything may happen between them.
func (m *machine) seedSome() {
	l, s := m.life, m.seeding
	l.seeding = nil // which keeps this from being entered again
	done, err := s.advance(m)
	if !done && err == nil && m.life == l {
		l.seeding = s
		return
	}
	s.end(err)
}

func (s *seeding) end(err error) {
	if s.ended {
		return
	}
	s.ended = true
	s.seed.Close()
	if s.stage != nil {
		s.stage.Close()
	}
	if err == nil {
		s.to.note(seeded, s.to.name)
	}
	s.sender.SeedEnded(s.offer.GetTo(), err == nil)
}

var errUnreachable = errors.New("the connection broke")

func (s *seeding) advance(from *machine) (done bool, err error) {
	if !s.to.running() || s.to.life != s.toLife || !from.reaches(from, s.to) || !from.reaches(s.to, from) {
		return false, errUnreachable
	}
	if s.stage == nil {
		s.to.abandonStage()
		s.stage, err = s.to.node.Stage(s.offer)
		s.to.staging = s
		return false, err
	}
	if s.to.staging != s {
		s.stage = nil
		return false, errUnreachable
	}
	for range 1 + from.IntN(20) {
		if len(s.stage.Wanted) == 0 {
			return true, s.install()
		}
		data, err := s.seed.ReadSegment(s.stage.Wanted[0])
		if err == nil {
			err = s.stage.Add(s.stage.Wanted[0], data)
		}
		if err != nil {
			return false, err
		}
		s.stage.Wanted = s.stage.Wanted[1:]
	}
	return false, nil
}

func (s *seeding) install() error {
	s.to.staging = nil
	s.toLife.taking = s
	defer func() { s.toLife.taking = nil }()
	return s.to.node.TakeSeed(s.offer)
}

// abandonStage is what a follower does when the connection of a seed has gone silent.
func (m *machine) abandonStage() {
	if s := m.staging; s != nil && s.stage != nil {
		s.stage.Close()
		s.stage = nil
	}
	m.staging = nil
}
