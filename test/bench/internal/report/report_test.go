package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

func series(driver, workload, metric string, values ...float64) stat.Series {
	return stat.Series{Key: stat.Key{Driver: driver, Workload: workload, Metric: metric}, Values: values}
}

func rate(driver, workload string, values ...float64) stat.Series {
	return series(driver, workload, stat.Rate, values...)
}

func durable(driver string, verdict float64) stat.Series {
	return series(driver, stat.SyncCheck, stat.Durable, verdict)
}

// saved returns a table that has been through a file.
func saved(t *testing.T, all ...stat.Series) *stat.Table {
	path := filepath.Join(t.TempDir(), "results.json")
	require.NoError(t, (&stat.Table{Series: all}).Save(path))
	table, err := stat.Load(path)
	require.NoError(t, err)
	return table
}

func TestTables(t *testing.T) {
	results := Results{saved(t,
		rate("barge", "w3", 3000, 1000, 2000), durable("barge", 1), rate("barge-local", "w3", 9000), durable("barge-local", 1),
		rate("fast", "w3", 800, 900, 700), durable("fast", 1),
		rate("slow", "w3", 500), durable("slow", 1),
		rate("unsafe", "w3", 5000), durable("unsafe", 0),
		rate("unchecked", "w3", 6000),
		rate("barge-mem", "w4", 300), rate("fast-mem", "w4", 600),
		rate("barge", "w5", 100),
		series("barge", "deep", stat.Queued, 5000), series("barge", "deep", stat.Restart, .5),
		series("fast", "deep", stat.Restart, 4), series("slow", "deep", stat.Restart, 2),
	)}
	headlines, err := results.Headlines()
	require.NoError(t, err)
	assert.Equal(t, "| Median [range] | Barge | Best peer | Its figure | Ratio |\n|---|---|---|---|---|\n"+
		"| w3: 256 in flight, one consumer (messages/s) | 2,000 [1,000–3,000] | `fast` | 800 [700–900] | 2.50 |\n"+
		"| w4: as w3, 256 bytes, not persistent (messages/s) | 300 | `fast-mem` | 600 | 0.50 |\n"+
		"| w5: a backlog moving to a second site (messages/s) | 100 | – | – | – |\n"+
		"| Restart after kill -9 with 5,000 queued (s) | 0.5 | `slow` | 2 | 0.25 |\n", HeadlineTable(headlines))
	assert.Contains(t, results.DriverTable(), "| `barge` | yes | – | – | 2,000 [1,000–3,000] | – | 100 |\n")
	assert.Contains(t, results.DriverTable(), "| `unsafe` | no | – | – | 5,000 | – | – |\n")
}

func TestMergingComparesOnlyWithinARun(t *testing.T) {
	headlines, err := Results{
		saved(t, rate("barge", "w1", 10), rate("peer", "w1", 1), durable("peer", 1)),
		saved(t, rate("barge", "w1", 20), rate("peer", "w1", 2), durable("peer", 1)),
		saved(t, rate("barge", "w1", 30), rate("peer", "w1", 3)),
		saved(t, rate("peer", "w1", 4), durable("peer", 1)),
	}.Headlines()
	require.NoError(t, err)
	require.Len(t, headlines, 1)
	assert.Equal(t, stat.Sample{10, 20}, headlines[0].Barge)
	assert.Equal(t, stat.Sample{1, 2}, headlines[0].Peer)

	_, err = Results{saved(t, series("barge", "deep", stat.Queued, 10)), saved(t, series("barge", "deep", stat.Queued, 20))}.Headlines()
	assert.ErrorContains(t, err, "different values of -deep")
}

func TestChartIsToScale(t *testing.T) {
	text := Chart([]Headline{{Title: "a < b", Barge: stat.Sample{60, 80, 100}, PeerName: "x&y", Peer: stat.Sample{20}}})
	var chart struct {
		Widths []struct {
			Pixels float64 `xml:"width,attr"`
		} `xml:"rect"`
		Whiskers []struct {
			Path string `xml:"d,attr"`
		} `xml:"path"`
	}
	require.NoError(t, xml.Unmarshal([]byte(text), &chart))
	require.Len(t, chart.Widths, 2)
	assert.InDelta(t, .8*barLongest, chart.Widths[0].Pixels, .1)
	assert.InDelta(t, .2*barLongest, chart.Widths[1].Pixels, .1)
	require.Len(t, chart.Whiskers, 1)
	assert.Regexp(t, `^M430\.0 .*H630\.0`, chart.Whiskers[0].Path)
}

func TestTheManualShowsTheSavedResults(t *testing.T) {
	paths, err := filepath.Glob("../../results/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	var results Results
	for _, path := range paths {
		table, err := stat.Load(path)
		require.NoError(t, err)
		results = append(results, table)
	}
	headlines, err := results.Headlines()
	require.NoError(t, err)
	page, err := os.ReadFile("../../../../docs/performance.md")
	require.NoError(t, err)
	chart, err := os.ReadFile("../../../../docs/performance.svg")
	require.NoError(t, err)
	assert.Contains(t, string(page), HeadlineTable(headlines))
	assert.Contains(t, string(page), results.DriverTable())
	assert.Equal(t, Chart(headlines), string(chart))
}
