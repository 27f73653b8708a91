package ibm

import (
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/runmqsc"
	"github.com/bargemq/barge/config/mqsc"
)

// quote makes text one value in MQSC.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// carryOut runs MQSC commands, and fails if any does. It adds to ignored what had no meaning.
func carryOut(mgr *manager.Handle, commands []string, ignored map[string]bool) error {
	results, err := runmqsc.Results(mgr, commands...)
	for _, r := range results {
		display.Warnings(r.Warnings)
		for _, name := range r.Ignored {
			ignored[name] = true
		}
		if err == nil {
			err = errorOf(r)
		}
	}
	return err
}

func errorOf(r mqsc.Result) error {
	switch {
	case r.Outcome == mqsc.Applied:
		return nil
	case r.Code == "AMQ8135E":
		return errNotAuthorised.because("%s", r.Text)
	case r.Outcome == mqsc.Failed:
		return errUnexpected.because("%s", r.Text)
	}
	return errUsage.because("%s", r.Text)
}

func noteIgnored(ignored map[string]bool) {
	if len(ignored) > 0 {
		display.Notef("Note: %s.", mqsc.IgnoredSummary(ignored))
	}
}
