package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A trigger message says that a queue has messages and needs its program. Events only mark one as wanted, and a
// timer makes it in the next Dispatch, if the conditions then hold. It is not persistent, and nothing rests on it:
// one is wanted again whenever a monitor starts or a consumer leaves, and after a time if no consumer has come.

const (
	// firstRepeat is how long a program has to open its queue. The time doubles with each repeat, up to lastRepeat.
	firstRepeat = time.Minute
	lastRepeat  = 24 * time.Hour
	// soonestRepeat bounds the effect of a short trigger_interval, and paces the tries at a full initiation queue.
	soonestRepeat = time.Second

	utf8CCSID = 1208
	// managerApplication is IBM MQ's MQAT_QMGR.
	managerApplication = 7
)

// A starter has programs started for one queue. It is that one's queues.Trigger.
type starter struct {
	q     *queue
	name  string // the queue's, which outlasts its definition
	timer queues.Timer

	wanted   bool  // something has happened that calls for a trigger
	arrivals int64 // that are each owed one, if the type is every
	answered bool  // a consumer has left since the last review

	last     index.Place // of the last trigger message
	madeAt   time.Time
	repeatAt time.Time // zero unless that has had no answer
	repeats  int
	refusal  error // of the initiation queue
}

// resumeTriggers is for when replay has ended. A monitor's coming does the rest.
func (e *Engine) resumeTriggers() {
	for logged := range e.state.QueuesInOrder() {
		if logged.Def.Triggers() {
			e.followTrigger(logged.Def.Name)
		}
	}
}

// followTriggers runs after a change to the definitions, which may have removed what stood in a trigger's way.
func (e *Engine) followTriggers(p *Plan) {
	for _, name := range p.Change.Queues.Removed {
		e.dropStarter(name, p.former.Queues[name].InitiationQueue)
	}
	for _, def := range p.Change.Queues.Set {
		if !def.Triggers() || def.Triggering != p.former.Queues[def.Name].Triggering {
			e.dropStarter(def.Name, p.former.Queues[def.Name].InitiationQueue)
		}
		e.followTrigger(def.Name)
		e.reviewStarters(def.Name)
	}
	if len(p.Change.Processes.Set) > 0 {
		for _, initiation := range slices.Sorted(maps.Keys(e.starters)) {
			e.reviewStarters(initiation)
		}
	}
}

func (e *Engine) followTrigger(name string) {
	q := e.queueNamed(name)
	if q == nil || !q.Def.Triggers() {
		return
	}
	if q.starter == nil {
		s := &starter{q: q, name: name, wanted: true}
		s.timer.Ring = s.review
		q.starter = s
		q.Trigger = s
		e.starters[q.Def.InitiationQueue] = append(e.starters[q.Def.InitiationQueue], s)
	}
	q.starter.reviewSoon()
}

// dropStarter goes by names, since a queue that has been deleted can no longer be looked up.
func (e *Engine) dropStarter(name, initiation string) {
	all := e.starters[initiation]
	at := slices.IndexFunc(all, func(s *starter) bool { return s.name == name })
	if at < 0 {
		return
	}
	s := all[at]
	e.queues.Timers.Stop(&s.timer)
	s.q.starter = nil
	s.q.Trigger = nil
	e.starters[initiation] = slices.Delete(all, at, at+1)
	if len(all) == 1 {
		delete(e.starters, initiation)
	}
}

func (e *Engine) reviewStarters(initiation string) {
	for _, s := range e.starters[initiation] {
		s.reviewSoon()
	}
}

// consumerComing comes before q counts a new consumer. If that is an initiation queue's first, it is a monitor.
func (q *queue) consumerComing() {
	if len(q.e.starters) == 0 {
		return
	}
	served := q.e.starters[q.Def.Name]
	if len(served) == 0 || q.isOpenToFetch() {
		return
	}
	for _, s := range served {
		s.want()
	}
}

// consumerLeft may leave messages behind.
func (q *queue) consumerLeft() {
	if s := q.starter; s != nil {
		s.answered = true
		s.want()
	}
}

func (q *queue) isOpenToFetch() bool {
	return q.firstStream() != nil || slices.ContainsFunc(q.handles, (*handle).takes)
}

// BecameAvailable implements queues.Trigger.
func (s *starter) BecameAvailable(lane uint8) {
	if s.counts(lane) && s.waiting() == s.threshold() {
		s.repeats = 0
		s.want()
	}
}

// Arrived implements queues.Trigger.
func (s *starter) Arrived(lane uint8) {
	if !s.counts(lane) {
		return
	}
	e := s.q.e
	interval := time.Duration(e.state.Catalog.Manager.TriggerInterval)
	switch s.q.Def.TriggerType {
	case config.TriggerEvery:
		s.arrivals++
		s.reviewSoon()
	case config.TriggerDepth:
	default:
		if interval > 0 && e.queues.Now().Sub(s.madeAt) >= interval {
			s.want()
		}
	}
}

// counts reports whether a lane's messages have enough priority. As in IBM MQ, a fifo queue's all have its default.
func (s *starter) counts(lane uint8) bool {
	def := &s.q.Def
	if def.FIFO {
		return lane != index.DelayedLane && def.DefaultPriority >= def.TriggerPriority
	}
	return lane != index.DelayedLane && int64(lane) >= def.TriggerPriority
}

// waiting returns how many messages that count a program could get now.
func (s *starter) waiting() (n int64) {
	for lane, available := range s.q.Available {
		if s.counts(uint8(lane)) {
			n += int64(available)
		}
	}
	return n
}

func (s *starter) threshold() int64 {
	if s.q.Def.TriggerType == config.TriggerDepth {
		return max(s.q.Def.TriggerDepth, 1)
	}
	return 1
}

func (s *starter) want() {
	s.wanted = true
	s.reviewSoon()
}

func (s *starter) reviewSoon() { s.reviewAt(s.q.e.queues.Now()) }

func (s *starter) reviewAt(at time.Time) { s.q.e.queues.Timers.Set(&s.timer, at) }

// review makes the trigger messages that are due.
func (s *starter) review() {
	q, e := s.q, s.q.e
	if e.quiescing {
		return
	}
	enough := s.waiting() >= s.threshold()
	if s.answered || !enough {
		s.answered = false
		s.repeats = 0
		s.repeatAt = time.Time{}
		if q.Def.TriggerUnanswered {
			e.dropStarter(s.name, q.Def.InitiationQueue)
			e.setTriggerControl(q, q.Def.Trigger, false)
			e.followTrigger(s.name)
			return
		}
	}
	s.refusal = nil
	if s.obstacle() != "" { // whose removal brings another review
		s.wanted = true
		s.arrivals = 0
		return
	}
	if s.arrivals > 0 {
		s.payArrivals()
	} else if enough {
		s.serveBacklog()
	}
}

func (s *starter) payArrivals() {
	set := s.q.e.queues
	s.repeats = 0
	for s.arrivals > 0 && set.Spend(0) {
		if !s.put() {
			return
		}
		s.arrivals--
	}
	if s.arrivals > 0 {
		s.reviewSoon()
	}
}

// serveBacklog makes one trigger for all the messages, unless they are being seen to.
func (s *starter) serveBacklog() {
	e := s.q.e
	now := e.queues.Now()
	last := s.lastMessage()
	switch {
	case s.q.isOpenToFetch():
		s.repeats = 0
		s.repeatAt = time.Time{}
		s.wanted = true
		s.reviewAt(now.Add(firstRepeat)) // since a stream that has ended need not be closed
	case last != nil && (last.Free() || !s.wanted): // a monitor has yet to read it, or is at work on it
		s.awaitAnswer()
	case s.wanted:
		s.put()
	case now.Before(s.repeatAt):
		s.reviewAt(s.repeatAt)
	case s.put():
		s.repeats++
		e.queues.Timers.Stop(&s.timer)
		s.awaitAnswer()
	}
}

// lastMessage returns the last trigger message, if that is still on the initiation queue.
func (s *starter) lastMessage() *index.Entry {
	if s.last.Seq == 0 {
		return nil
	}
	return s.q.e.state.Entry(s.last)
}

func (s *starter) awaitAnswer() {
	e := s.q.e
	const mostDoublings = 16
	wait := min(firstRepeat<<min(s.repeats, mostDoublings), lastRepeat)
	if interval := time.Duration(e.state.Catalog.Manager.TriggerInterval); interval > 0 {
		wait = min(wait, max(interval, soonestRepeat))
	}
	s.wanted = false
	s.repeatAt = e.queues.Now().Add(wait)
	s.reviewAt(s.repeatAt)
}

// obstacle says why no trigger can be made, and the fix. It is "" if one can.
func (s *starter) obstacle() string {
	e, def := s.q.e, &s.q.Def
	if fault := e.state.Catalog.TriggerFault(*def); fault != "" {
		return fault
	}
	initiation := e.queueNamed(def.InitiationQueue)
	switch {
	case def.InhibitGet:
		return fmt.Sprintf("its gets are inhibited: run `barge queue alter %s --inhibit-get=false`", def.Name)
	case initiation.Def.InhibitPut || initiation.Def.InhibitGet:
		return fmt.Sprintf("its initiation queue is inhibited: "+
			"run `barge queue alter %s --inhibit-put=false --inhibit-get=false`", def.InitiationQueue)
	case !initiation.isOpenToFetch():
		return fmt.Sprintf("no monitor has its initiation queue open: run `runmqtrm -m %s -q %s`",
			e.state.Catalog.Manager.Name, def.InitiationQueue)
	}
	return ""
}

// put makes one trigger message, and reports whether it could. If not, it will try again.
func (s *starter) put() bool {
	q, e := s.q, s.q.e
	initiation := e.queueNamed(q.Def.InitiationQueue)
	p, err := e.queues.Stage(initiation.Live, s.message(initiation), queues.Claimant{AtOnce: true})
	if err != nil {
		s.refusal = err
		s.reviewAt(e.queues.Now().Add(soonestRepeat))
		return false
	}
	e.queues.Publish(p)
	if q.Def.TriggerType == config.TriggerDepth && q.Def.Trigger {
		e.setTriggerControl(q, false, true)
	}
	e.queues.Commit()
	s.last = p
	s.madeAt = e.queues.Now()
	q.triggers++
	s.awaitAnswer()
	return true
}

func (s *starter) message(initiation *queue) *wire.Message {
	e, def := s.q.e, &s.q.Def
	process := e.state.Catalog.Processes[def.Process]
	body := trigger.Message{
		Queue: def.Name, Process: process.Name, Data: def.TriggerData,
		ApplicationType: uint32(cmp.Or(process.ApplicationType, trigger.Unix)),
		Command:         process.Command, EnvironmentData: process.EnvironmentData, UserData: process.UserData,
	}
	header := wire.Header{
		Format: trigger.Format, CCSID: utf8CCSID, Encoding: trigger.Encoding(), Kind: wire.Datagram,
		Context: wire.Context{AppName: e.state.Catalog.Manager.Name, AppType: managerApplication},
	}
	m := &wire.Message{
		Type: 1, Priority: uint8(initiation.Def.DefaultPriority), User: trigger.User,
		Header: header.Encode(), Body: body.Encode(),
	}
	e.originate(m)
	return m
}

// setTriggerControl changes a queue's definition, as a depth's trigger and its answer do.
func (e *Engine) setTriggerControl(q *queue, on, unanswered bool) {
	setting := func(def config.Queue) config.Change {
		return config.Change{Queues: config.Delta[config.Queue]{Set: []config.Queue{def}}}
	}
	def := q.Def
	def.Trigger = on
	def.TriggerUnanswered = unanswered
	growth := state.ShareOf(setting(def)) - state.ShareOf(setting(q.Def))
	e.redefine(state.NewChange(setting(def)))
	e.resizeCatalog(growth)
	e.noteChanged(def.Name)
	e.queues.Commit()
}

// problem says why the queue's messages have no program, if they should have one.
func (s *starter) problem() string {
	if s.waiting() < s.threshold() || s.q.isOpenToFetch() {
		return ""
	}
	obstacle := s.obstacle()
	switch {
	case obstacle != "":
		return obstacle
	case s.refusal != nil:
		return "its initiation queue has refused the trigger: " + s.refusal.Error()
	case s.repeats > 0:
		return fmt.Sprintf("process %s has been triggered again, and has not opened the queue: "+
			"see the output of the monitor of %s", s.q.Def.Process, s.q.Def.InitiationQueue)
	}
	return ""
}

func addTriggerHealth(health *admin.ManagerHealth, q admin.QueueStatus) {
	if q.TriggerProblem != "" {
		attention.Add(health, attention.TriggerUnserved.Of("queue "+q.Name, attention.Unknown,
			"queue %s holds %s for a triggered program, but %s", q.Name, admin.Messages(q.Depth), q.TriggerProblem))
	}
}
