package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/messagejson"
)

// With --follow, the pause after a failure doubles.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
)

// execute runs the command for each message. It fetches none ahead, so that one
// that fails keeps its place and other consumers can have the rest.
func (g *getter) execute(interrupted context.Context) error {
	pause := backoff.Pause{First: firstPause, Longest: longestPause}
	for g.limit == 0 || g.taken < g.limit {
		err := g.executeOne(interrupted)
		_, failed := errors.AsType[*exec.ExitError](err)
		switch {
		case err == nil:
			g.taken++
			pause.Reset()
		case errors.Is(err, client.ErrNoMessage):
			return nil
		case !g.follow || !failed && !outage(err) || interrupted.Err() != nil:
			return err
		default:
			wait := pause.Next()
			note("barge: %v; going on in %s", err, wait)
			backoff.Sleep(interrupted, wait)
		}
	}
	return nil
}

func (g *getter) executeOne(interrupted context.Context) error {
	var m *client.Message
	var err error
	// Only the manager can say that the queue is empty.
	for waiting := g.wait > 0; ; waiting = false {
		g.receiver = g.conn.Receive(g.queue, client.ReceiveOptions{Limit: 1, NoWait: !waiting, NoAttachments: g.options.saver.unprepared()}, g.options.selectors...)
		if m, err = g.next(interrupted, waiting); !errors.Is(err, errWaited) {
			break
		}
		_ = g.receiver.Close(ended)
	}
	if err == nil {
		err = g.runFor(m)
	}
	end := g.receiver.Decline // the command has succeeded, or has not run
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		end = g.receiver.Close
		if !stoppedWithUs(interrupted, exit) {
			_ = g.receiver.Backout(m) // or else the connection's end has done it
		}
	}
	if unsure := g.dog.during(end); unsure != nil {
		return mayRepeat{fmt.Errorf("the command has dealt with message %s, which may be delivered again: %w", m.ID, unsure)}
	}
	return err
}

// stoppedWithUs reports whether a command and we have both been told to stop, as a whole service is.
func stoppedWithUs(interrupted context.Context, exit *exec.ExitError) bool {
	status := exit.Sys().(syscall.WaitStatus)
	signal := status.Signal()
	if status.Exited() { // a shell reports its child's signal so
		signal = syscall.Signal(status.ExitStatus() - 128)
	}
	if !slices.Contains(stopSignals, signal) {
		return false
	}
	backoff.Sleep(interrupted, interruptGrace) // ours may come second
	return interrupted.Err() != nil
}

func (g *getter) runFor(m *client.Message) error {
	if err := g.options.saver.save(m, g.dog); err != nil {
		return fmt.Errorf("the message stays on %s: %w", g.queue, err)
	}
	env, err := g.environment(m)
	if err != nil {
		return err
	}
	body, err := inMemoryFile(m.Body)
	if err != nil {
		return fmt.Errorf("the message stays on %s: cannot pass on its body: %w", g.queue, err)
	}
	defer func() { _ = body.Close() }()
	command := exec.Command(g.command[0], g.command[1:]...)
	command.Stdin, command.Stdout, command.Stderr, command.Env = body, os.Stdout, os.Stderr, env
	// Ctrl-C lets it finish. But if we die, the message is someone else's.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s failed, so the message is backed out: %w", g.command[0], err)
	}
	if err := g.receiver.Ack(m); err != nil {
		return mayRepeat{fmt.Errorf("the command has dealt with message %s, but %w", m.ID, err)}
	}
	return nil
}

// inMemoryFile holds all of data before anyone reads it. A pipe would give its
// reader a clean end wherever we had got to, if we were killed.
func inMemoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("barge-body", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "the body")
	_, err = file.Write(data)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// environment describes m. A value that holds a NUL is only in BARGE_MESSAGE.
func (g *getter) environment(m *client.Message) ([]string, error) {
	shown := messagejson.Of(m)
	shown.Body, shown.BodyBase64 = nil, nil
	whole, err := json.Marshal(shown)
	if len(whole) > maxVariable {
		shown.Properties, shown.Attachments = nil, nil
		whole, err = json.Marshal(shown)
	}
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BARGE_PROPERTY_") })
	set := func(name, value string) {
		if strings.ContainsRune(value, 0) {
			value = ""
		}
		env = append(env, "BARGE_"+name+"="+value)
	}
	dir, _ := g.dir() // of these two, one is empty
	set("DIR", string(dir))
	set("SERVER", g.server())
	set("MESSAGE", string(whole))
	set("QUEUE", g.queue)
	set("ID", shown.ID)
	set("TYPE", strconv.FormatInt(m.Type, 10))
	set("PRIORITY", strconv.Itoa(m.Priority))
	set("PERSISTENT", strconv.FormatBool(shown.Persistent))
	set("CORREL_ID", string(m.CorrelID))
	set("CORREL_ID_HEX", hex.EncodeToString(m.CorrelID))
	set("REPLY_TO", m.ReplyTo)
	set("USER", m.User)
	set("ORIGIN", m.Origin)
	set("BACKOUTS", strconv.Itoa(m.Backouts))
	set("REDELIVERED", strconv.FormatBool(m.Redelivered))
	var names []string
	for _, a := range m.Attachments {
		names = append(names, a.Name)
	}
	set("ATTACHMENTS", strings.Join(names, "\n"))
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		set("PROPERTY_"+cmp.Or(strings.Map(variableRune, name), "_"), m.Properties[name])
	}
	return env, err
}

// maxVariable is within the kernel's limit on one variable.
const maxVariable = 120 << 10

func variableRune(r rune) rune {
	if 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
