package topics

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

const sharedSender = `[[listener]]
name = "SITES"
address = %q
[[channel]]
name = "OUT"
type = "sender"
shared = true
`

const awaySite = `[[channel]]
name = "HQ.SHOP%[1]d"
type = "sender"
partner = "SHOP%[1]d"
carried_by = "OUT"
tls = true
peers = ["sha256:%064[1]d"]
`

func repeat(format string, count int) string {
	var all strings.Builder
	for n := range count {
		fmt.Fprintf(&all, format, n)
	}
	return all.String()
}

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

// BenchmarkFanOut puts 4 MiB to 2,000 sites that are away, so that the store keeps every message.
func BenchmarkFanOut(b *testing.B) {
	m := manager{harness.StartManager(b, fmt.Sprintf(sharedSender, site.FreeAddress())+repeat(awaySite, 2000))}
	conn := m.Dial()
	body, err := io.ReadAll(harness.Noise(4 << 20))
	require.NoError(b, err)
	before := m.health().DiskBytes
	var times []float64
	for b.Loop() {
		began := time.Now()
		_, err := conn.Put(b.Context(), "PRICES@*", client.Message{Body: body})
		require.NoError(b, err)
		times = append(times, time.Since(began).Seconds()*1000)
	}
	require.EqualValues(b, 2000*len(times), m.health().Messages)
	b.ReportMetric(median(times), "median-ms")
	b.ReportMetric(slices.Max(times), "worst-ms")
	b.ReportMetric(float64(m.health().DiskBytes-before)/float64(len(times))/(1<<20), "MiB-of-disk/op")
}

// BenchmarkIdleSubscriptions publishes for one subscriber, by turns to a manager that has 100,000 others
// and to one that has none.
func BenchmarkIdleSubscriptions(b *testing.B) {
	const idle = "[[subscription]]\nname = 'S%[1]d'\ntopic = 'prices/%[1]d/+'\n"
	const busy = "[[subscription]]\nname = 'BUSY'\ntopic = 'prices/fruit/#'\n"
	crowded := manager{harness.StartManager(b, busy+repeat(idle, 100_000))}
	plain := manager{harness.StartManager(b, busy)}
	var shares, rates []float64
	for b.Loop() {
		rates = append(rates, plain.publishingRate())
		shares = append(shares, crowded.publishingRate()/rates[len(rates)-1])
	}
	b.ReportMetric(median(rates), "messages/s")
	b.ReportMetric(median(shares), "share")
}

func (m manager) publishingRate() float64 {
	const count, inFlight = 100_000, 256
	p := m.Dial().Pipeline(client.Topic("prices/fruit/oranges"))
	message := client.Message{Body: make([]byte, 1024)}
	began := time.Now()
	for sent := 0; sent < count || p.Unconfirmed() > 0; {
		var err error
		if sent < count && p.Unconfirmed() < inFlight {
			err = p.Send(m.T.Context(), message)
			sent++
		} else {
			_, err = p.Confirm(m.T.Context())
		}
		if err != nil {
			m.T.Fatal(err)
		}
	}
	took := time.Since(began)
	require.Contains(m.T, m.do("subscription clear BUSY --json"), admin.Messages(count))
	return count / took.Seconds()
}
