// Command bench runs the same queue workloads against Barge and other brokers,
// and prints each figure as median [min-max].
//
// It is a module of its own, so that Barge does not depend on their clients.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

var (
	baseDir  = flag.String("dir", os.TempDir(), "`directory` on the disk under test; not a tmpfs")
	span     = flag.Duration("t", 2*time.Second, "how long producers send in one run")
	runs     = flag.Int("runs", 3, "how often each workload runs")
	tailSpan = flag.Duration("tail", 15*time.Second, "how long tail's paced puts go on")
	outPath  = flag.String("out", "", "write every run's values to this JSON `file`")
	verbose  = flag.Bool("v", false, "show the servers' output")
)

var defaultArgs = []string{"barge:fsync,w3", "valkey-list:fsync,w3"}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	flag.Usage = usage
	trials, err := parseCommandLine()
	if err != nil {
		log.Print(err)
		usage()
		os.Exit(2)
	}
	if err := benchmark(trials); err != nil {
		log.Fatal(err)
	}
}

func usage() {
	fmt.Fprintf(os.Stderr, `usage: bench [flags] [DRIVER:WORKLOAD[,WORKLOAD] ...]

drivers:   %s
workloads: %s
default:   %s

`, names(products), names(workloads), strings.Join(defaultArgs, " "))
	flag.PrintDefaults()
}

func parseCommandLine() ([]trial, error) {
	flag.Parse()
	if *runs <= 0 || *span <= 0 {
		return nil, errors.New("-runs and -t must be positive")
	}
	if flag.NArg() == 0 {
		return parseTrials(defaultArgs)
	}
	return parseTrials(flag.Args())
}

// benchmark stops the servers however it ends, even by a signal.
func benchmark(trials []trial) (err error) {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer release()

	var table stat.Table
	if err := findPrograms(trials); err != nil {
		return err
	}
	servers := &fleet{ctx: ctx}
	defer func() { err = errors.Join(err, servers.closeSites()) }()

	finished := make(chan error, 1)
	go func() { finished <- interleave(trials, servers, &table) }()
	select {
	case err := <-finished:
		fmt.Print(table.String())
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
