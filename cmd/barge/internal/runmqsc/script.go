package runmqsc

import (
	"context"
	"encoding/json"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

// Apply runs a script, and reports only what went wrong and how many commands did not.
func Apply(mgr *manager.Handle, script config.Text, dryRun, asJSON bool) error {
	statements, err := mqsc.Split(script)
	if err != nil {
		return err
	}
	var t tally
	err = runScript(mgr, statements, dryRun, func(r mqsc.Result, first bool) {
		if asJSON {
			printResponse(r)
		}
		if first {
			t.count(r)
		}
		if r.Outcome != mqsc.Applied {
			display.Notef("%s", config.Problem{Path: script.Path, Line: r.Line, Column: 1, Text: r.Text})
		}
		display.Warnings(r.Warnings)
	})
	if len(t.ignored) > 0 {
		display.Notef("%s", mqsc.IgnoredSummary(t.ignored))
	}
	done := "carried out"
	if dryRun {
		done = "would have " + done
	}
	display.Notef("%s %d of %d commands", done, t.read-t.unsuccessful(), len(statements))
	if err == nil && t.unsuccessful() > 0 {
		return exit.Silently(exit.Failed)
	}
	return err
}

// Results runs commands for a caller that has its own way to report them.
func Results(mgr *manager.Handle, commands ...string) (results []mqsc.Result, err error) {
	statements := make([]mqsc.Statement, len(commands))
	for i, text := range commands {
		statements[i] = mqsc.Statement{Line: i + 1, Text: text}
	}
	err = runScript(mgr, statements, false, func(r mqsc.Result, _ bool) { results = append(results, r) })
	return results, err
}

// printResponse ignores errors, so that a reader that has gone does not stop the script.
func printResponse(r mqsc.Result) { _ = display.JSON(r.Response()) }

// A resultFunc is given each result. A statement may have several, so it is told which is the first.
type resultFunc func(r mqsc.Result, first bool)

// runScript allows the manager's timeout for each result, and not for them all.
func runScript(mgr *manager.Handle, statements []mqsc.Statement, dryRun bool, each resultFunc) error {
	if len(statements) == 0 {
		return nil
	}
	text, _ := json.Marshal(statements) // they always have an encoding
	// The last piece goes with the request itself.
	lastPiece := (len(text) - 1) / admin.MaxPiece * admin.MaxPiece
	request := admin.Request{Verb: admin.MQSC, Piece: text[lastPiece:], DryRun: dryRun}
	_, _ = mgr.Target() // typing a password takes none of the time
	dog := mgr.Watchdog(0)
	return dog.During(func(ctx context.Context) error {
		conn, err := mgr.Connect(ctx, home.ClientSocket)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if err := manager.AddText(ctx, conn, text[:lastPiece]); err != nil {
			return err
		}
		var changed admin.Changed
		lastIndex := -1
		err = admin.CallEach(ctx, conn, request, func(r mqsc.Result) {
			dog.Pause() // a slow reader is not a slow manager
			each(r, r.Index != lastIndex)
			lastIndex = r.Index
			changed.Revision = max(changed.Revision, r.Revision)
			dog.Feed()
		})
		display.Warnings(mgr.AwaitProcesses(changed).Warnings)
		return err
	})
}

// A tally counts statements by their outcome.
type tally struct {
	read         int
	syntaxErrors int
	failed       int
	ignored      map[string]bool // the attributes that had no effect
}

func (t *tally) count(r mqsc.Result) {
	t.read++
	if r.Outcome == mqsc.SyntaxError {
		t.syntaxErrors++
	} else if r.Outcome != mqsc.Applied {
		t.failed++
	}
	if t.ignored == nil {
		t.ignored = map[string]bool{}
	}
	for _, name := range r.Ignored {
		t.ignored[name] = true
	}
}

func (t *tally) unsuccessful() int { return t.syntaxErrors + t.failed }
