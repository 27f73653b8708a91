// Command bench runs the same queue workloads against Barge and other brokers,
// and prints each figure as median [min–max].
//
// It is a module of its own, so that Barge does not depend on their clients.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/bargemq/barge/test/bench/internal/report"
	"github.com/bargemq/barge/test/bench/internal/stat"
)

var (
	baseDir     = flag.String("dir", os.TempDir(), "`directory` on the disk under test; not a tmpfs")
	span        = flag.Duration("t", 2*time.Second, "how long producers send in one run")
	runs        = flag.Int("runs", 3, "how often each workload runs")
	tailSpan    = flag.Duration("tail", 15*time.Second, "how long tail's paced puts go on")
	rest        = flag.Duration("rest", 5*time.Second, "the pause between a load and the reading of idle memory; other readings wait a fifth as long")
	backlog     = flag.Int("backlog", 0, "how many messages w5 moves (default: a few seconds' worth for the driver)")
	deepCount   = flag.Int("deep", 1_000_000, "how many messages deep queues")
	growthCount = flag.Int("growth", 10_000_000, "how many messages growth queues")
	outPath     = flag.String("out", "", "write every run's values to this JSON `file`")
	reportPath  = flag.String("report", "", "run nothing, and print Markdown tables from this `file` of results and any more that are named")
	chartPath   = flag.String("chart", "", "the `file` for -report's chart (default: its file's name, with .svg)")
	probePath   = flag.String("time-sync", "", "only print how long a sync takes, using this new `file`")
	verbose     = flag.Bool("v", false, "show the servers' output")
)

// comparison is what runs by default. Barge and its closest rival are
// neighbours, as are drivers that can share a server.
var comparison = []string{
	"beanstalkd:fsync,w3,w2,w1", "barge:fsync,w1,w2,w3", "valkey-list:fsync,w3,w2,w1", "valkey:fsync,w1,w2,w3",
	"barge-mem:w4", "valkey-list-mem:w4", "valkey-mem:w4", "nats-mem:w4", "beanstalkd-mem:w4",
	"rabbit-mem:w4", "rabbit-classic:fsync,w3", "rabbit-quorum:fsync,w1,w2,w3,w5", "barge:w5,idle,deep",
	"nats:deep,idle,w5,fsync,w1,w2,w3", "nats-batch:fsync,w3", "nats-nosync:fsync,w3",
	"barge-local:w1,w3", "barge-tls:w1,w3", "barge:w3-64k,lines,slow-w2,slow-w3,tail",
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	flag.Usage = usage
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	switch {
	case *probePath != "":
		took, err := timeSync(*probePath)
		if err == nil {
			fmt.Println(took)
		}
		return err
	case *reportPath != "":
		chart := cmp.Or(*chartPath, strings.TrimSuffix(*reportPath, filepath.Ext(*reportPath))+".svg")
		return writeReport(append([]string{*reportPath}, flag.Args()...), chart)
	}
	trials, err := chooseTrials()
	if err != nil {
		log.Print(err)
		usage()
		os.Exit(2)
	}
	if err := findPrograms(trials); err != nil {
		return err
	}
	return benchmark(trials)
}

func usage() {
	fmt.Fprintf(os.Stderr, `usage: bench [flags] [DRIVER:WORKLOAD[,WORKLOAD] ...]
       bench [-chart FILE] -report FILE [FILE ...]

drivers:   %s
workloads: %s
default:   %s

`, names(products), names(workloads), strings.Join(comparison, " "))
	flag.PrintDefaults()
}

func chooseTrials() ([]trial, error) {
	if min(*runs, *deepCount, *growthCount) <= 0 || min(*span, *tailSpan) <= 0 || *backlog < 0 {
		return nil, errors.New("-runs, -t, -tail, -backlog, -deep and -growth must be positive")
	}
	if flag.NArg() == 0 {
		return parseTrials(comparison)
	}
	return parseTrials(flag.Args())
}

// benchmark stops the servers however it ends, even by a signal.
func benchmark(trials []trial) (err error) {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer release()

	servers := &fleet{ctx: ctx}
	defer func() { err = errors.Join(err, servers.closeSites()) }()

	var table stat.Table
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

func writeReport(paths []string, chart string) error {
	var results report.Results
	for _, path := range paths {
		table, err := stat.Load(path)
		if err != nil {
			return err
		}
		results = append(results, table)
	}
	headlines, err := results.Headlines()
	if err != nil {
		return err
	}
	fmt.Printf("%s\n%s", report.HeadlineTable(headlines), results.DriverTable())
	return os.WriteFile(chart, []byte(report.Chart(headlines)), 0o666)
}
