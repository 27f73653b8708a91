// Package report turns saved results into Markdown tables and a chart.
package report

import (
	"errors"
	"slices"
	"strings"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// Results holds a table for each time that the benchmark was run.
type Results []*stat.Table

// A Headline sets Barge beside its best peer in one measure.
type Headline struct {
	Title, Unit   string
	LowerIsBetter bool
	Barge         stat.Sample
	PeerName      string // empty if no peer qualifies
	Peer          stat.Sample
}

// A measure says where a headline's figures are.
type measure struct {
	title, unit, workload, metric string
	inMemory                      bool // the -mem drivers compete, and none need sync
}

const perSecond = "messages/s"

func measures(queued string) []measure {
	return []measure{
		{"w1: one producer, one put at a time", perSecond, "w1", stat.Rate, false},
		{"w2: 16 such producers, 4 consumers", perSecond, "w2", stat.Rate, false},
		{"w3: 256 in flight, one consumer", perSecond, "w3", stat.Rate, false},
		{"w4: as w3, 256 bytes, not persistent", perSecond, "w4", stat.Rate, true},
		{"w5: a backlog moving to a second site", perSecond, "w5", stat.Rate, false},
		{"Restart after kill -9 with " + queued + " queued", "s", "deep", stat.Restart, false},
		{"Memory with " + queued + " queued", "MiB", "deep", stat.FilledMemory, false},
		{"Memory when idle, fresh", "MiB", "idle", stat.FreshMemory, false},
		{"Memory when idle, after load", "MiB", "idle", stat.RestedMemory, false},
	}
}

// Headlines leaves out the measures in which Barge has no figure.
func (r Results) Headlines() ([]Headline, error) {
	var depths stat.Sample
	for _, driver := range r.drivers() {
		depths = append(depths, r.pooled(stat.Key{Driver: driver, Workload: "deep", Metric: stat.Queued})...)
	}
	if depths = slices.Compact(depths); len(depths) > 1 {
		return nil, errors.New("the results were taken with different values of -deep: report them apart")
	}
	var headlines []Headline
	for _, m := range measures(depths.String()) {
		if h := r.headline(m); len(h.Barge) > 0 {
			headlines = append(headlines, h)
		}
	}
	return headlines, nil
}

// headline compares like with like. A peer's figures count only from a table
// that has Barge's too, and in which it passed the sync check. Barge's count
// only from those same tables.
func (r Results) headline(m measure) Headline {
	key := func(driver string) stat.Key { return stat.Key{Driver: driver, Workload: m.workload, Metric: m.metric} }
	ours := key("barge")
	if m.inMemory {
		ours = key("barge-mem")
	}
	h := Headline{Title: m.title, Unit: m.unit, LowerIsBetter: m.metric != stat.Rate, Barge: r.pooled(ours)}
	for _, driver := range r.drivers() {
		shared := slices.DeleteFunc(slices.Clone(r), func(t *stat.Table) bool {
			return t.Sample(ours) == nil || t.Sample(key(driver)) == nil || !m.inMemory && !passed(t.Sample(verdictOf(driver)))
		})
		theirs := shared.pooled(key(driver))
		if isBarge(driver) || len(theirs) == 0 {
			continue
		}
		if h.Peer == nil || (theirs.Median() < h.Peer.Median()) == h.LowerIsBetter {
			h.Barge, h.PeerName, h.Peer = shared.pooled(ours), driver, theirs
		}
	}
	return h
}

func isBarge(driver string) bool { return strings.HasPrefix(driver, "barge") }

func verdictOf(driver string) stat.Key {
	return stat.Key{Driver: driver, Workload: stat.SyncCheck, Metric: stat.Durable}
}

func passed(verdicts stat.Sample) bool { return len(verdicts) > 0 && !slices.Contains(verdicts, 0) }

func (r Results) pooled(key stat.Key) stat.Sample {
	var all stat.Sample
	for _, t := range r {
		all = append(all, t.Sample(key)...)
	}
	return all
}

// drivers lists all that have a figure, in order of name.
func (r Results) drivers() []string {
	var names []string
	for _, t := range r {
		for _, s := range t.Series {
			names = append(names, s.Driver)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
