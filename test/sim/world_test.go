package sim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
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
	longPause    event = "long pause"
	preparation  event = "wait for segments"
	bundled      event = "puts confirmed together"

	chain       event = "chain of sites"
	fullSites   event = "ring of full sites"
	fullMemory  event = "ring with full memory"
	largeFiles  event = "files that fit one at a time"
	competition event = "competition for a queue"
	briefLinks  event = "brief connections"
	stranded    event = "message that cannot move"
	returned    event = "message returned"
	fragment    event = "fragment"
	ringFound   event = "shortage round a ring"
)

var allEvents = []event{
	killed, powerCut, failedSync, failedWrite, inRecovery, cleanStop, diskFilled, linkCut, linkRestart, clientCut, stall, clockJump,
	noSpace, doubtSettled, checkpoint, attachment, delivered, longPause, preparation, bundled,
	chain, fullSites, fullMemory, largeFiles, competition, briefLinks, stranded, returned, fragment, ringFound,
}

// Once the faults have ended, some order that has an end must get further within patience.
// That is less than it takes a half-received message to expire.
const (
	patience = 3 * time.Minute
	// faultlessPatience is less than it takes to end a standoff, which only a fault should cause.
	faultlessPatience = 50 * time.Second
	// drainSteps bounds a run in which time hardly passes. It is many times what any needs.
	drainSteps = 3_000_000
)

// A world is an estate, a workflow, a broadcast, or else a chain of sites. Producers along a chain put to Q at the
// last, where one program moves each message to DONE in a transaction, and another takes it from there.
type world struct {
	seed   uint64
	source *rand.ChaCha8
	*rand.Rand
	now time.Time

	estate    *estate   // nil unless it is one
	workflow  *workflow // likewise
	broadcast *broadcast
	sites     []*site
	links     []*link
	clients   []*client
	actors    []*actor
	orders    []*order
	faults    []func()
	faultless bool // it is calm from the start
	calm      bool
	steps     int
	busyAt    int       // the last step in which an engine sent anything
	movedAt   time.Time // when an order that has an end last got further

	// How far the sites' clocks have jumped in all, each way, where a crash has kept that from their engines.
	setForward, setBack time.Duration

	encoder wire.Encoder
	encoded []byte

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
	switch {
	case w.seed >= broadcastSeeds:
		w.buildBroadcast()
	case w.seed >= workflowSeeds:
		w.buildWorkflow()
	case w.oneIn(2):
		w.buildEstate()
	default:
		w.buildChain()
	}
	w.add(w.tick)
}

// tick lets time pass, and faster when nothing else happens.
func (w *world) tick() {
	w.now = w.now.Add(time.Duration(w.IntN(20)) * time.Millisecond)
	if w.steps-w.busyAt < 20*len(w.actors) {
		return
	}
	w.now = w.now.Add(300 * time.Millisecond)
	for _, l := range w.links {
		l.severed = false // everyone who could fill up has
	}
}

func (w *world) buildChain() {
	w.note(chain, "the world")
	names := []string{"A", "B", "C"}[:2+w.IntN(2)]
	for i, name := range names {
		w.sites = append(w.sites, w.newSite(name, hardware{first: pick[int64](w, tinySegments, smallSegments), capacity: roomyDisk}, func(c *config.Catalog) { w.define(c, names, i) }))
	}
	last, withCargo := w.sites[len(w.sites)-1], w.oneIn(5)
	for i, s := range w.sites {
		if s != last {
			w.links = append(w.links, w.newLink(s, w.sites[i+1]))
			w.links[i].released = w.oneIn(5)
		}
		if i == 0 || w.oneIn(2) {
			o := w.newOrder(len(w.orders), withCargo)
			w.orders = append(w.orders, o)
			w.newClient(s, func(c *client) { c.produce(o, "Q@"+last.name) })
		}
	}
	w.newClient(last, (*client).move)
	w.newClient(last, (*client).consume)
}

func (w *world) define(c *config.Catalog, names []string, i int) {
	c.Manager = config.NewManager(names[i])
	if i > 0 {
		in := config.NewChannel(names[i-1]+"."+names[i], config.FromFile)
		in.Type, in.Allow, in.User = config.Receiver, config.Networks{"127.0.0.1"}, "partner"
		in.Order = pick(w, config.ChannelOrder, config.QueueOrder)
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
		func() { anySite().jump() },
		func() {
			w.note(longPause, "every site")
			w.now = w.now.Add(time.Duration(w.IntN(pick(w, 60, 7200))) * time.Second)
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
	if w.workflow != nil {
		w.workflow.readCounters()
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
	end := 2000 + w.IntN(6000)
	gap := pick(w, 40, 150, 400)
	if w.workflow != nil || w.broadcast != nil { // which have more actors to share the steps
		end *= 3
		gap *= 3
	}
	limit := patience
	if w.faultless {
		end = 0
		limit = faultlessPatience
	}
	for ; w.steps < end && w.failure == nil && !w.drained(); w.step() {
		if len(w.faults) > 0 && w.oneIn(gap) {
			pick(w, w.faults...)()
		}
	}
	w.calm = true
	for _, s := range w.sites {
		s.heal()
	}
	w.movedAt = w.now
	for end := w.steps + drainSteps; w.failure == nil && !w.drained(); w.step() {
		if w.steps > end || w.now.Sub(w.movedAt) > limit+w.setBack {
			w.fail("a message is lost or stuck: %s", w.outstanding())
		}
	}
	if w.estate != nil && w.failure == nil {
		w.rest()
		w.estate.checkStatus()
	}
	return w.failure
}

// rest lets every link say what it has to, and then long enough pass for a stall to show.
func (w *world) rest() {
	quiet := func() bool {
		return w.steps-w.busyAt > 20*len(w.actors) && !slices.ContainsFunc(w.links, (*link).down) &&
			!slices.ContainsFunc(w.actors, func(a *actor) bool { return a.stalledUntil >= w.steps-20*len(w.actors) })
	}
	for range 2 {
		w.busyAt = w.steps
		for end := w.steps + drainSteps; w.failure == nil && !quiet(); w.step() {
			if w.steps > end {
				w.fail("the links never come to rest")
			}
		}
		w.now = w.now.Add(61 * time.Second)
	}
}

// drained reports whether every message has been consumed, and no site holds any that could move.
func (w *world) drained() bool {
	if w.steps%64 != 0 { // since it is slow to ask
		return false
	}
	if w.workflow != nil && !w.workflow.complete() {
		return false
	}
	arrived := !slices.ContainsFunc(w.orders, func(o *order) bool { return !o.complete() })
	if w.broadcast != nil {
		arrived = w.broadcast.outstanding() == ""
	}
	return arrived && !slices.ContainsFunc(w.sites, func(s *site) bool { return s.engine == nil || s.holdsAny() })
}

func (w *world) outstanding() (text string) {
	if w.workflow != nil {
		text = w.workflow.outstanding()
	}
	if w.broadcast != nil {
		text = w.broadcast.outstanding()
	}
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
