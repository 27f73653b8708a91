package main

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// probeDisk records what a 1 KiB write and fdatasync take just now, so that
// noise can be seen.
func probeDisk(site *Site, table *stat.Table, row string) (err error) {
	const writes = 200
	file, err := os.Create(site.Path("probe"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	// Overwriting blocks that exist keeps allocation out of the figure.
	zeros := make([]byte, writes*kiB)
	if _, err := file.Write(zeros); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	var latencies stat.Latencies
	for i := range int64(writes) {
		start := time.Now()
		if _, err := file.WriteAt(zeros[:kiB], i*kiB); err != nil {
			return err
		}
		if err := syscall.Fdatasync(int(file.Fd())); err != nil {
			return err
		}
		latencies = append(latencies, time.Since(start))
	}
	table.Add(row, "disk-p50us", latencies.Micros(.5))
	return nil
}
