//go:build system

package system

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/test/site"
)

// corpus returns other people's scripts, which are not in the repository.
func corpus(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("BARGE_MQSC_CORPUS"), checkout+"/../shared/corpus/mqsc"), pattern))
	if require.NoError(t, err); len(paths) == 0 {
		t.Skip("there is no corpus: name a directory of .mqsc files in BARGE_MQSC_CORPUS")
	}
	return paths
}

var listenersPort = regexp.MustCompile(`(?i)\bPORT\(\d+\)`)

// runScript moves a script's listener to an address, and has its channel dial there.
func runScript(t *testing.T, s *site.Site, path, address string) (lines []string, results []mqsc.Result) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	host, port, _ := strings.Cut(address, ":")
	script := strings.ReplaceAll(listenersPort.ReplaceAllString(string(text), fmt.Sprintf("IPADDR('%s') PORT(%s)", host, port)), "<RCVR.QMGR.IP>(1414)", host+"("+port+")")
	cmd := s.Command("mqsc", "--json")
	cmd.Stdin = strings.NewReader(script)
	stdout, _ := cmd.Output()
	require.Contains(t, []int{0, 10}, cmd.ProcessState.ExitCode())
	for decoder := json.NewDecoder(strings.NewReader(string(stdout))); decoder.More(); {
		results = append(results, mqsc.Result{})
		require.NoError(t, decoder.Decode(&results[len(results)-1]))
	}
	require.NotEmpty(t, results)
	return strings.Split(script, "\n"), results
}

func TestMQSCCorpus(t *testing.T) {
	t.Parallel()
	// What runmqsc would not take either: a shell's comment, and a template's blank.
	notMQSC := regexp.MustCompile(`^#|\{\{`)
	for _, path := range corpus(t, "*.mqsc") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			lines, results := runScript(t, startManager(t, ""), path, site.FreeAddress())
			for _, r := range results {
				line := lines[r.Line-1]
				switch r.Outcome {
				case mqsc.SyntaxError:
					require.Regexp(t, notMQSC, line, r.Text)
				case mqsc.Failed: // only to act on an object that something else was to have made
					require.Regexp(t, `(?i)^(clear|stop) .* AMQ8147E$`, strings.TrimSpace(line)+" "+r.Code, r.Text)
				}
			}
		})
	}
}

func TestMQSCCorpusPair(t *testing.T) {
	t.Parallel()
	scripts, address := corpus(t, "0[12]-*.mqsc"), site.FreeAddress()
	sites := []*site.Site{startManager(t, "name = 'SENDER'"), startManager(t, "name = 'RECEIVER'")}
	for _, i := range []int{1, 0} {
		_, results := runScript(t, sites[i], scripts[i], address)
		for _, r := range results {
			require.Equal(t, mqsc.Applied, r.Outcome, r.Text)
		}
	}
	output(t, sites[0].Command("put", "REMOTE.Q", "across"))
	require.Equal(t, "across", output(t, sites[1].Command("get", "RCVR.TARGET.Q", "--wait", "30s")))
}
