package check

import (
	"encoding/json"
	"go/build"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A story builds a history in which each thing ends before the next starts.
type story struct {
	History
	now time.Duration
}

func tell(events func(s *story)) History {
	s := &story{History: History{Drained: true, Queues: []Queue{
		{Name: "Q", From: "A", At: "B"}, {Name: "R", From: "B", At: "B"},
		{Name: "K", From: "A", At: "B", Kernel: true}, {Name: "S", From: "B", At: "B", Shared: true},
		{Name: "Y", From: "A", At: "B", Keyed: true}, {Name: "D", From: "A", At: "B", Delayed: true},
	}}}
	s.put("R", 0).get("R", 0) // so that something has passed
	events(s)
	return s.History
}

func messages(queue string, numbers ...int64) (all []Message) {
	for _, n := range numbers {
		all = append(all, Message{Key: Key{queue, n}, Body: "body", Attachments: []string{"a", "b"}})
	}
	return all
}

func (s *story) op(op Op) *story {
	s.now += 10
	op.ID, op.Start, op.End = int64(len(s.Ops)), s.now, s.now+1
	s.Ops = append(s.Ops, op)
	return s
}

func (s *story) put(queue string, numbers ...int64) *story {
	for _, n := range numbers {
		s.op(Op{Outcome: Confirmed, Puts: messages(queue, n)})
	}
	return s
}

func (s *story) get(queue string, numbers ...int64) *story {
	for _, n := range numbers {
		s.op(Op{Outcome: Confirmed, Gets: messages(queue, n), Asked: queue})
	}
	return s
}

// again is a put to the keyed queue that is told it is a duplicate.
func (s *story) again(n int64) *story {
	s.put("Y", n).last().Puts[0].Duplicate = true
	return s
}

// delay is a put to the delayed queue. Events are 10 apart.
func (s *story) delay(n int64, by time.Duration) *story {
	s.put("D", n).last().Puts[0].Delay = by
	return s
}

func (s *story) wait(d time.Duration) *story {
	s.now += d
	return s
}

// none is a get that finds the shared queue empty.
func (s *story) none() *story { return s.op(Op{Outcome: Confirmed, Asked: "S"}) }

// relay is a transaction that takes message 1 of Q and puts message 1 of R.
func (s *story) relay(outcome Outcome) *story {
	return s.op(Op{Outcome: outcome, Gets: messages("Q", 1), Puts: messages("R", 1)})
}

func (s *story) last() *Op { return &s.Ops[len(s.Ops)-1] }

func (s *story) as(outcome Outcome) *story { s.last().Outcome = outcome; return s }

// since has the last Op start earlier, by a number of events.
func (s *story) since(events time.Duration) *story { s.last().Start -= 10 * events; return s }

func (s *story) fault(site string, reboot bool) *story {
	s.now += 10
	s.Faults = append(s.Faults, Fault{Site: site, Start: s.now, End: s.now + 1, Crashes: 1, Reboot: reboot})
	return s
}

func (s *story) crash(site string) *story  { return s.fault(site, false) }
func (s *story) reboot(site string) *story { return s.fault(site, true) }

func (s *story) warn(first int64, count int, reboot bool) *story {
	s.Notices = append(s.Notices, Notice{"B", first, count, reboot})
	return s
}

func (s *story) failSync(site string) *story {
	s.crash(site)
	s.Faults[len(s.Faults)-1].Kind = FailedSync
	return s
}

func (s *story) die(child string) *story {
	s.Deaths = append(s.Deaths, Death{"B", child, "exit status 1"})
	return s
}

func TestEachRule(t *testing.T) {
	for _, c := range []struct {
		name   string
		broken []Rule
		events func(s *story)
	}{
		{"in order", nil, func(s *story) { s.put("Q", 1, 2).get("Q", 1, 2) }},
		{"unknown puts go either way", nil, func(s *story) { s.put("Q", 1).as(Unknown).put("Q", 2).as(Unknown).get("Q", 2) }},
		{"unknown gets go either way", nil, func(s *story) { s.put("Q", 1, 2).get("Q", 1).as(Unknown).get("Q", 1, 2).as(Unknown) }},
		{"the last is lost", []Rule{Lost}, func(s *story) { s.put("Q", 1, 2).get("Q", 1) }},
		{"a reboot is no excuse", []Rule{Lost}, func(s *story) { s.put("Q", 1).reboot("A") }},
		{"a failed get takes it", []Rule{Lost}, func(s *story) { s.put("Q", 1).get("Q", 1).as(Failed) }},
		{"held up", []Rule{Stuck}, func(s *story) { s.put("Q", 1).Drained = false }},
		{"held up and overtaken", []Rule{Lost, Stuck}, func(s *story) { s.put("Q", 1, 2).get("Q", 2).Drained = false }},
		{"taken twice", []Rule{Doubled}, func(s *story) { s.put("Q", 1).get("Q", 1).crash("B").warn(1, 1, false).get("Q", 1) }},
		{"seen after it was taken", []Rule{Doubled}, func(s *story) { s.put("Q", 1).get("Q", 1, 1).as(Failed) }},
		{"out of order", []Rule{Reordered}, func(s *story) { s.put("Q", 1, 2).get("Q", 2, 1) }},
		{"never put", []Rule{Invented}, func(s *story) { s.get("Q", 1) }},
		{"its put failed", []Rule{Invented}, func(s *story) { s.put("Q", 1).as(Failed).get("Q", 1) }},
		{"another body", []Rule{Damaged}, func(s *story) { s.put("Q", 1).get("Q", 1).last().Gets[0].Body = "other" }},
		{"another attachment", []Rule{Damaged}, func(s *story) { s.put("Q", 1).get("Q", 1).last().Gets[0].Attachments[1] = "c" }},
		{"no attachments", []Rule{Damaged}, func(s *story) { s.put("Q", 1).get("Q", 1).last().Gets[0].Attachments = nil }},
		{"a panic", []Rule{Panicked}, func(s *story) { s.Panics = []string{"panic: no"} }},
		{"a failed sync ends qmgr", nil, func(s *story) { s.failSync("B").die("qmgr") }},
		{"but not the next one too", []Rule{Died}, func(s *story) { s.failSync("B").die("qmgr").die("qmgr") }},
		{"nor any other process", []Rule{Died}, func(s *story) { s.failSync("B").die("chanmgr") }},
		{"nor another site's", []Rule{Died}, func(s *story) { s.failSync("A").die("qmgr") }},
		{"a first recovery fails", []Rule{Died}, func(s *story) { s.reboot("B").die("qmgr") }},
		{"nothing happened", []Rule{Unchecked}, func(s *story) { s.Ops = nil }},

		{"an unknown commit happened", nil, func(s *story) { s.put("Q", 1).relay(Unknown).get("R", 1) }},
		{"an unknown commit did not", nil, func(s *story) { s.put("Q", 1).relay(Unknown).get("Q", 1) }},
		{"only its put happened", []Rule{Torn}, func(s *story) { s.put("Q", 1).relay(Unknown).get("R", 1).get("Q", 1) }},
		{"only its get happened", []Rule{Torn}, func(s *story) { s.put("Q", 1).relay(Unknown) }},
		{"one of its puts happened", []Rule{Torn}, func(s *story) { s.op(Op{Outcome: Unknown, Puts: messages("Q", 1, 2)}).get("Q", 1) }},
		{"a failed commit happened", []Rule{Invented, Lost}, func(s *story) { s.put("Q", 1).relay(Failed).get("R", 1) }},

		{"keys: put again", nil, func(s *story) { s.put("Y", 1, 2).get("Y", 1).again(1).again(2).get("Y", 2) }},
		{"keys: stored at the second try", nil, func(s *story) { s.put("Y", 1).as(Unknown).put("Y", 1).get("Y", 1) }},
		{"keys: a repeat fails", nil, func(s *story) { s.put("Y", 1, 1).as(Failed).get("Y", 1) }},
		{"keys: part of a transaction is put again", nil, func(s *story) {
			s.op(Op{Outcome: Unknown, Puts: messages("Y", 1, 2)}).put("Y", 1).get("Y", 1)
		}},
		{"keys: a repeat hides a loss", []Rule{Forgotten}, func(s *story) { s.put("Y", 1, 1).get("Y", 1) }},
		{"keys: stored twice", []Rule{Doubled}, func(s *story) {
			s.put("Y", 1).as(Unknown).put("Y", 1).get("Y", 1, 1)
		}},
		{"keys: a duplicate of nothing", []Rule{Lost}, func(s *story) { s.put("Y", 1).as(Unknown).again(1) }},
		{"keys: every try failed", []Rule{Invented}, func(s *story) {
			s.put("Y", 1).as(Failed).put("Y", 1).as(Failed).get("Y", 1)
		}},

		{"delays: on time", nil, func(s *story) { s.delay(1, 11).get("D", 1) }},
		{"delays: early", []Rule{Early}, func(s *story) { s.delay(1, 12).get("D", 1) }},
		{"delays: early, and backed out", []Rule{Early}, func(s *story) {
			s.delay(1, 50).get("D", 1).as(Failed).wait(50).get("D", 1)
		}},
		{"delays: early, though removed on time", []Rule{Early}, func(s *story) {
			s.delay(1, 11).op(Op{Outcome: Confirmed, Gets: messages("D", 1)})
		}},
		{"delays: lost", []Rule{Lost}, func(s *story) { s.delay(1, 5) }},
		{"delays: doubled", []Rule{Doubled}, func(s *story) { s.delay(1, 5).get("D", 1, 1) }},
		{"delays: a shorter one passes", nil, func(s *story) { s.delay(1, 50).delay(2, 5).wait(50).get("D", 2, 1) }},
		{"delays: or does not", nil, func(s *story) { s.delay(1, 50).delay(2, 5).wait(50).get("D", 1, 2) }},
		{"delays: passed and held up", []Rule{Stuck}, func(s *story) {
			s.delay(1, 50).delay(2, 5).get("D", 2).Drained = false
		}},
		{"delays: an equal one passes", []Rule{Reordered}, func(s *story) {
			s.delay(1, 50).delay(2, 50).wait(50).get("D", 2, 1)
		}},
		{"delays: a shorter one that is due later passes", []Rule{Reordered}, func(s *story) {
			s.delay(1, 50).wait(50).delay(2, 5).get("D", 2, 1)
		}},
		{"delays: an unknown put may be due late", nil, func(s *story) {
			s.delay(1, 50).as(Unknown).wait(50).delay(2, 5).get("D", 2, 1)
		}},

		{"kernel: a reboot loses the last", nil, func(s *story) { s.put("K", 1, 2, 3).reboot("A").put("K", 4).get("K", 1, 4) }},
		{"kernel: but not one before", []Rule{Lost}, func(s *story) { s.put("K", 1, 2).reboot("A").put("K", 3).get("K", 2, 3) }},
		{"kernel: nor one after", []Rule{Lost}, func(s *story) { s.reboot("A").put("K", 1) }},
		{"kernel: a crash loses none", []Rule{Lost}, func(s *story) { s.put("K", 1).crash("A") }},
		{"kernel: nor does the reader's reboot", []Rule{Lost}, func(s *story) { s.put("K", 1).reboot("B") }},
		{"kernel: a crash repeats one", nil, func(s *story) { s.put("K", 1, 2).crash("B").warn(1, 1, false).get("K", 1, 1, 2) }},
		{"kernel: with no warning", []Rule{Doubled}, func(s *story) { s.put("K", 1).crash("B").warn(2, 1, false).get("K", 1, 1) }},
		{"kernel: with no crash there", []Rule{Doubled}, func(s *story) { s.crash("B").put("K", 1).crash("A").warn(1, 1, false).get("K", 1, 1) }},
		{"kernel: two for one crash", []Rule{Doubled}, func(s *story) {
			s.put("K", 1, 2).crash("B").warn(1, 1, false).warn(2, 1, false).get("K", 1, 1, 2, 2)
		}},
		{"kernel: not at once", []Rule{Doubled}, func(s *story) { s.put("K", 1, 2).crash("B").warn(1, 1, false).get("K", 1, 2, 1) }},
		{"kernel: a reboot goes back", nil, func(s *story) {
			s.put("K", 1, 2, 3, 4).get("K", 1, 2, 3).reboot("B").warn(2, 2, true).get("K", 2, 3, 4)
		}},
		{"kernel: further than it said", []Rule{Doubled}, func(s *story) { s.put("K", 1, 2).get("K", 1, 2).reboot("B").warn(2, 2, true).get("K", 1) }},
		{"kernel: for more than it said", []Rule{Doubled}, func(s *story) { s.put("K", 1, 2).get("K", 1, 2).reboot("B").warn(1, 1, true).get("K", 1) }},
		{"kernel: after it had gone on", []Rule{Doubled}, func(s *story) { s.put("K", 1, 2).get("K", 1).reboot("B").warn(1, 2, true).get("K", 2, 1) }},
		{"kernel: and skips", []Rule{Reordered}, func(s *story) { s.put("K", 1, 2, 3).get("K", 1, 2).reboot("B").warn(1, 3, true).get("K", 1, 3) }},
		{"kernel: out of order", []Rule{Reordered}, func(s *story) { s.put("K", 1, 2).reboot("B").get("K", 2, 1) }},

		{"shared: puts that overlap go either way", nil, func(s *story) { s.put("S", 1, 2).since(1).get("S", 2, 1) }},
		{"shared: others do not", []Rule{NotLinearizable}, func(s *story) { s.put("S", 1, 2).get("S", 2, 1) }},
		{"shared: falsely empty", []Rule{NotLinearizable}, func(s *story) { s.put("S", 1).crash("B").none().get("S", 1) }},
		{"shared: got before it was put", []Rule{NotLinearizable}, func(s *story) { s.get("S", 1).put("S", 1) }},
		{"shared: an unknown put lands late", nil, func(s *story) { s.put("S", 1).as(Unknown).none().get("S", 1) }},
		{"shared: an unknown get lands late", nil, func(s *story) { s.put("S", 1).get("S", 1).as(Unknown).none() }},
		{"shared: a get that a crash cuts short hides one", nil, func(s *story) { s.put("S", 1).none().crash("B").get("S", 1).none().since(4) }},
		{"shared: but not two", []Rule{NotLinearizable}, func(s *story) { s.put("S", 1, 2).none().crash("B").get("S", 1, 2).none().since(5) }},
		{"shared: and none without the crash", []Rule{NotLinearizable}, func(s *story) { s.put("S", 1).none().crash("A").get("S", 1).none().since(4) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := Check(tell(c.events), time.Minute)
			require.ElementsMatch(t, c.broken, slices.Collect(maps.Keys(report.Findings)), "%s", report)
			require.Equal(t, c.broken == nil, report.Sound())
		})
	}
}

func TestWhatIsAllowedIsCounted(t *testing.T) {
	report := Check(tell(func(s *story) {
		s.put("K", 1, 2, 3, 4, 5).reboot("A").crash("B").warn(1, 1, false).get("K", 1, 1, 2).reboot("B").warn(1, 2, true).get("K", 1, 2).crash("A")
	}), time.Minute)
	require.True(t, report.Sound(), "%s", report)
	require.Equal(t, []int{1, 2, 3}, []int{report.RepeatedAfterCrash, report.RepeatedAfterReboot, report.LostInReboot})
	require.Equal(t, []int{4, 3}, []int{report.Struck, report.UnderWay})
}

func TestAnEarlyDeliverySaysHowEarly(t *testing.T) {
	report := Check(tell(func(s *story) { s.delay(1, time.Second).wait(time.Second-111).get("D", 1) }), time.Minute)
	require.False(t, report.Sound())
	require.Len(t, report.Findings[Early], 1)
	require.Regexp(t, `^message 1 of D .* at least 100ns before its delay of 1s was over$`, report.Findings[Early][0])
}

func TestRunningOutOfTimeIsNoPass(t *testing.T) {
	// The search must try every order of these puts before it can refuse the get.
	history := tell(func(s *story) {
		for n := range int64(30) {
			s.put("S", n+1).since(time.Duration(n))
		}
		s.none().Drained = false
	})
	report := Check(history, 20*time.Millisecond)
	require.ElementsMatch(t, []Rule{Unchecked, Stuck}, slices.Collect(maps.Keys(report.Findings)))
}

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	var lines []byte
	for _, e := range []Event{
		{Op: &Op{ID: 1, Outcome: Invoked}}, {Op: &Op{ID: 2, Outcome: Invoked}}, {Op: &Op{ID: 2, Outcome: Failed, End: 5}},
	} {
		line, err := json.Marshal(e)
		require.NoError(t, err)
		lines = append(append(lines, line...), '\n')
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, HistoryFile), lines, 0o600))
	require.NoError(t, os.MkdirAll(filepath.Join(dir, LogsDir, "B"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, LogsDir, "B", "barge.log"), []byte(
		`{"type":7,"messages":3,"message":"after a reboot, this may be repeated"}
{"child":"qmgr","error":"signal: killed","message":"child is down"}
{"child":"qmgr","error":"exit status 1","message":"child is down"}
{"message":"panic: no"}`), 0o600))
	history, err := Load(dir)
	require.NoError(t, err)
	require.Equal(t, History{
		Ops:     []Op{{ID: 2, Outcome: Failed, End: 5}, {ID: 1, Outcome: Unknown, End: never}},
		Notices: []Notice{{"B", 7, 3, true}},
		Panics:  []string{`at B: {"message":"panic: no"}`},
		Deaths:  []Death{{"B", "qmgr", "exit status 1"}},
	}, history)

	require.NoError(t, os.WriteFile(filepath.Join(dir, HistoryFile), append(lines, '{'), 0o600))
	_, err = Load(dir)
	require.ErrorContains(t, err, HistoryFile+":4")
}

func TestImportsNothingOfBarge(t *testing.T) {
	p, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	for _, path := range p.Imports {
		require.NotContains(t, path, "barge")
	}
}
