// Command torture runs three real managers under random faults, and has an
// independent checker judge what their clients saw. It needs root and mkfs.ext4.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// checkPatience bounds the search for a linearization.
const checkPatience = 10 * time.Minute

// A Setup is the options that decide what flows there are. It is exported for net/rpc.
type Setup struct {
	Replicas bool
	// These name the foreign programs. Without one, its flow is left out.
	MQI, AMQP string
}

type options struct {
	Setup
	bin, out string
	seed     uint64
	patience time.Duration
	counts   []*uint // of each of kinds, and then of groupKinds
}

func main() {
	var o options
	flag.StringVar(&o.bin, "bin", "bin", "the directory with Barge's five programs")
	flag.StringVar(&o.out, "out", "", "a new directory in which to keep the history and logs (default: a temporary one, kept on failure)")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64(), "chooses the faults and their order")
	flag.DurationVar(&o.patience, "patience", site.Patience, "how long messages may take to flow again")
	flag.BoolVar(&o.Replicas, "replicas", false, "put the hub on three machines")
	flag.StringVar(&o.MQI, "mqi", "", "a build of client/mqi/test/torture.c, for a flow by the MQI")
	flag.StringVar(&o.AMQP, "amqp", "", "a build of test/amqp/testdata/go-amqp/torture, for a flow by AMQP")
	saved := flag.String("check", "", "only check the history in this directory")
	scale := flag.Float64("scale", 1, "multiplies the number of each fault that has no flag given")
	for _, k := range slices.Concat(kinds, groupKinds) {
		o.counts = append(o.counts, flag.Uint(k.name, k.usual, k.help))
	}
	if flag.Parse(); flag.NArg() > 0 || *scale < 0 {
		flag.Usage()
		os.Exit(2)
	}
	o.scale(*scale)

	var err error
	switch {
	case os.Getenv(programVariable) != "":
		err = beProgram()
	case *saved != "":
		err = judge(*saved)
	case os.Getenv(insideVariable) == "":
		err = o.runAndJudge()
	case os.Getpid() == 1:
		err = beInit()
	default:
		err = runCampaign(context.Background(), o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		os.Exit(1)
	}
}

func (o options) scale(by float64) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for i, k := range slices.Concat(kinds, groupKinds) {
		if !given[k.name] {
			*o.counts[i] = uint(float64(k.usual) * by)
		}
	}
}

func (o options) runAndJudge() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("it needs root, for namespaces and loop devices")
	}
	if o.bin, err = filepath.Abs(o.bin); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(o.bin, "barge")); err != nil {
		return fmt.Errorf("%w: run `make build`, or name the programs' directory with -bin", err)
	}
	for _, program := range []string{o.MQI, o.AMQP} {
		if _, err := exec.LookPath(program); program != "" && err != nil {
			return fmt.Errorf("%w: `make torture` builds it", err)
		}
	}
	keep := o.out != ""
	if keep {
		err = os.Mkdir(o.out, 0o700)
	} else {
		o.out, err = os.MkdirTemp("", "barge-torture-")
	}
	if err != nil {
		return err
	}
	if o.out, err = filepath.Abs(o.out); err != nil {
		return err
	}
	fmt.Printf("seed %d\n", o.seed)
	if err = isolate("-bin", o.bin, "-out", o.out, "-seed", fmt.Sprint(o.seed)); !errors.Is(err, errInterrupted) {
		err = errors.Join(judge(o.out), err)
	}
	if err != nil {
		return fmt.Errorf("%w\nthe history and logs are in %s", err, o.out)
	} else if keep {
		return nil
	}
	return os.RemoveAll(o.out)
}

func judge(dir string) error {
	history, err := check.Load(dir)
	if err != nil {
		return err
	}
	report := check.Check(history, checkPatience)
	if fmt.Print(report); !report.Sound() {
		return errors.New("the check failed")
	}
	fmt.Println("every promise was kept")
	return nil
}
