package main

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// probeDisk records what a sync takes just now, so that noise can be seen.
func probeDisk(site *Site, row stat.Row) error {
	took, err := timeSync(site.Path("probe"))
	if err != nil {
		return err
	}
	row.Add("disk-p50us", took.Seconds()*1e6)
	return nil
}

// timeSync returns the median time of a 1 KiB write and fdatasync to a new file.
func timeSync(path string) (median time.Duration, err error) {
	const writes = 100
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(path)) }()

	// Overwriting blocks that exist keeps allocation out of the figure.
	zeros := make([]byte, writes*kiB)
	if _, err := file.Write(zeros); err != nil {
		return 0, err
	}
	if err := file.Sync(); err != nil {
		return 0, err
	}
	var latencies stat.Latencies
	for i := range int64(writes) {
		start := time.Now()
		if _, err := file.WriteAt(zeros[:kiB], i*kiB); err != nil {
			return 0, err
		}
		if err := syscall.Fdatasync(int(file.Fd())); err != nil {
			return 0, err
		}
		latencies = append(latencies, time.Since(start))
	}
	return latencies.Quantile(.5), nil
}

// flushDisk writes out what a server that does not sync has left in memory,
// which would otherwise be written during a later measurement.
func flushDisk() error {
	dir, err := os.Open(*baseDir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}
