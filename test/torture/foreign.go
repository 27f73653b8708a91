package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/bargemq/barge/client"
)

// A program that speaks another protocol has a foreign process make its calls, one for each line that it writes.
// That process only reports what its library said. What it means is decided in mqi.go and amqp.go.

// errForeign ends the program, and so fails the campaign.
var errForeign = errors.New("its foreign process has gone wrong")

// A foreigner is that process.
type foreigner struct {
	requests io.Writer
	answers  *bufio.Scanner
}

// startForeigner ties the process to the program, so that a kill of that is a kill of both.
func startForeigner(cmd *exec.Cmd) (*foreigner, error) {
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &foreigner{requests: requests, answers: bufio.NewScanner(answers)}, cmd.Start()
}

// ask returns the first word of the answer, and the rest.
func (f *foreigner) ask(request string) (word, rest string, err error) {
	_, err = fmt.Fprintln(f.requests, request)
	if err != nil || !f.answers.Scan() {
		return "", "", goneWrong("it has ended")
	}
	word, rest, _ = strings.Cut(f.answers.Text(), " ")
	return word, rest, nil
}

// goneWrong also says that nothing is known of the call that was under way.
func goneWrong(how string) error {
	return fmt.Errorf("%w: %s: %w", errForeign, how, client.ErrOutcomeUnknown)
}

// hostsOf returns each HOST:PORT of a target, or nil if that is a directory.
func hostsOf(target string) []string {
	hosts, found := strings.CutPrefix(target, "barge://")
	if !found {
		return nil
	}
	return strings.Split(hosts, ",")
}
