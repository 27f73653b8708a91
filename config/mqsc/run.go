package mqsc

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// A Manager is what a script runs on.
type Manager interface {
	// MayChange refuses a caller who may only look.
	MayChange() error
	// Edit commits what edit does, whole or not at all. It may call edit more than once.
	Edit(edit func(Draft)) (admin.Changed, error)
	// Do carries out a command that is about messages or links.
	Do(admin.Request) (admin.Changed, error)
	// View calls look while nothing changes.
	View(look func(View))
	// Processes returns them once they have followed the changes so far.
	Processes() ([]admin.Process, error)
}

// A step is a statement, and what there is to do for it: an edit, or else an action.
type step struct {
	Statement
	command
	index int
	err   error // in its syntax, or that it is unsupported
	edit  func(Draft, command) (Result, error)
}

const (
	verbs        = "DEFINE ALTER DELETE DISPLAY CLEAR SET START STOP PING RESET RESOLVE REFRESH"
	objects      = anyQueue + " CHANNEL LISTENER AUTHINFO TOPIC SUB PROCESS"
	otherNouns   = "QMGR QUEUE CHLAUTH AUTHREC LOCKOUT SECURITY CHSTATUS QSTATUS LSSTATUS QMSTATUS CONN " + pubSub
	largestBatch = 20_000
)

var edits = []struct {
	verbs, nouns string
	edit         func(Draft, command) (Result, error)
}{
	{"DEFINE ALTER", objects, Draft.define},
	{"ALTER", "QMGR", Draft.define},
	{"DELETE", objects, Draft.delete},
	{"START STOP", "LISTENER", Draft.switchListener},
	{"SET DELETE", "AUTHREC", Draft.setAuthority},
	{"SET", "CHLAUTH", Draft.setRule},
	{"DEFINE DELETE", "LOCKOUT", Draft.lockout},
	{"DEFINE", ownTypes, Draft.defineOwn},
	{"REFRESH", "SECURITY", func(_ Draft, c command) (Result, error) {
		return done("AMQ8560I: Barge security cache refreshed."), c.only("TYPE CMDSCOPE")
	}},
	{"RESET", "CHANNEL", func(d Draft, c command) (Result, error) {
		_, _, _, err := d.subjectOf(c)
		return done("AMQ8023I: Barge channel reset."), cmp.Or(err, c.only("SEQNUM CHLDISP CMDSCOPE"))
	}},
}

func plan(index int, statement Statement) (s step) {
	s.Statement, s.index = statement, index
	s.command, s.err = parse(statement)
	for _, e := range edits {
		if among(e.verbs, s.verb) && among(e.nouns, s.noun) {
			s.edit = e.edit
		}
	}
	switch nouns := objects + " " + otherNouns; {
	case among(verbs, s.verb) && among(lackedObjects, s.noun):
		s.err = unsupported("%s", s.noun)
	case among(lackedVerbs, s.verb):
		s.err = unsupported("%s", s.verb)
	case s.verb != "" && !among(verbs, s.verb):
		s.err = syntaxError("%.40q is not a command: use one of %s, or * to begin a comment", s.verb, strings.ReplaceAll(verbs, " ", ", "))
	case s.err != nil || s.edit != nil || s.verb == "DISPLAY" && among(nouns, s.noun) || actions[s.verb+" "+s.noun].report != "":
	case among(nouns, s.noun):
		s.err = unsupported("%s %s", s.verb, s.noun)
	default:
		s.err = unknownKeyword(command{verb: "MQSC", noun: s.verb}, cmp.Or(s.noun, "object"), strings.Fields(nouns))
	}
	return s
}

// carryOut does a step that is an edit, or has failed already.
func (d Draft) carryOut(s step) (r Result) {
	err := s.err
	if err == nil {
		r, err = s.edit(d, s.command)
	}
	if err != nil {
		return d.fail(s, err)
	}
	d.unlock(s.command)
	return r
}

type runner struct {
	Manager
	emit func(Result)
}

func (r runner) answer(s step, result Result) {
	result.Index, result.Line = s.index, s.Line
	r.emit(result)
}

// Run carries out statements in order, and emits their results. One that fails
// stops no other. Each run of edits is one commit, so long scripts are quick.
func Run(m Manager, statements []Statement, emit func(Result)) {
	r := runner{m, emit}
	var batch []step
	for i, statement := range statements {
		s := plan(i, statement)
		looks := s.verb == "DISPLAY" || s.verb == "PING"
		if (s.edit != nil || s.err != nil) && !looks {
			if batch = append(batch, s); len(batch) < largestBatch {
				continue
			}
			s = step{}
		}
		r.commit(batch)
		switch batch = nil; {
		case s.err != nil:
			r.answer(s, failed(s.err))
		case s.verb == "DISPLAY":
			r.display(s)
		case s.verb != "":
			r.act(s)
		}
	}
	r.commit(batch)
}

// commit finds by halving the steps that the manager refuses, though each looked right by itself.
func (r runner) commit(steps []step) {
	if len(steps) == 0 {
		return
	}
	if refusal := r.MayChange(); refusal != nil {
		for _, s := range steps {
			r.answer(s, failed(cmp.Or(s.err, refusal)))
		}
		return
	}
	var results []Result
	changed, err := r.Edit(func(d Draft) {
		d.source, results = config.FromCommand, nil
		for _, s := range steps {
			results = append(results, d.carryOut(s))
		}
		if slices.ContainsFunc(steps, func(s step) bool { return s.noun == "TOPIC" }) {
			d.resumeAliases()
		}
		d.Presume()
	})
	if s := steps[0]; err != nil && len(steps) == 1 {
		cause := cmp.Or(s.err, err)
		results = []Result{failed(cause)}
		changed, err = r.Edit(func(d Draft) { d.source = config.FromCommand; results[0] = d.fail(s, cause) })
		if err != nil && results[0].Warnings != nil {
			results[0].Warnings = []string{"it was to restrict access, and not even a lockout could be stored: " + err.Error()}
		}
	} else if err != nil {
		r.commit(steps[:len(steps)/2])
		r.commit(steps[len(steps)/2:])
		return
	}
	last := &results[len(results)-1]
	last.Revision, last.Warnings = changed.Revision, slices.Concat(last.Warnings, changed.Shortened().Warnings)
	for i, s := range steps {
		r.answer(s, results[i])
	}
}

var actions = map[string]struct {
	verb             admin.Verb
	keywords, report string
}{
	"CLEAR QLOCAL":    {admin.ClearQueue, "CMDSCOPE QSGDISP", "AMQ8022I: Barge queue cleared."},
	"CLEAR TOPICSTR":  {admin.ClearRetained, "CLTRTYPE SCOPE CMDSCOPE", "AMQ8022I: Barge topic string cleared."},
	"START CHANNEL":   {admin.StartChannel, "IGNSTATE CHLDISP CMDSCOPE", "AMQ8018I: Start Barge channel accepted."},
	"STOP CHANNEL":    {admin.StopChannel, "IGNSTATE CHLDISP CMDSCOPE MODE STATUS CONNAME QMNAME", "AMQ8019I: Stop Barge channel accepted."},
	"PING CHANNEL":    {admin.PingChannel, "DATALEN CHLDISP CMDSCOPE", "AMQ8020I: Ping Barge channel complete."},
	"RESOLVE CHANNEL": {admin.ResolveChannel, "ACTION CHLDISP CMDSCOPE", "AMQ8017I: Barge channel resolved."},
	"PING QMGR":       {"", "", "AMQ8415I: Ping Barge queue manager command complete."},
}

func (r runner) act(s step) {
	action := actions[s.verb+" "+s.noun]
	request := admin.Request{Verb: action.verb, Name: s.name, Now: among("FORCE TERMINATE", s.given["MODE"]), Resend: s.given["ACTION"] == "BACKOUT"}
	var o object
	err := cmp.Or(s.only(action.keywords), checkStop(s.command), r.mayAct(s.command))
	if err == nil && s.noun == "TOPICSTR" {
		o.live = true
		err = checkClearing(s.command)
	} else if err == nil {
		r.View(func(v View) { o, _, _, err = Draft{Catalog: v.Catalog}.subjectOf(s.command) })
	}
	var changed admin.Changed
	switch {
	case err != nil || action.verb == "":
	case s.verb == "RESOLVE" && !among("COMMIT BACKOUT", s.given["ACTION"]):
		err = syntaxError("RESOLVE CHANNEL needs ACTION(BACKOUT), to send again, or ACTION(COMMIT), to dead-letter")
	case s.deactivates() && (o.live || o.typ == "SVRCONN"):
		changed, err = r.deactivate(s.command, o, request.Now)
	case o.typ == "SVRCONN" && among("START STOP", s.verb):
		changed, err = r.Edit(func(d Draft) { d.source = config.FromCommand; d.switchClients(o, request.Verb == admin.StopChannel) })
	case o.live:
		changed, err = r.Do(request)
	case s.verb != "CLEAR":
		err = unsupported("way to %s %s, which is a SVRCONN or a template", s.verb, s.name)
	}
	result := done(action.report)
	if result.Warnings, result.Revision = changed.Warnings, changed.Revision; err != nil {
		result = failed(err)
	}
	r.answer(s, result)
}

// switchClients stops or starts a SVRCONN.
func (d Draft) switchClients(o object, stop bool) {
	a := merged(o.attributes, config.Attributes{"CHLTYPE": o.typ, "STATUS": "STOPPED"})
	if !stop {
		delete(a, "STATUS")
	}
	d.record(o.kind, o.name, a)
}
