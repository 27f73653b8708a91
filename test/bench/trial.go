package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
			return nil, fmt.Errorf("%q is not DRIVER:WORKLOAD", arg)
		}
		if drivers[driver] == nil {
			return nil, fmt.Errorf("unknown driver %q", driver)
		}
		for workload := range strings.SplitSeq(list, ",") {
			if workloads[workload] == nil {
				return nil, fmt.Errorf("unknown workload %q", workload)
			}
			trials = append(trials, trial{driver, workload})
		}
	}
	return trials, nil
}

// interleave runs every trial once a round, so that a disk whose speed drifts
// treats all drivers alike. It stops at the first failure, whose leftovers
// would disturb the runs after it.
func interleave(trials []trial, servers fleet, table *stat.Table) error {
	for range *runs {
		for _, t := range trials {
			if err := workloads[t.workload](servers[t.driver], table, t.String()); err != nil {
				return fmt.Errorf("%s FAILED: %w", t, err)
			}
		}
	}
	return nil
}

func names[V workload | newDriver](choices map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(choices)), " ")
}
