//go:build system

package system

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// python is Debian's, which has its packages. Another may come first on the PATH.
const python = "/usr/bin/python3"

// stompListener defines one, and returns its port too.
func stompListener(settings string) (definition, port string) {
	address := site.FreeAddress()
	_, port, _ = net.SplitHostPort(address)
	return fmt.Sprintf("[[listener]]\nname = 'STOMP'\naddress = %q\nprotocols = ['stomp', 'http']\n%s\n", address, settings), port
}

// program returns a command that is killed if it hangs, or when the test ends.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), site.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, need(t, name), args...)
	cmd.Env = append(cmd.Environ(), "LC_ALL=C.UTF-8")
	return cmd
}

func awaitEmpty(t *testing.T, s *site.Site, queue string) {
	eventually(t, func() error {
		q, err := s.Queue(t.Context(), queue)
		if err == nil && q.Depth > 0 {
			err = fmt.Errorf("%s has %d messages", queue, q.Depth)
		}
		return err
	})
}

func TestRealSTOMPClientsSendReceiveAndAcknowledge(t *testing.T) {
	t.Parallel()
	listener, port := stompListener("login_required = true")
	s := startManager(t, listener+"[[queue]]\nname = 'Q'\n[[user]]\nname = 'ann'\n")
	password := s.Command("user", "password", "ann")
	password.Stdin = strings.NewReader("se:sa me")
	output(t, password)
	output(t, s.Command("grant", "ann", "Q", "deliver,fetch"))
	want := "native a:b\n"
	for n := range 20 {
		want += fmt.Sprintf("é %d a:b\n", n)
	}
	every := []string{"1.0", "1.1", "1.2"}
	for _, client := range []struct {
		program, script string
		versions        []string
	}{
		{python, "client.py", every},
		{"ruby", "client.rb", every},
		{"perl", "client.pl", every[:1]},
		{"php", "client.php", every[:1]},
		{"node", "client.js", []string{"1.0", "1.2"}}, // in 1.1 it does not undo the escapes
	} {
		for _, version := range client.versions {
			t.Run(client.script+" "+version, func(t *testing.T) {
				output(t, s.Command("queue", "clear", "Q"))
				output(t, s.Command("put", "Q", "native", "--property", "note=a:b"))
				require.Equal(t, want, output(t, program(t, client.program, "testdata/stomp/"+client.script, port, version)))
				awaitEmpty(t, s, "Q")
			})
		}
	}
}

func TestRealSTOMPClientsSubscribeDurablyThroughARestart(t *testing.T) {
	t.Parallel()
	listener, port := stompListener("user = 'app'")
	s := startManager(t, listener)
	output(t, s.Command("grant", "app", "topic=#", "deliver,fetch"))
	awaitSubscriptions := func(count int) {
		eventually(t, func() error {
			var all []admin.SubscriptionStatus
			require.NoError(t, json.Unmarshal([]byte(output(t, s.Command("subscription", "list", "--json"))), &all))
			holds := func(sub admin.SubscriptionStatus) bool { return sub.Depth > 0 }
			if len(all) != count || slices.ContainsFunc(all, holds) {
				return fmt.Errorf("the subscriptions are not %d empty ones: %+v", count, all)
			}
			return nil
		})
	}
	// Each has the topics that begin with its script's extension.
	clients := map[string]string{"py": python, "rb": "ruby", "pl": "perl", "php": "php", "js": "node"}
	run := func(kind, phase string) string {
		return output(t, program(t, clients[kind], "testdata/stomp/topics."+kind, port, phase))
	}
	for kind := range clients {
		require.Equal(t, strings.Repeat("/topic/"+kind+".live é\n", 2), run(kind, "first"))
	}
	awaitSubscriptions(len(clients))
	for kind := range clients {
		output(t, s.Command("publish", kind+"/before/restart", "one"))
	}
	require.NoError(t, s.Stop())
	require.NoError(t, s.Start(t.Context()))
	for kind := range clients {
		output(t, s.Command("publish", kind+"/after", "two"))
		want := fmt.Sprintf("/topic/%s.before.restart one\n/topic/%[1]s.after two\n", kind)
		require.Equal(t, want, run(kind, "again"))
	}
	awaitSubscriptions(0)
}

func TestSTOMPExamples(t *testing.T) {
	t.Parallel()
	const examples = checkout + "/docs/examples/stomp/"
	branchFile, hqFile, err := site.Examples(checkout + "/docs")
	require.NoError(t, err)
	hqListener, hqPort := stompListener("user = 'app'")
	branchListener, branchPort := stompListener("user = 'app'")
	hq, branch := startManager(t, hqFile+hqListener+"[[queue]]\nname = 'PRICES'\n"), startManager(t, branchFile+branchListener)
	output(t, hq.Command("grant", "app", "ORDERS", "deliver,fetch"))
	output(t, hq.Command("grant", "app", "PRICES", "fetch"))
	output(t, hq.Command("grant", "branch", "PRICES", "deliver"))
	output(t, branch.Command("grant", "app", "PRICES@HQ", "deliver"))

	t.Run("Python", func(t *testing.T) {
		server := program(t, python, examples+"prices.py", "serve", hqPort)
		require.NoError(t, server.Start())
		t.Cleanup(func() { _ = server.Wait() })
		require.Equal(t, "crate: 4.50\n", output(t, program(t, python, examples+"prices.py", "ask", branchPort, "crate")))
		awaitEmpty(t, hq, "PRICES")
	})
	t.Run("Node.js", func(t *testing.T) {
		require.Equal(t, "two crates\n", output(t, program(t, "node", examples+"orders.js", "ws://127.0.0.1:"+hqPort+"/ws")))
		awaitEmpty(t, hq, "ORDERS")
	})
	t.Run("C", func(t *testing.T) {
		put := filepath.Join(t.TempDir(), "put")
		output(t, program(t, "cc", "-Wall", "-Werror", "-o", put, examples+"put.c"))
		output(t, program(t, put, hqPort, "ORDERS", "a barrel"))
		require.Equal(t, "a barrel", strings.TrimSpace(output(t, hq.Command("get", "ORDERS"))))
		said, err := program(t, put, hqPort, "PRICES", "free").CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(said), "no deliver privilege")
	})
}
