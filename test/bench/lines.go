package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// numberWidth is how many hexadecimal digits of its number begin a line.
const numberWidth = 16

// lines is w3 from a shell: one pipe feeds `barge put --lines`, and `barge get`
// feeds another. It is timed from the start of put.
func lines(s *server, row stat.Row) error {
	b := s.Driver.(*barge)
	l, err := s.freshLoad(kiB)
	if err != nil {
		return err
	}
	stopGet, err := b.getLines(l)
	if err != nil {
		return err
	}
	start := time.Now()
	if err := b.putLines(l, start.Add(*span)); err != nil {
		return errors.Join(err, stopGet())
	}
	end, err := l.finish(stopGet)
	if err == nil {
		row.Add(stat.Rate, float64(l.sent.Load())/end.Sub(start).Seconds())
	}
	return err
}

func (b *barge) putLines(l *load, end time.Time) error {
	put := b.command("put", l.queue, "--lines")
	put.Stderr = os.Stderr
	pipe, err := put.StdinPipe()
	if err != nil {
		return err
	}
	if err := put.Start(); err != nil {
		return err
	}
	writer, line := bufio.NewWriterSize(pipe, socketBuffer), []byte(strings.Repeat("x", l.bodySize)+"\n")
	for err == nil && time.Now().Before(end) {
		_ = fmt.Appendf(line[:0], "%0*x", numberWidth, l.sent.Add(1)-1) // in place
		_, err = writer.Write(line)
	}
	if err := errors.Join(writer.Flush(), pipe.Close(), put.Wait()); err != nil {
		return fmt.Errorf("barge put: %w", err)
	}
	return nil
}

// getLines counts what `barge get` prints, until it is stopped.
func (b *barge) getLines(l *load) (stop func() error, err error) {
	get := b.command("get", l.queue, "--follow", "--lines")
	get.Stderr, get.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	pipe, err := get.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := get.Start(); err != nil {
		return nil, err
	}
	counted := make(chan error, 1)
	go func() { counted <- l.countLines(pipe) }()
	return func() error {
		if err := errors.Join(get.Process.Signal(os.Interrupt), <-counted, get.Wait()); err != nil {
			return fmt.Errorf("barge get: %w", err)
		}
		return nil
	}, nil
}

func (l *load) countLines(r io.Reader) error {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, socketBuffer), socketBuffer)
	for scanner.Scan() {
		line := scanner.Bytes()
		number, err := strconv.ParseUint(string(line[:min(len(line), numberWidth)]), 16, 64)
		if err != nil || len(line) != l.bodySize {
			l.bad.Add(1)
		} else {
			l.countNumber(number)
		}
	}
	return scanner.Err()
}
