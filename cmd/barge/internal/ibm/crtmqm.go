package ibm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/lifecycle"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/home"
)

var crtmqmSyntax = syntax{
	usage:    "crtmqm [-q] [-z] [-c TEXT] [-d XMITQ] [-u DEADQ] [-p PORT] [-md DIRECTORY] MANAGER",
	switches: "q z lc",
	valued:   "c d u p h x t md ld lf lp ls",
	operands: 1,
}

// managerAttributes are the flags that stand for attributes in ALTER QMGR.
var managerAttributes = []struct{ flag, name string }{
	{"c", "DESCR"}, {"d", "DEFXMITQ"}, {"u", "DEADQ"}, {"h", "MAXHANDS"}, {"x", "MAXUMSGS"}, {"t", "TRIGINT"},
}

// logFlags shape IBM's recovery log. Barge's is its store, and sizes itself.
const logFlags = "lc ld lf lp ls"

// Crtmqm makes a manager, and leaves it stopped.
func Crtmqm(args []string) int { return finish(crtmqm(args)) }

func crtmqm(args []string) error {
	c, err := crtmqmSyntax.parse(args)
	if err != nil {
		return err
	}
	l, err := named(c.operand(0))
	if err != nil {
		return err
	}
	commands, err := firstCommands(c)
	if err != nil {
		return err
	}
	if err := l.makeDir(c.value("md")); err != nil {
		return err
	}
	ignored := map[string]bool{}
	err = l.makeStore(commands, ignored)
	if err == nil && c.has("q") {
		err = l.makeDefault()
	}
	if err != nil {
		if left := l.delete(); left != nil {
			display.Warnf("%s is left half made: %s", l.dir, failureOf(left).cause)
		}
		return err
	}
	c.say("Barge queue manager '%s' created.", l.name)
	c.say("Directory '%s' created.", l.dir)
	c.say("Setup completed.")
	for flag := range strings.FieldsSeq(logFlags) {
		if c.has(flag) {
			ignored["-"+flag] = true
		}
	}
	noteIgnored(ignored)
	return nil
}

// firstCommands returns the MQSC that the flags stand for, once it is known to be well formed.
func firstCommands(c commandLine) (commands []string, err error) {
	for flag := range strings.FieldsSeq("p h x t lf lp ls") {
		if _, err := strconv.ParseUint(c.value(flag), 10, 31); err != nil && c.has(flag) {
			return nil, crtmqmSyntax.refuse("-%s %q is not a number", flag, c.value(flag))
		}
	}
	switch {
	case c.has("md") && c.value("md") == "":
		return nil, crtmqmSyntax.refuse("-md is empty")
	case c.has("ld") && !c.has("md"):
		return nil, crtmqmSyntax.refuse("Barge has no log apart from its data: choose their disk with -md")
	}
	for _, a := range managerAttributes {
		if c.has(a.flag) {
			commands = append(commands, fmt.Sprintf("ALTER QMGR %s(%s)", a.name, quote(c.value(a.flag))))
		}
	}
	if c.has("p") {
		commands = append(commands,
			"DEFINE LISTENER(SYSTEM.LISTENER.TCP.1) TRPTYPE(TCP) CONTROL(QMGR) PORT("+c.value("p")+")")
	}
	for _, text := range commands {
		mqsc.Verify([]mqsc.Statement{{Text: text}}, func(r mqsc.Result) { err = errors.Join(err, errorOf(r)) })
	}
	return commands, err
}

// makeDir claims the name, so that of two who make a manager at once, one fails. Given a parent, the directory is
// there, and the usual place has a link to it.
func (l local) makeDir(parent string) error {
	place := string(l.dir)
	if _, err := os.Lstat(place); err == nil {
		return errExists.because("it is in %s", place)
	}
	defer unix.Umask(unix.Umask(0o022)) // other users must be able to reach the socket
	if err := os.MkdirAll(filepath.Dir(place), 0o755); err != nil {
		return err
	}
	if parent == "" {
		return makeNewDir(place)
	}
	dir, err := filepath.Abs(filepath.Join(parent, filepath.Base(place)))
	if err != nil {
		return err
	}
	if err := makeNewDir(dir); err != nil || dir == place {
		return err
	}
	if err := os.Symlink(dir, place); err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	syncPath(place)
	return nil
}

func makeNewDir(path string) error {
	err := os.Mkdir(path, 0o711)
	if errors.Is(err, fs.ErrExist) {
		return errExists.because("%s is there already", path)
	}
	if err == nil {
		syncPath(path)
	}
	return err
}

// syncPath syncs each directory above path, since any may be new. One that we may not open is not ours, and is old.
func syncPath(path string) {
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		_ = home.SyncDir(parent)
	}
}

// makeStore runs the manager for a moment, since only qmgr writes a store. What it sets is then as any MQSC
// command would have left it, and can be altered in the same way.
func (l local) makeStore(commands []string, ignored map[string]bool) error {
	if err := lifecycle.StartQuietly(l.handle()); err != nil {
		return err
	}
	err := carryOut(l.handle(), commands, ignored)
	return errors.Join(err, l.stop(true))
}
