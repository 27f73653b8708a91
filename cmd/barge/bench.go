package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/bench"
)

func (a *app) benchCommand() *cobra.Command {
	var o bench.Options
	command := newCommand("bench", "Measure a running manager's rates and latencies")
	command.Long = command.Short + `, on a queue that is made for the purpose and then deleted.
Latency runs from a request to its confirm; for streamed gets, from one message to the next.`
	flags := command.Flags()
	flags.IntVar(&o.Size, "size", 1024, "`bytes` in each message")
	flags.IntVar(&o.InFlight, "in-flight", 256, "unconfirmed puts, and prefetched messages, in the pipelined workloads")
	flags.DurationVar(&o.Duration, "duration", 2*time.Second, "how long each workload puts, at most")
	flags.BoolVar(&o.Persistent, "persistent", true, "whether the messages are persistent")
	return a.setRun(command, func([]string) error { return bench.Run(&a.mgr, o, a.json) })
}
