//go:build system

package system

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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

// TestMQSCCorpusTopics has each script's own user or group publish and subscribe, where the script lets it.
func TestMQSCCorpusTopics(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		script, group string
		open, shut    []string
	}{
		{"03-*", "mqclient", []string{"dev/", "dev/orders", "dev//orders"}, []string{"dev", "prod/orders"}},
		{"04-*", "", nil, []string{"SYSTEM.FTE/Log"}},
		{"05-*", "", []string{"any/topic"}, nil},
		{"12-*", "APPLADMINS", nil, []string{"News"}}, // since APP.MYAPP.** does not fit APPLROOT.MYAPP.TOPIC1
		{"15-*", "", []string{"dev1/", "dev2/", "other"}, nil},
	} {
		t.Run(c.script, func(t *testing.T) {
			m := manager{startManager(t, ""), t}
			lines, results := runScript(t, m.Site, corpus(t, c.script+".mqsc")[0], site.FreeAddress())
			for _, r := range results {
				if regexp.MustCompile(`^(DEFINE|ALTER) TOPIC|OBJTYPE\(TOPIC\)`).MatchString(lines[r.Line-1]) {
					require.Equal(t, mqsc.Applied, r.Outcome, r.Text)
				}
			}
			asApp := admitApp(m, c.group)
			for i, name := range slices.Concat(c.open, c.shut) {
				durable := fmt.Sprint("S", i)
				subscribe := asApp("subscribe", name, "--durable", durable, "--wait", "1ms")
				subscribed, _ := subscribe.CombinedOutput()
				published, err := asApp("publish", name, "news").CombinedOutput()
				if i >= len(c.open) {
					require.Contains(t, string(subscribed), "no fetch privilege", name)
					require.Contains(t, string(published), "no deliver privilege", name)
					continue
				}
				require.NoError(t, err, "%s%s", subscribed, published)
				got := output(t, asApp("subscribe", name, "--durable", durable, "--count", "1", "--wait", "30s"))
				require.Equal(t, "news", strings.TrimSpace(got), name)
			}
		})
	}
}

// admitApp lets user app in with a password, whatever channels a script has, and returns its commands.
func admitApp(m manager, group string) func(args ...string) *exec.Cmd {
	address := site.FreeAddress()
	m.barge("listener", "define", "APPS", "--address", address)
	m.barge("user", "define", "app")
	if group != "" {
		m.barge("group", "define", group, "--members", "app")
	}
	password := m.Command("user", "password", "app")
	password.Stdin = strings.NewReader("correct horse\n")
	output(m.t, password)
	channel := m.Command("mqsc")
	channel.Stdin = strings.NewReader("DEFINE CHL(APPS) CHLTYPE(SVRCONN)\n" +
		"SET CHLAUTH(APPS) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(CHANNEL)")
	output(m.t, channel)
	return func(args ...string) *exec.Cmd {
		cmd := exec.Command(m.Command().Path, append([]string{"--server", "barge://app@" + address}, args...)...)
		cmd.Env = append(os.Environ(), "BARGE_PASSWORD=correct horse")
		return cmd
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
