package report

import (
	"fmt"
	"strings"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

const missing = "–"

// HeadlineTable gives each ratio as Barge's median over the peer's.
func HeadlineTable(headlines []Headline) string {
	text := header("Median [range]", "Barge", "Best peer", "Its figure", "Ratio")
	for _, h := range headlines {
		peer, ratio := missing, missing
		if h.PeerName != "" {
			peer, ratio = "`"+h.PeerName+"`", fmt.Sprintf("%.2f", h.Barge.Median()/h.Peer.Median())
		}
		text += line(fmt.Sprintf("%s (%s)", h.Title, h.Unit), h.Barge.String(), peer, h.Peer.String(), ratio)
	}
	return text
}

// DriverTable gives every driver's rates, and the verdict of its sync check.
func (r Results) DriverTable() string {
	workloads := []string{"w1", "w2", "w3", "w4", "w5"}
	text := header(append([]string{"Messages a second", "Waits for a sync"}, workloads...)...)
	for _, driver := range r.drivers() {
		cells, measured := []string{"`" + driver + "`", answer(r.pooled(verdictOf(driver)))}, false
		for _, workload := range workloads {
			rates := r.pooled(stat.Key{Driver: driver, Workload: workload, Metric: stat.Rate})
			cells, measured = append(cells, rates.String()), measured || len(rates) > 0
		}
		if measured {
			text += line(cells...)
		}
	}
	return text
}

func answer(verdicts stat.Sample) string {
	switch {
	case len(verdicts) == 0:
		return missing
	case passed(verdicts):
		return "yes"
	}
	return "no"
}

func header(titles ...string) string {
	return line(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func line(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
