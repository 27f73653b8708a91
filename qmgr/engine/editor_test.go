package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/engine/enginetest"
)

// Few names, so that definitions keep meeting one another.
var choices = map[string][]string{
	"q":    {"A", "B", "C", "D", "E", "FAR", "MODEL"},
	"who":  {"ann", "bob", "staff"},
	"c":    {"C1", "C2"},
	"n":    {"1", "2"},
	"on":   {"A", "B", "C", "MODEL", "*", "**"},
	"may":  {"PUT", "GET", "ALL", "NONE"},
	"bool": {"true", "false"},
}

var statements = []string{
	"DEFINE QL({q}) REPLACE",
	"DEFINE QL({q}) REPLACE",
	"DEFINE QL({q}) USAGE(XMITQ) REPLACE",
	"DEFINE QL({q}) BOTHRESH(1) BOQNAME({q}) REPLACE",
	"ALTER QL({q}) BOTHRESH(1) BOQNAME({q})",
	"DEFINE QL(A) BOTHRESH(1) BOQNAME(B) REPLACE; DEFINE QL(B) BOTHRESH(1) BOQNAME(C) REPLACE",
	"DEFINE QL(C) BOTHRESH(1) BOQNAME(A) REPLACE",
	"DEFINE QL(C) REPLACE; DEFINE QA(D) TARGET(C) REPLACE; DEFINE QL(E) BARGE('type=kernel', 'forward=D') REPLACE",
	"ALTER QL({q}) BOTHRESH(1) BOQNAME(' ')",
	"ALTER QL({q}) BARGE('inhibit_get={bool}', 'memory_only={bool}')",
	"ALTER QL({q}) BARGE('delivery_mode=notice')",
	"DEFINE QL({q}) BARGE('type=kernel', 'key={n}') REPLACE",
	"DEFINE QL({q}) BARGE('type=kernel', 'forward={q}') REPLACE",
	"DEFINE QL({q}) BARGE('type=kernel', 'forward=X@{q}') REPLACE",
	"DEFINE QA({q}) TARGET({q}) REPLACE",
	"DEFINE QA({q}) TARGET('X@{q}') REPLACE",
	"DEFINE QR({q}) RNAME(X) RQMNAME({q}) REPLACE",
	"DEFINE QR({q}) RNAME(X) RQMNAME(FAR) XMITQ({q}) REPLACE",
	"DEFINE QR({q}) RQMNAME({q}) REPLACE",
	"DEFINE QM(MODEL) BARGE('permanent={bool}') REPLACE",
	"DEFINE QM(MODEL) DEFTYPE(PERMDYN) BOQNAME({q}) REPLACE",
	"DELETE QL({q})", "DELETE QL({q})", "DELETE QL({q})", "DELETE QA({q})", "DELETE QR({q})", "DELETE QM(MODEL)",
	"ALTER QMGR DEADQ({q})",
	"ALTER QMGR DEFXMITQ({q})",
	"ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE) DEFXMITQ(' ')",
	"DEFINE CHL({c}) CHLTYPE(SVR) XMITQ({q}) REPLACE",
	"DEFINE CHL({c}) CHLTYPE(RCVR) MCAUSER('{who}') REPLACE",
	"DEFINE CHL({c}) CHLTYPE(RQSTR) CONNAME('a.invalid') MCAUSER('{who}') REPLACE",
	"DELETE CHL({c})",
	"DEFINE LISTENER(L{n}) PORT({n}) CONTROL(QMGR) REPLACE",
	"DELETE LISTENER(L{n})",
	"SET CHLAUTH({c}) TYPE(ADDRESSMAP) ADDRESS(*) MCAUSER('{who}') ACTION(REPLACE)",
	"SET CHLAUTH({c}) TYPE(ADDRESSMAP) ACTION(REMOVEALL)",
	"DELETE LOCKOUT(*)",
	"SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('{who}') AUTHRMV(CONNECT)",
	"SET AUTHREC PROFILE({on}) OBJTYPE(QUEUE) PRINCIPAL('{who}') AUTHADD({may})",
	"SET AUTHREC PROFILE({on}) OBJTYPE(QUEUE) PRINCIPAL('{who}') AUTHRMV({may})",
	"DELETE AUTHREC PROFILE({on}) OBJTYPE(QUEUE) PRINCIPAL('{who}')",
	"DEFINE GRANT('{who}') BARGE('queue={on}', 'privileges=deliver', 'privileges=fetch')",
	"DEFINE GRANT('{who}') BARGE('queue=*', 'privileges=fetch')",
	"DEFINE USER('{who}')",
	"DEFINE GROUP('{who}') BARGE('members={who}')",
}

var editorSeeds = flag.Int("editor-seeds", 50, "how many seeds the editor is compared over")

var placeholder = regexp.MustCompile(`\{\w+\}`)

// A twin makes each edit both to a whole copy of the catalog and in the Editor, and compares them.
type twin struct {
	*enginetest.Manager
	t       *testing.T
	random  *rand.Rand
	conns   []*enginetest.Conn
	story   []string
	outcome map[bool]int // how many edits were accepted, and refused
}

func (w *twin) pick(kind string) string { return choices[kind][w.random.IntN(len(choices[kind]))] }

func (w *twin) step() {
	name, who := w.pick("q"), w.pick("who")
	switch n := w.random.IntN(20); n {
	case 0, 1, 2, 3, 4:
		w.use(name, who)
	case 5:
		w.story = append(w.story, "grant or revoke "+who+" "+name)
		grant, onManager := w.random.IntN(2) == 0, w.random.IntN(5) == 0
		_ = w.edit(func(c *config.Catalog) {
			g := config.Grant{Who: who, Queue: config.Pattern(name), Privileges: []config.Privilege{config.All}}
			g.Source = config.FromCommand
			if onManager {
				g.Queue, g.Privileges = "", []config.Privilege{config.Unlimited}
			} else if c.Queues[name].IsDynamic() {
				g.Source = c.Queues[name].Source
			}
			if grant {
				c.Grant(g)
			} else {
				_ = c.Revoke(g) // there may be none
			}
		})
	case 6:
		w.story = append(w.story, "delete "+who)
		_ = w.edit(func(c *config.Catalog) {
			c.Remove(config.User{Name: who})
			c.Remove(config.Group{Name: who})
			c.Forget(who)
		})
	default:
		w.script()
	}
}

// use has programs make queues, hold them, and fill and empty them.
func (w *twin) use(name, who string) {
	action := w.random.IntN(7)
	w.story = append(w.story, fmt.Sprint("use ", name, " as ", who, " by action ", action))
	c := w.Client(engine.Caller{User: who, Admin: action < 2 || action == 5})
	w.conns = append(w.conns, c)
	ordinary := w.Catalog().Queues[name].Type == config.Local
	switch {
	case action == 0 && ordinary:
		_ = c.Ask(enginetest.Put(name, "x"))
	case action == 1 && ordinary:
		_, _ = w.Clear(name)
	case action == 2 && ordinary:
		_ = c.Do(&wire.Receive{Request: 1, Queue: name})
	case action == 3:
		_ = c.Ask(&wire.OpenQueue{Request: 1, Queue: name, Access: wire.ToDeliver})
	case action == 4 || action == 5:
		_ = c.Ask(&wire.OpenQueue{Request: 1, Queue: "MODEL", As: name, Access: wire.ToFetch})
	default:
		old := w.conns[w.random.IntN(len(w.conns))]
		_ = old.Do(&wire.Close{Request: 2, Stream: 1, Disposal: wire.PurgeAndDelete})
		old.Hangup()
	}
}

func (w *twin) script() {
	var lines []string
	for range 1 + w.random.IntN(3) {
		line := statements[w.random.IntN(len(statements))]
		lines = append(lines, placeholder.ReplaceAllStringFunc(line, func(kind string) string {
			return w.pick(strings.Trim(kind, "{}"))
		}))
	}
	w.story = append(w.story, lines...)
	script, err := mqsc.Split(config.Text{Content: strings.Join(lines, "\n")})
	require.NoError(w.t, err)
	mqsc.Run(scripted{twin: w}, script, func(r mqsc.Result) {
		require.NotEqual(w.t, mqsc.SyntaxError, r.Outcome, r.Text)
	})
}

// scripted has only what edits need of a Manager.
type scripted struct {
	mqsc.Manager
	twin *twin
}

func (scripted) MayChange() error { return nil }

func (s scripted) Edit(edit func(mqsc.Draft)) (admin.Changed, error) {
	return admin.Changed{}, s.twin.edit(func(c *config.Catalog) { edit(mqsc.Draft{Catalog: c}) })
}

func (w *twin) edit(edit func(*config.Catalog)) error {
	t, before := w.t, w.Catalog().Clone()
	if before.Validate() != nil {
		return errors.New("a program has deleted a queue to which a kernel queue forwards")
	}
	want := before.Clone()
	edit(want)
	refusal := w.CompleteWhole(want)

	editor := w.Editor()
	editor.CatchUp(engine.Held{})
	require.Equal(t, before, editor.Clone())
	edit(editor.Catalog)
	plan, err := editor.Prepare(engine.Held{}, &engine.Terms{})
	w.outcome[refusal == nil]++
	if refusal != nil {
		require.Errorf(t, err, "want %v", refusal)
		require.Equal(t, wire.ReasonOf(refusal), wire.ReasonOf(err))
		if _, invalid := errors.AsType[config.Problems](refusal); invalid {
			require.Equal(t, refusal, err)
		}
		editor.Undo()
		return err
	}
	require.NoError(t, err)
	require.NoError(t, plan.Commit())
	editor.Keep()
	require.Equal(t, before.Diff(want), plan.Change)
	require.Equal(t, want, w.Catalog())
	known := before.Warnings()
	fresh := slices.DeleteFunc(want.Warnings(), func(warning string) bool { return slices.Contains(known, warning) })
	require.Equal(t, strings.Join(fresh, "\n"), strings.Join(plan.Warnings, "\n"))
	require.ElementsMatch(t, w.KeptObjects(), plan.Kept)
	w.requireSameRights(before, want, plan)
	w.requireSessionsHaveFollowed()
	return nil
}

func (w *twin) requireSameRights(before, after *config.Catalog, plan *engine.Plan) {
	was, is := before.Rights(), after.Rights()
	require.Equal(w.t, is, w.Rights())
	require.Equal(w.t, is, w.Editor().Rights())
	if plan.Processes {
		return
	}
	require.Equal(w.t, before.Listeners, after.Listeners)
	require.Equal(w.t, before.Channels, after.Channels)
	for _, def := range after.Channels {
		require.Equal(w.t, was.Gate.Channel(def, was), is.Gate.Channel(def, is))
	}
}

func (w *twin) requireSessionsHaveFollowed() {
	sent := func() (counts []int) {
		for _, c := range w.conns {
			counts = append(counts, c.Pending())
		}
		return counts
	}
	before := sent()
	w.RecheckAll()
	require.Equal(w.t, before, sent(), "a session kept what the change took away")
}

func TestEditorDoesWhatAWholeCatalogWould(t *testing.T) {
	t.Parallel()
	outcome := map[bool]int{}
	for seed := range uint64(*editorSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &twin{t: t, random: rand.New(rand.NewPCG(seed, 0)), outcome: outcome}
			w.Manager = enginetest.NewOn(t, 8<<20, "HERE", seed)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(strings.Join(w.story, "\n"))
				}
			})
			for i := range 100 {
				w.step()
				if i%25 == 24 {
					checkpointed, whole, size := w.CatalogTexts()
					require.Equal(t, whole, checkpointed)
					require.InDelta(t, len(whole), size, 150, "which the brackets of six lists may take")
				}
			}
			_, want, _ := w.CatalogTexts()
			require.NoError(t, w.Log().Flush())
			w.Kill()
			_, recovered, _ := w.CatalogTexts()
			require.Equal(t, want, recovered)
		})
	}
	require.Greater(t, outcome[true], outcome[false])
	require.Greater(t, outcome[false], outcome[true]/20)
}

// prepare returns the plan of an edit, which the caller then overtakes.
func prepare(t *testing.T, m *enginetest.Manager, terms *engine.Terms, edit func(*config.Catalog)) *engine.Plan {
	editor := m.Editor()
	editor.Undo()
	editor.CatchUp(engine.Held{})
	edit(editor.Catalog)
	plan, err := editor.Prepare(engine.Held{}, terms)
	require.NoError(t, err)
	return plan
}

func TestMessageThatOvertakesAPlanKeepsItsQueue(t *testing.T) {
	m := enginetest.New(t, "HERE", 1, "Q")
	terms, remove := new(engine.Terms), func(c *config.Catalog) { c.Remove(config.Queue{Name: "Q"}) }
	plan := prepare(t, m, terms, remove)
	c := m.Client(enginetest.Admin)
	c.Put("Q", "first")
	require.ErrorIs(t, plan.Commit(), engine.ErrStale)

	// It is empty each time that it is looked at, and yet the second attempt is the last.
	c.Take("Q", 0)
	plan = prepare(t, m, terms, remove)
	c.Put("Q", "second")
	require.NoError(t, plan.Commit())
	require.Equal(t, config.Kept, m.Catalog().Queues["Q"].Source)
	require.Equal(t, 1, m.Depth("Q"))
}

func TestProgramsOvertakeOnlyThePlansThatBearOnTheirQueues(t *testing.T) {
	temporaryGrant := config.Grant{Who: "bob", Queue: "OLD", Privileges: config.QueuePrivileges, Source: config.Temporary}
	for name, c := range map[string]struct {
		edit func(*config.Catalog)
		want error
	}{
		"its name":           {func(c *config.Catalog) { c.Put(config.NewQueue("NEW", config.FromCommand)) }, engine.ErrStale},
		"another name":       {func(c *config.Catalog) { c.Put(config.NewQueue("Q", config.FromCommand)) }, nil},
		"a queue made again": {func(c *config.Catalog) { c.Grant(temporaryGrant) }, engine.ErrStale},
		"the creator":        {func(c *config.Catalog) { c.Remove(config.User{Name: "bob"}) }, engine.ErrStale},
	} {
		m := enginetest.New(t, "HERE", 1)
		m.Alter("MODEL", func(q *config.Queue) { q.Type = config.Model })
		m.Change(func(c *config.Catalog) { c.Put(config.User{Name: "bob"}) })
		open := func(user, queue string) *enginetest.Conn {
			conn := m.Client(engine.Caller{User: user, Admin: true})
			require.NoError(t, conn.Ask(&wire.OpenQueue{Request: 1, Queue: "MODEL", As: queue, Access: wire.ToFetch}))
			return conn
		}
		first := open("ann", "OLD")
		plan := prepare(t, m, new(engine.Terms), c.edit)
		first.Hangup()
		open("eve", "OLD")
		open("bob", "NEW")
		require.Equal(t, c.want, plan.Commit(), name)
	}
}

func TestLargeChangeKeepsWhatProgramsDidMeanwhile(t *testing.T) {
	m := enginetest.NewOn(t, 64<<20, "HERE", 1)
	m.Alter("MODEL", func(q *config.Queue) { q.Type = config.Model })
	open := func(queue string) *enginetest.Conn {
		conn := m.Client(enginetest.Admin)
		require.NoError(t, conn.Ask(&wire.OpenQueue{Request: 1, Queue: "MODEL", As: queue, Access: wire.ToFetch}))
		return conn
	}
	gone, again := open("GONE"), open("AGAIN")
	m.Change(func(c *config.Catalog) {
		for _, queue := range []config.Pattern{"GONE", "AGAIN"} {
			c.Grant(config.Grant{Who: "bob", Queue: queue, Privileges: config.QueuePrivileges, Source: config.Temporary})
		}
	})
	define := func(c *config.Catalog) {
		for i := range 1000 {
			name := fmt.Sprint("Q", i)
			c.Put(config.NewQueue(name, config.FromCommand))
			c.Grant(config.Grant{Who: "ann", Queue: config.Pattern(name), Privileges: config.QueuePrivileges})
		}
	}
	plan := prepare(t, m, new(engine.Terms), define)
	plan.Prefabricate()
	gone.Hangup()
	again.Hangup()
	open("AGAIN")
	open("NEW")
	want := m.Catalog().Clone()
	define(want)
	require.NoError(t, plan.Commit())
	m.Editor().Keep()
	require.Equal(t, want, m.Catalog())
	require.Equal(t, want.Rights(), m.Rights())
	m.Client(engine.Caller{User: "ann"}).Put("Q999", "x")
	m.Kill()
	require.Equal(t, 1, m.Depth("Q999"))
}
