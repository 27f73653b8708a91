package commands

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

// largeCatalog has a grant for every other queue.
func largeCatalog(queues int, description string) string {
	var file strings.Builder
	for i := range queues {
		fmt.Fprintf(&file, "[[queue]]\nname = 'LARGE.%d'\ndescription = '%s'\n", i, description)
		if i%2 == 0 {
			fmt.Fprintf(&file, "[[grant]]\nwho = 'user%d'\nqueue = 'LARGE.%d'\nprivileges = ['deliver']\n", i%100, i)
		}
	}
	return file.String()
}

// BenchmarkTenTimesTheDefinitions reports how many times as long 1,500 definitions take as 150.
func BenchmarkTenTimesTheDefinitions(b *testing.B) {
	ways := map[string]func(m harness.Manager, prefix string, n int){
		"mqsc": func(m harness.Manager, prefix string, n int) {
			var script strings.Builder
			for i := range n {
				fmt.Fprintf(&script, "DEFINE QLOCAL(%s.%d)\nDISPLAY QLOCAL(%[1]s.%[2]d)\n", prefix, i)
			}
			m.MQSC("%s", script.String())
		},
		"define": func(m harness.Manager, prefix string, n int) {
			for i := range n {
				m.Barge("queue", "define", fmt.Sprint(prefix, ".", i))
			}
		},
		"grant": func(m harness.Manager, prefix string, n int) {
			for i := range n {
				m.Barge("grant", "root", fmt.Sprint(prefix, ".", i), "deliver")
			}
		},
	}
	for _, queues := range []int{0, 10_000} {
		for _, way := range []string{"mqsc", "define", "grant"} {
			b.Run(fmt.Sprintf("queues=%d/%s", queues, way), func(b *testing.B) {
				took := map[int]time.Duration{}
				for b.Loop() {
					m := harness.StartPlainManager(b, largeCatalog(queues, ""))
					for _, n := range []int{150, 1500} {
						start := time.Now()
						ways[way](m, fmt.Sprint("Q", n), n)
						took[n] += time.Since(start)
					}
					require.NoError(b, m.Stop())
				}
				b.ReportMetric(float64(took[1500])/float64(took[150]), "ratio")
				b.ReportMetric(float64(took[1500].Microseconds())/1500/float64(b.N), "µs/definition")
			})
		}
	}
}
