package sim

import (
	"encoding/json"
	"hash/crc32"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

const roomyDisk = 16 << 20

// A site is one qmgr and its disk.
type site struct {
	*world
	name string
	skew time.Duration
	// unlogged are the jumps of its clock that a crash may yet hide from it.
	unlogged []time.Duration
	hardware
	disk     *memfs.FS
	stranded string         // the address of a message here that can never leave
	engine   *engine.Engine // nil while it is down

	armed         event // the fault that is to strike in the middle of the disk's work
	fuse          int   // changes to the disk until then
	full, wasFull bool
	maintaining   bool
	counters      counters // in a workflow
	errands       []errand
}

type hardware struct {
	first    int64 // the disk's first size decides that of its segments, and small ones are soon recycled
	capacity int64
	memory   int64
}

func (w *world) newSite(name string, h hardware, define func(*config.Catalog)) *site {
	s := &site{world: w, name: name, skew: time.Duration(w.IntN(100)) * time.Hour, hardware: h, disk: memfs.New(h.first)}
	s.boot()
	s.disk.SetCapacity(s.capacity)
	catalog := config.NewCatalog()
	define(catalog)
	if _, err := s.engine.Redefine(catalog, nil, false); err != nil || s.engine.Log().Flush() != nil {
		w.fail("cannot define %s: %v", name, err)
	}
	w.add(s.keepUp)
	return s
}

func (s *site) holdsAny() bool {
	held := s.engine.Health().Messages
	return held > 1 || held == 1 && s.stranded == ""
}

// keepUp is what the supervisor and qmgr do unasked.
func (s *site) keepUp() {
	switch e := s.engine; {
	case e == nil:
		s.boot()
	case len(s.errands) > 0 && s.oneIn(3):
		s.runErrand()
	case s.oneIn(20): // the lazy sync
		s.check(e, e.Log().Sync(e.Written()))
	case s.oneIn(50):
		s.check(e, e.Log().Vouch())
	case !s.maintaining && s.maintenanceDue():
		s.maintaining = true
		s.check(e, e.Maintain(et.Lock(func() { e.Dispatch(); s.step() })))
		s.maintaining = false
	default:
		e.Dispatch()
	}
}

// An errand is what the engine has left to another goroutine.
type errand struct{ work, done func() }

// outside returns nil in one world of four, whose engines wait for the disk themselves.
func (s *site) outside() engine.Outside {
	if s.seed%4 == 3 {
		return nil
	}
	return s
}

func (s *site) Now(work func()) { work() }

func (s *site) Overstayed() bool { return s.oneIn(4) }

func (s *site) Later(work, done func()) { s.errands = append(s.errands, errand{work, done}) }

// runErrand does the work of the oldest or, a while after that, what follows it.
func (s *site) runErrand() {
	next := s.errands[0]
	s.busyAt = s.steps
	if next.work != nil {
		s.errands[0].work = nil
		next.work()
		return
	}
	s.errands = s.errands[1:]
	s.events[preparation]++
	next.done()
	if s.engine != nil {
		s.engine.Dispatch()
	}
}

func (s *site) maintenanceDue() bool {
	select {
	case <-s.engine.Log().Untidy():
		return true
	default:
		_, full := s.engine.Log().Usage()
		return full != nil && s.oneIn(10)
	}
}

// check allows an error only from an engine that a fault has ended.
func (s *site) check(e *engine.Engine, err error) (alive bool) {
	if s.engine == e && err != nil {
		s.fail("%s has failed with no fault: %v", s.name, err)
	}
	return s.engine == e && err == nil
}

func (s *site) boot() {
	disk := s.disk
	disk.Before = func(op memfs.Op, name string) error { return s.beforeChange(disk, op, name) }
	s.errands = nil
	e, err := engine.Open(disk, engine.Env{
		Outside: s.outside(),
		Now:     func() time.Time { return s.now.Add(s.skew) },
		Uptime:  func() time.Duration { return s.now.Sub(time.Unix(0, 0)) },
		Random:  s.source, Logger: zerolog.Nop(), Memory: s.memory,
	})
	switch {
	case s.disk != disk:
		s.note(inRecovery, s.name)
	case err != nil:
		s.fail("%s does not recover: %v", s.name, err)
	default:
		s.engine = e
	}
}

func (s *site) arm(fault event) { s.armed, s.fuse = fault, s.IntN(8) }

func (s *site) beforeChange(disk *memfs.FS, op memfs.Op, name string) error {
	if disk != s.disk {
		return syscall.EIO // whoever is asking is dead
	}
	if name == "anchor" && op == memfs.Write && s.maintaining && s.engine != nil {
		s.events[checkpoint]++
	}
	if s.fuse--; s.armed == "" || s.fuse >= 0 || s.armed == failedSync && op != memfs.Sync || s.armed == failedWrite && op != memfs.Write {
		return nil
	}
	fault := s.armed
	if s.armed = ""; fault == failedSync {
		disk.ForgetDirty(name)
	}
	s.strike(fault)
	return syscall.EIO
}

// strike ends qmgr, and keeps what the fault would leave of its disk.
func (s *site) strike(fault event) {
	if s.note(fault, s.name); fault == powerCut {
		s.disk = s.disk.AfterPowerCut(s.Rand)
	} else {
		s.disk = s.disk.AfterKill()
	}
	s.hideJumps()
	if s.engine = nil; !s.calm && s.oneIn(4) {
		s.arm(pick(s.world, killed, powerCut, failedSync))
	}
}

// jump sets the site's clock. A workflow's goes by less, since its delays must then be waited out.
func (s *site) jump() {
	s.note(clockJump, s.name)
	seconds := s.IntN(7200) - 3600
	if s.workflow == nil {
		s.skew += time.Duration(seconds) * time.Second
		return
	}
	by := time.Duration(seconds/100) * time.Second
	s.skew += by
	s.unlogged = append(s.unlogged, by)
	switch e := s.engine; {
	case e == nil:
		s.hideJumps()
	case !s.maintaining && s.oneIn(2):
		e.WatchClock()
		if s.check(e, e.Log().Sync(e.Written())) {
			s.unlogged = nil
		}
	}
}

// hideJumps is for an engine that has ended. The next cannot tell those from the passing of time.
func (s *site) hideJumps() {
	for _, by := range s.unlogged {
		s.setForward += max(by, 0)
		s.setBack += max(-by, 0)
	}
	s.unlogged = nil
}

func (s *site) stop() {
	if e := s.engine; e != nil && !s.maintaining && s.check(e, e.Log().Close()) {
		s.strike(cleanStop)
	}
}

func (s *site) toggleFull() {
	if s.full = !s.full; !s.full {
		s.disk.SetCapacity(s.capacity)
		return
	}
	s.note(diskFilled, s.name)
	s.wasFull = true
	s.disk.SetCapacity(s.disk.Used())
}

func (s *site) heal() {
	s.armed, s.full = "", false
	s.disk.SetCapacity(s.capacity)
}

// A socket is a connection to qmgr. As there, a frame leaves only once its commit is synced,
// and what a caller wrote before it hung up may still arrive.
type socket struct {
	site    *site
	engine  *engine.Engine
	session *engine.Session
	in      [][]byte
	out     []gated
	hungUp  bool
}

var longData = regexp.MustCompile(`[A-Za-z0-9+/=]{40,}|(\d+,){15,}`)

type gated struct {
	frame []byte
	after store.Index
}

func (s *socket) Send(f wire.Frame, after store.Index) {
	if stored, is := f.(*wire.Stored); is && stored.More > 0 {
		s.sendEach(*stored, after)
		return
	}
	frame := s.site.encode(f)
	s.out, s.site.digest = append(s.out, gated{frame, after}), crc32.Update(s.site.digest, crc32.IEEETable, frame)
	s.site.busyAt = s.site.steps
	if *traceFrames {
		text, _ := json.Marshal(f) // every frame has an encoding
		s.site.logf("step %d: %s sends %T %s", s.site.steps, s.site.name, f, longData.ReplaceAll(text, []byte("…")))
	}
	switch f := f.(type) {
	case *wire.Return:
		s.site.events[returned]++
	case *wire.Fragment:
		s.site.events[fragment]++
	case *wire.Shortage:
		if len(f.Managers) > 2 {
			s.site.events[ringFound]++
		}
	}
}

func (s *socket) Congested() bool { return false }

func (s *socket) dead() bool { return s.site.engine != s.engine }

func (s *socket) write(f wire.Frame) { s.in = append(s.in, s.site.encode(f)) }

// read returns nil if nothing has come.
func (s *socket) read() wire.Frame {
	if len(s.out) == 0 || s.dead() || !s.site.check(s.engine, s.engine.Log().Sync(s.out[0].after)) {
		return nil
	}
	next := s.out[0]
	s.out = s.out[1:]
	return s.site.decode(next.frame)
}

// serve has the engine take some of what was written, and reports whether the socket is finished with.
func (s *socket) serve() (finished bool) {
	for n := 1 + s.site.IntN(4); n > 0 && len(s.in) > 0 && !s.dead() && s.session.Blocked() == nil; {
		f, taken := s.nextFrame(n)
		_ = s.session.Handle(f) // a refusal comes back as a frame
		n -= taken
	}
	if finished = s.hungUp && (len(s.in) == 0 || s.site.oneIn(10)); finished && !s.dead() {
		s.session.Close()
	}
	if !s.dead() {
		s.engine.Dispatch()
		s.site.check(s.engine, s.engine.Log().Err())
	}
	return finished || s.dead()
}

// sockets are one caller's: its latest, and any that qmgr has yet to see the end of.
type sockets []*socket

func (all *sockets) serveOne(w *world) {
	if len(*all) == 0 {
		return
	}
	// An old one is served seldom, so that it can outlast the start of the next.
	i := len(*all) - 1
	if w.oneIn(5) {
		i = w.IntN(len(*all))
	}
	if (*all)[i].serve() {
		*all = append((*all)[:i], (*all)[i+1:]...)
	}
}

func (w *world) encode(f wire.Frame) []byte {
	w.encoded = w.encoder.Append(w.encoded[:0], f)
	return slices.Clone(w.encoded)
}

func (w *world) decode(frame []byte) wire.Frame {
	f, err := wire.Decode(frame)
	if err != nil {
		w.fail("a frame is malformed: %v", err)
	}
	return f
}
