// Package prompt asks the user for secrets, for new passwords, and for consent to replace a definition.
package prompt

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/terminal"
)

// ErrNoTerminal says that the process has no terminal on which to ask.
var ErrNoTerminal = errors.New("there is no terminal")

// Interactive reports whether standard input is a terminal.
func Interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// Secret reads a line without showing it. It opens the terminal itself, since standard input may be a message.
func Secret(what string) (string, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return "", ErrNoTerminal
	}
	defer func() { _ = tty.Close() }()
	state, err := term.MakeRaw(int(tty.Fd())) // so that Ctrl-C comes to us, and the terminal is put right
	if err != nil {
		return "", ErrNoTerminal
	}
	defer func() { _ = term.Restore(int(tty.Fd()), state) }()
	secret, err := term.NewTerminal(tty, "").ReadPassword(terminal.Line(what) + ": ")
	if err != nil {
		return "", fmt.Errorf("no %s was given", what)
	}
	return secret, nil
}

// NewPasswordHash reads a user's new password, from the terminal or standard input.
// It returns a hash, so that the password itself goes nowhere.
func NewPasswordHash(user string) (string, error) {
	password, err := newPassword(user)
	if err != nil {
		return "", err
	}
	return config.HashPassword(password)
}

func newPassword(user string) (string, error) {
	if !Interactive() {
		return config.DecodePassword(os.Stdin, "standard input")
	}
	password, err := Secret("new password for " + user)
	if err != nil {
		return "", err
	}
	again, err := Secret("the same again")
	if err != nil {
		return "", err
	}
	if again != password {
		return "", errors.New("the two differ, so nothing has changed: try again")
	}
	return password, nil
}

// answers is shared by all questions, so that none loses what was typed ahead.
var answers = bufio.NewReader(os.Stdin)

// Replace asks whether an object may be replaced. If it is a queue, messages says what would be deleted.
func Replace(q config.Question, messages string) bool {
	question := "replace " + q.Object
	if q.Queue != "" {
		question += ", and delete " + messages
	}
	fmt.Fprint(os.Stderr, terminal.Line(question)+"? [y/N] ")
	answer, _ := answers.ReadString('\n') // the end of input is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
