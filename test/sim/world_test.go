package sim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
)

// An event is something that a campaign must be seen to have included.
type event string

const (
	killed       event = "kill"
	powerCut     event = "power cut"
	failedSync   event = "failed sync"
	failedWrite  event = "failed write"
	inRecovery   event = "fault during recovery"
	cleanStop    event = "clean stop"
	diskFilled   event = "full disk"
	linkCut      event = "cut link"
	linkRestart  event = "channel restart"
	clientCut    event = "cut client"
	stall        event = "stall"
	clockJump    event = "clock jump"
	noSpace      event = "put refused for space"
	doubtSettled event = "request recalled as done"
	checkpoint   event = "checkpoint"
	attachment   event = "attachment delivered"
	delivered    event = "message delivered"
)

var allEvents = []event{
	killed, powerCut, failedSync, failedWrite, inRecovery, cleanStop, diskFilled, linkCut, linkRestart, clientCut, stall, clockJump,
	noSpace, doubtSettled, checkpoint, attachment, delivered,
}

// drainSteps is many times what any run needs once its faults have ended.
const drainSteps = 400_000

// A world is a chain of sites. Producers along it put to Q at the last, where one
// program moves each message to DONE in a transaction, and another takes it from there.
type world struct {
	seed   uint64
	source *rand.ChaCha8
	*rand.Rand
	now time.Time

	sites   []*site
	links   []*link
	clients []*client
	actors  []*actor
	orders  []*order
	faults  []func()
	calm    bool
	steps   int

	events  map[event]int
	digest  uint32 // of every frame that an engine has sent
	logf    func(format string, args ...any)
	failure error
}

// An actor is anything that takes steps of its own.
type actor struct {
	step         func()
	stalledUntil int
}

func newWorld(seed uint64) *world {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	w := &world{seed: seed, source: rand.NewChaCha8(key), now: time.Unix(1_800_000_000, 0), events: map[event]int{}}
	w.Rand = rand.New(w.source)
	return w
}

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) add(step func()) { w.actors = append(w.actors, &actor{step: step}) }

func (w *world) note(e event, where string) {
	if w.events[e]++; w.logf != nil && e != delivered {
		w.logf("step %d: %s: %s", w.steps, where, e)
	}
}

func (w *world) fail(format string, args ...any) {
	w.failure = cmp.Or(w.failure, fmt.Errorf("step %d: %w", w.steps, fmt.Errorf(format, args...)))
}

func (w *world) build() {
	names := []string{"A", "B", "C"}[:2+w.IntN(2)]
	for i, name := range names {
		w.sites = append(w.sites, w.newSite(name, func(c *config.Catalog) { w.define(c, names, i) }))
	}
	last, withCargo := w.sites[len(w.sites)-1], w.oneIn(5)
	for i, s := range w.sites {
		if s != last {
			w.links = append(w.links, w.newLink(s, w.sites[i+1]))
		}
		if i == 0 || w.oneIn(2) {
			o := w.newOrder(len(w.orders), withCargo)
			w.orders = append(w.orders, o)
			w.newClient(s, func(c *client) { c.produce(o, "Q@"+last.name) })
		}
	}
	w.newClient(last, (*client).move)
	w.newClient(last, (*client).consume)
	w.add(func() { w.now = w.now.Add(time.Duration(w.IntN(20)) * time.Millisecond) })
}

func (w *world) define(c *config.Catalog, names []string, i int) {
	c.Manager = config.NewManager(names[i])
	if i > 0 {
		in := config.NewChannel(names[i-1]+"."+names[i], config.FromFile)
		in.Type, in.Allow, in.User = config.Receiver, config.Networks{"127.0.0.1"}, "partner"
		c.Channels[in.Name] = in
		for _, queue := range []config.Pattern{"Q", "Q@*"} {
			c.Grants["partner on "+string(queue)] = config.Grant{Who: "partner", Queue: queue, Privileges: []config.Privilege{config.Deliver}}
		}
	}
	if i+1 < len(names) {
		out := config.NewChannel(names[i]+"."+names[i+1], config.FromFile)
		out.Type, out.Partner, out.Address = config.Sender, names[i+1], "127.0.0.1:1"
		c.Channels[out.Name], c.Manager.DefaultTransmissionQueue = out, names[i+1]
		return
	}
	q := config.NewQueue("Q", config.FromFile)
	q.MaxDepth = pick[int64](w, config.NoLimit, 3, 10) // so that batches are taken in part
	c.Queues["Q"], c.Queues["DONE"] = q, config.NewQueue("DONE", config.FromFile)
}

// chooseFaults gives each run some kinds of fault and not others, since a mixture of
// all would never leave one kind the time to do its worst.
func (w *world) chooseFaults() {
	anySite := func() *site { return pick(w, w.sites...) }
	for _, fault := range []func(){
		func() { anySite().arm(killed) },
		func() { anySite().arm(powerCut) },
		func() { anySite().strike(powerCut) },
		func() { anySite().arm(pick(w, failedSync, failedWrite)) },
		func() { anySite().stop() },
		func() { anySite().toggleFull() },
		func() { pick(w, w.links...).cut() },
		func() { pick(w, w.links...).restart() },
		func() { pick(w, w.clients...).cut() },
		func() { w.note(stall, "an actor"); pick(w, w.actors...).stalledUntil = w.steps + w.IntN(1000) },
		func() {
			w.note(clockJump, "every site")
			w.now = w.now.Add(time.Duration(w.IntN(7200)-3600) * time.Second)
		},
	} {
		if w.oneIn(2) {
			w.faults = append(w.faults, fault)
		}
	}
}

func (w *world) step() {
	if w.steps++; w.failure != nil {
		return
	}
	if a := pick(w, w.actors...); a.stalledUntil < w.steps {
		a.step()
	}
}

// run returns the first promise that is broken.
func (w *world) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil && w.logf == nil {
			err = fmt.Errorf("step %d: panic: %v", w.steps, cause)
		} else if cause != nil {
			panic(cause)
		}
		for _, c := range w.clients {
			c.end()
		}
	}()
	w.build()
	w.chooseFaults()
	for end, gap := 2000+w.IntN(6000), pick(w, 40, 150, 400); w.steps < end && w.failure == nil && !w.drained(); w.step() {
		if len(w.faults) > 0 && w.oneIn(gap) {
			pick(w, w.faults...)()
		}
	}
	w.calm = true
	for _, s := range w.sites {
		s.heal()
	}
	for end := w.steps + drainSteps; w.failure == nil && !w.drained(); w.step() {
		if w.steps > end {
			w.fail("a message is lost or stuck: %s", w.outstanding())
		}
	}
	return w.failure
}

// drained reports whether every message has been consumed, and no site holds any.
func (w *world) drained() bool {
	return !slices.ContainsFunc(w.orders, func(o *order) bool { return !o.complete() }) &&
		!slices.ContainsFunc(w.sites, func(s *site) bool { return s.engine == nil || s.engine.Health().Messages > 0 })
}

func (w *world) outstanding() (text string) {
	for _, o := range w.orders {
		text += fmt.Sprintf("producer %d has stored %d of %d, and %d are yet to arrive; ", o.producer, o.stored, len(o.messages), o.consumed.left)
	}
	for _, s := range w.sites {
		if s.engine != nil {
			text += fmt.Sprintf("%s holds %d %v; ", s.name, s.engine.Health().Messages, s.engine.Health().Attention)
		}
	}
	return text
}
