package access

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

// mqiCalls are the operations that the MQI has, as arguments of client/mqi/test/call.c.
var mqiCalls = map[string][]string{
	"put Q x":                        {"put", "Q"},
	"put Q@QM1 x":                    {"put", "Q@QM1"},
	"put ALIAS x":                    {"put", "ALIAS"},
	"put Q@FAR x":                    {"put", "Q@FAR"},
	"open deliver":                   {"output", "Q"},
	"publish t/a x":                  {"put", "t/a"},
	"subscribe t/+ --wait 1ms":       {"subscribe", "t/+"},
	"get Q --skip-attachments":       {"get", "Q"},
	"open fetch":                     {"input", "Q"},
	"open exclusive":                 {"alone", "Q"},
	"browse Q":                       {"browse", "Q"},
	"queue show Q":                   {"inquire", "Q"},
	"queue alter Q --max-depth 5000": {"set", "Q"},
}

// byMQI signs in with a password, over TLS.
func byMQI(t *testing.T, f harness.SecuredManager) accessPath {
	call := harness.BuildMQI(t, "-O0").Compile(t, "call")
	env := []string{
		"CD_ADDRESS=" + harness.ConnectionName(f.OverTLS), "CD_CIPHER=ANY", "CD_USER=ann", "CD_PASSWORD=sesame",
		"CD_REPOSITORY=" + harness.KeyRepository(t, f.Certificates.CA),
	}
	return func(o operation) (allowed, has bool) {
		args, has := mqiCalls[o.args]
		if !has {
			return false, false
		}
		cmd := exec.Command(call, append([]string{"QM1"}, args...)...)
		cmd.Env = env
		result := harness.Run(t, cmd)
		require.Contains(t, []string{"", "reason 2033", "reason 2035"}, result.Stdout, o.args)
		require.Zero(t, result.Status, result.Stderr)
		return result.Stdout != "reason 2035", true
	}
}
