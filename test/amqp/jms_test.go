//go:build system

package amqp

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

// No registry that CI can reach serves Qpid JMS, so Proton sends its frames. Each case in the script is a subtest.
func TestWhatQpidJMSSends(t *testing.T) {
	t.Parallel()
	const script = "testdata/proton/jms_cases.py"
	text, err := os.ReadFile(script)
	require.NoError(t, err)
	cases := regexp.MustCompile(`(?m)^def case_(\w+)\(shop(, hq)?\):`).FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, cases)
	require.Len(t, regexp.MustCompile(`def case_`).FindAll(text, -1), len(cases))
	for _, c := range cases {
		t.Run(c[1], func(t *testing.T) {
			t.Parallel()
			cmd := python(t, script, c[1])
			var managers []manager
			if c[2] == "" {
				managers = []manager{startManager(t)}
			} else {
				shop, hq := startSites(t)
				managers = []manager{shop, hq}
			}
			for _, m := range managers {
				cmd.Args = append(cmd.Args, string(m.Dir), m.plain)
			}
			cmd.Env = append(cmd.Env, "PN_TRACE_FRM=1")
			o := harness.Run(t, cmd)
			if o.Status != 0 {
				t.Fatal(tail(o.Stderr))
			}
		})
	}
}
