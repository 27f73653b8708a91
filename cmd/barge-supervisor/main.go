// Command barge-supervisor runs one queue manager. `barge run` becomes it, and
// `barge start` leaves it in the background.
package main

import (
	"flag"
	"fmt"
	"os"
	"syscall"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/supervisor"
)

func main() { os.Exit(run()) }

func run() int {
	var options supervisor.Options
	flag.StringVar((*string)(&options.Dir), "dir", "", "the manager's directory, as an absolute path")
	flag.StringVar(&options.Name, "name", "", "the name of a new manager whose barge.toml gives none")
	options.Start.AddTo(flag.CommandLine)
	outcomeFD := flag.Int("outcome-fd", 0, "a descriptor on which to say whether the start succeeded")
	if flag.Parse(); options.Dir == "" {
		fmt.Fprintln(os.Stderr, "barge-supervisor is started by the barge command: use `barge start` or `barge run`")
		return 2
	}

	options.Log = supervisor.OpenLog(options.Dir)
	defer supervisor.CloseLog()

	tell := func(error) {}
	if *outcomeFD != 0 {
		syscall.CloseOnExec(*outcomeFD)
		starter := os.NewFile(uintptr(*outcomeFD), "outcome")
		tell = func(outcome error) { // only the first gets through
			_, _ = starter.Write(wire.Append(nil, wire.Outcome(0, outcome)))
			_ = starter.Close()
		}
	}
	options.Ready = func() { tell(nil) }

	err := supervisor.Run(options)
	if err == nil {
		return 0
	}
	options.Log.Error().Err(err).Msg("the supervisor is exiting")
	if tell(err); wire.ReasonOf(err) == wire.BadDefinition {
		return 2
	}
	return 1
}
