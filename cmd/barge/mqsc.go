package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

// The exit statuses of runmqsc.
const (
	exitSomeFailed = 10
	exitNoneRan    = 20
)

// A transcript prints results as runmqsc does, and counts them.
type transcript struct {
	out                        *bufio.Writer
	read, syntaxErrors, failed int
	ignored                    map[string]bool
}

func (a *app) mqscCommand() *cobra.Command {
	return a.command("mqsc [MANAGER]", "Run MQSC commands, from a prompt or standard input", func(args []string) error {
		if len(args) > 0 && a.dirFlag+a.managerFlag+a.server()+os.Getenv("BARGE_DIR") == "" {
			a.managerFlag = args[0]
		}
		t := &transcript{out: bufio.NewWriter(os.Stdout), ignored: map[string]bool{}}
		err := a.runMQSC(t, args)
		switch err = cmp.Or(err, t.out.Flush()); {
		case err != nil && t.read == 0:
			return exitError{exitNoneRan, err.Error()}
		case err != nil:
			return exitError{exitSomeFailed, err.Error()}
		case t.syntaxErrors+t.failed > 0:
			return exitError{status: exitSomeFailed}
		}
		return nil
	})
}

func (a *app) runMQSC(t *transcript, args []string) error {
	manager, err := askOne[config.Manager](a, home.ClientSocket, admin.Request{Verb: admin.ShowManager})
	if err != nil {
		return err
	} else if len(args) > 0 && args[0] != manager.Name {
		return fmt.Errorf("the manager there is %s, not %s: correct the name, or leave it out", manager.Name, args[0])
	}
	if a.json {
		t.out.Reset(io.Discard)
	}
	t.line("Starting MQSC for queue manager %s.", manager.Name)
	t.line("")
	if onTerminal() {
		err = cmp.Or(t.out.Flush(), a.prompt(t))
	} else {
		err = a.runInput(t)
	}
	t.summarise()
	return err
}

func (a *app) runInput(t *transcript) error {
	content, err := config.DecodeText(os.Stdin, "standard input")
	if err != nil {
		return err
	}
	statements, err := mqsc.Split(config.Text{Path: "standard input", Content: content})
	if err != nil {
		return err
	}
	return a.transcribe(t, statements)
}

// prompt has the terminal raw only while a line is typed, so that a command can be interrupted.
func (a *app) prompt(t *transcript) error {
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	for scanner := new(mqsc.Scanner); !scanner.Ended; {
		if editor.SetPrompt("mqsc> "); scanner.Continuing() {
			editor.SetPrompt("    + ")
		}
		if width, height, err := term.GetSize(int(os.Stdin.Fd())); err == nil && width > 0 {
			_ = editor.SetSize(width, height) // if that fails, so does the read
		}
		cooked, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return err
		}
		line, err := editor.ReadLine()
		if err = cmp.Or(term.Restore(int(os.Stdin.Fd()), cooked), err); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := a.transcribe(t, scanner.Scan(line)); err != nil {
			note("barge: %v", err)
			t.failed++
		}
	}
	return nil
}

func (a *app) transcribe(t *transcript, statements []mqsc.Statement) error {
	last := -1
	err := a.runScript(statements, false, func(r mqsc.Result) {
		if r.Index != last {
			last = r.Index
			t.count(r)
			t.line("%6d : %.4096s", t.read, statements[r.Index].Text)
		}
		switch {
		case a.json:
			_ = printJSON(r.Response()) // a reader that has gone does not stop the script
		case r.Outcome == mqsc.Applied || r.Code == "AMQ8420I":
			t.line("%s: %s", r.Code, r.Text)
		default:
			t.line("%s: %s (line %d).", r.Code, r.Text, r.Line)
		}
		for _, line := range r.Columns() {
			t.line("%s", line)
		}
		for _, warning := range r.Warnings {
			t.line("   warning: %s", warning)
		}
	})
	return cmp.Or(err, t.out.Flush())
}

func (t *transcript) line(format string, args ...any) {
	_, _ = t.out.WriteString(inert(fmt.Sprintf(format, args...)) + "\n") // Flush reports it
}

func (t *transcript) count(r mqsc.Result) {
	if t.read++; r.Outcome == mqsc.SyntaxError {
		t.syntaxErrors++
	} else if r.Outcome != mqsc.Applied {
		t.failed++
	}
	for _, name := range r.Ignored {
		t.ignored[name] = true
	}
}

func (t *transcript) summarise() {
	say := func(n int, none, one, many string) {
		t.line("%s", cmp.Or(map[int]string{0: none, 1: one}[n], fmt.Sprint(n, many)))
	}
	if len(t.ignored) > 0 {
		t.line("Note: %s.", mqsc.IgnoredSummary(t.ignored))
	}
	say(t.read, "No MQSC commands read.", "One MQSC command read.", " MQSC commands read.")
	say(t.syntaxErrors, "No commands have a syntax error.", "One command has a syntax error.", " commands have a syntax error.")
	say(t.failed, "All valid MQSC commands were processed.", "One valid MQSC command could not be processed.", " valid MQSC commands could not be processed.")
}

// runScript allows --timeout for each result, not for them all.
func (a *app) runScript(statements []mqsc.Statement, dryRun bool, each func(mqsc.Result)) error {
	if len(statements) == 0 {
		return nil
	}
	rest, _ := json.Marshal(statements) // they always have an encoding
	_, _ = a.target()                   // typing a password takes none of the time
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	silence := time.AfterFunc(a.timeout, func() { cancel(a.errTimeout()) })
	defer silence.Stop()
	conn, err := a.connect(ctx, home.ClientSocket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	for ; len(rest) > admin.MaxPiece; rest = rest[admin.MaxPiece:] {
		if _, err := admin.Call[struct{}](ctx, conn, admin.Request{Verb: admin.AddText, Piece: rest[:admin.MaxPiece]}); err != nil {
			return err
		}
	}
	var changed admin.Changed
	err = admin.CallEach(ctx, conn, admin.Request{Verb: admin.MQSC, Piece: rest, DryRun: dryRun}, func(r mqsc.Result) {
		silence.Stop() // a slow reader is not a slow manager
		each(r)
		changed.Revision = max(changed.Revision, r.Revision)
		silence.Reset(a.timeout)
	})
	for _, warning := range a.awaitProcesses(changed).Warnings {
		note("warning: %s", warning)
	}
	return err
}

// applyScript is mqsc for those who want to hear only of what went wrong.
func (a *app) applyScript(script config.Text, dryRun bool) error {
	statements, err := mqsc.Split(script)
	if err != nil {
		return err
	}
	t, last := transcript{ignored: map[string]bool{}}, -1
	err = a.runScript(statements, dryRun, func(r mqsc.Result) {
		if a.json {
			_ = printJSON(r.Response()) // as in transcribe
		}
		if r.Index != last {
			last = r.Index
			t.count(r)
		}
		if r.Outcome != mqsc.Applied {
			note("%s", config.Problem{Path: script.Path, Line: r.Line, Column: 1, Text: r.Text})
		}
		for _, warning := range r.Warnings {
			note("warning: %s", warning)
		}
	})
	if len(t.ignored) > 0 {
		note("%s", mqsc.IgnoredSummary(t.ignored))
	}
	done := "carried out"
	if dryRun {
		done = "would have " + done
	}
	if note("%s %d of %d commands", done, t.read-t.syntaxErrors-t.failed, len(statements)); err == nil && t.syntaxErrors+t.failed > 0 {
		return exitError{status: exitFailed}
	}
	return err
}
