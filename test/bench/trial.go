package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// A trial is one workload on one driver.
type trial struct{ driver, workload string }

func (t trial) String() string { return t.driver + " " + t.workload }

// parseTrials reads arguments of the form DRIVER:WORKLOAD[,WORKLOAD].
func parseTrials(args []string) ([]trial, error) {
	var trials []trial
	for _, arg := range args {
		driver, list, ok := strings.Cut(arg, ":")
		if !ok {
			return nil, fmt.Errorf("%q is not DRIVER:WORKLOAD (flags go before these)", arg)
		}
		p, known := products[driver]
		if !known {
			return nil, fmt.Errorf("unknown driver %q", driver)
		}
		for name := range strings.SplitSeq(list, ",") {
			w, known := workloads[name]
			if !known {
				return nil, fmt.Errorf("unknown workload %q", name)
			}
			if w.suits != nil && !w.suits(p.driver(nil)) {
				return nil, fmt.Errorf("%s cannot run %s", driver, name)
			}
			trials = append(trials, trial{driver, name})
		}
	}
	return trials, nil
}

// findPrograms names all that the trials lack, before any time is spent.
func findPrograms(trials []trial) error {
	var errs []error
	sought := map[program]bool{}
	for _, t := range trials {
		for _, p := range slices.Concat(products[t.driver].needs, workloads[t.workload].needs) {
			if !sought[p] {
				sought[p] = true
				errs = append(errs, p.find())
			}
		}
	}
	return errors.Join(errs...)
}

// interleave runs every trial once a round, so that a disk whose speed drifts
// treats all drivers alike. It stops at the first failure, whose leftovers
// would disturb the runs after it. The results so far are saved after each trial.
func interleave(trials []trial, servers *fleet, table *stat.Table) error {
	for round := range *runs {
		for _, t := range trials {
			w, start := workloads[t.workload], time.Now()
			if w.once && round > 0 {
				continue
			}
			if err := w.run(servers, t.driver, table.Row(t.driver, t.workload)); err != nil {
				return fmt.Errorf("%s FAILED: %w", t, err)
			}
			log.Printf("round %d of %d: %s took %.1f s", round+1, *runs, t, time.Since(start).Seconds())
			if err := save(table); err != nil {
				return err
			}
		}
	}
	return nil
}

func save(table *stat.Table) error {
	if *outPath == "" {
		return nil
	}
	return table.Save(*outPath)
}

func names[V workload | product](choices map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(choices)), " ")
}
