package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// threadsOf returns the /proc directories of a process's threads.
func threadsOf(pid string) []string {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*") // the pattern is valid
	return threads
}

func childrenOf(pid string) []string {
	var children []string
	for _, thread := range threadsOf(pid) {
		text, _ := os.ReadFile(thread + "/children") // a thread that has just ended has none
		children = append(children, strings.Fields(string(text))...)
	}
	return children
}

// procField returns the first word after "name:" in a file, or "" if the
// process has gone.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	for word := range strings.FieldsSeq(rest) {
		return word
	}
	return ""
}

// checkGone counts a zombie as gone, since an orphan may never be reaped.
func checkGone(pids []string) error {
	for _, pid := range pids {
		for _, thread := range threadsOf(pid) {
			if state := procField(thread+"/status", "State"); state != "" && state != "Z" {
				return fmt.Errorf("process %s is still running", pid)
			}
		}
	}
	return nil
}

func checkTraced(pids []string) error {
	for _, pid := range pids {
		for _, thread := range threadsOf(pid) {
			if procField(thread+"/status", "TracerPid") == "0" {
				return fmt.Errorf("strace has not attached to process %s: run as root, or set kernel.yama.ptrace_scope to 0", pid)
			}
		}
	}
	return nil
}

// pssMiB adds up the proportional set sizes of processes.
func pssMiB(pids []string) (float64, error) {
	var total int
	for _, pid := range pids {
		size, err := strconv.Atoi(procField("/proc/"+pid+"/smaps_rollup", "Pss"))
		if err != nil {
			return 0, fmt.Errorf("reading the memory of process %s, which may have ended: %w", pid, err)
		}
		total += size
	}
	return float64(total) / kiB, nil
}
