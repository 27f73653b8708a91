package harness

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/cmd/barge/doctor"
)

// Findings runs a doctor command, and checks what holds for every report.
func Findings(t testing.TB, cmd *exec.Cmd) []doctor.Finding {
	t.Helper()
	cmd.Args = append(cmd.Args, "doctor", "--json")
	o := Run(t, cmd)
	var report struct {
		OK       bool
		Findings []doctor.Finding
	}
	require.NoError(t, json.Unmarshal([]byte(o.Stdout), &report), o.Stderr)
	ill := false
	for _, f := range report.Findings {
		require.Equal(t, f.Verdict == doctor.OK, f.Fix == "", f)
		ill = ill || f.Verdict == doctor.Attention
	}
	require.Equal(t, !ill, report.OK)
	require.Equal(t, map[bool]int{true: 6}[ill], o.Status)
	return report.Findings
}

// RequireAmong returns the finding with a subject and a verdict whose text or fix contains text.
func RequireAmong(
	t testing.TB, all []doctor.Finding, subject string, verdict doctor.Verdict, text string,
) doctor.Finding {
	t.Helper()
	at := slices.IndexFunc(all, func(f doctor.Finding) bool {
		return f.Subject == subject && f.Verdict == verdict && strings.Contains(f.Text+"; "+f.Fix, text)
	})
	require.GreaterOrEqual(t, at, 0, "no %s finding is %s with %q: %+v", subject, verdict, text, all)
	return all[at]
}

// RequireFinding runs `barge doctor`, and is RequireAmong for its findings.
func (m Manager) RequireFinding(subject string, verdict doctor.Verdict, text string) doctor.Finding {
	m.T.Helper()
	return RequireAmong(m.T, Findings(m.T, m.Command()), subject, verdict, text)
}
