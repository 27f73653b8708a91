//go:build system

package mqi

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

const forSamples = `
queue = [{name = "DEV.QUEUE.1"}, {name = "FUSSY", backout_threshold = 1, backout_queue = "DEV.QUEUE.1"}]
user = [{name = "mqguest"}]
listener = [
	{name = "PLAIN", address = "127.0.0.1:1414"},
	{name = "SECURE", address = "127.0.0.1:1415", certificate = %q},
]
`

// The samples have localhost(1414) written in them, so they get a network of their own.
func TestIBMsNodeSamples(t *testing.T) {
	if !harness.InOwnNamespaces(t, syscall.CLONE_NEWNET) {
		return
	}
	const queue = "DEV.QUEUE.1"
	ibm := os.Getenv("IBMMQ")
	require.NotEmpty(t, ibm, "IBMMQ must name the folder of npm's ibmmq: `make test-system` sets it")
	output(t, exec.Command("ip", "link", "set", "lo", "up"))
	authority := harness.NewAuthority(t, "CA")
	m := harness.StartManager(t, fmt.Sprintf(forSamples, authority.Issue("server", "server", harness.Year)))
	m.SetPassword("mqguest", "passw0rd!Passw0rd")
	keys := harness.KeyRepository(t, authority.CA)
	require.NoError(t, os.Rename(keys+".pem", filepath.Dir(keys)+"/mykey.pem"))
	env := append(at(m), "LD_LIBRARY_PATH="+harness.BuildMQI(t, plain).Lib, "NODE_PATH="+filepath.Dir(ibm))
	env = append(env, "UV_THREADPOOL_SIZE=1") // so that a sample's calls are made in the order that it began them
	ran := map[string]bool{}
	run := func(sample string, args []string, want ...string) {
		cmd := command(t, "node", env, append([]string{ibm + "/samples/" + sample + ".js"}, args...)...)
		cmd.Dir = filepath.Dir(keys)
		printed := output(t, cmd)
		require.NotContains(t, printed, "MQCC_FAILED", sample)
		for _, text := range want {
			require.Contains(t, printed, text, sample)
		}
		ran[sample] = true
	}

	run("amqsconn", nil, "MQCONN to QM1 successful", "MQDISC successful")
	run("amqsconntls", []string{"QM1", "localhost(1415)"}, "MQCONN to QM1 successful", "MQDISC successful")
	run("amqsinq", nil, `ccsid=1208 qmgrName = "QM1", dlqName = "SYSTEM.DEAD.LETTER.QUEUE"`)
	run("amqsput", nil, "MQPUT successful")
	run("amqsputp", nil, "MQPUT successful", "Done.")
	run("amqsbra", nil, "message <Hello from Node", "No more messages available.")
	require.Equal(t, 2, m.Depth(queue))
	run("amqsget", nil, "<Hello from Node", "no more messages")
	for _, consumer := range []string{"amqsgeta", "amqsgetac"} {
		m.Barge("put", queue, "one")
		m.Barge("put", queue, "two")
		run(consumer, nil, "message <one>", "message <two>", "No more messages available.")
		require.Zero(t, m.Depth(queue))
	}
	// These two do not wait for their puts before they get, so each is given another message to find.
	conn := m.Dial()
	_, err := conn.Put(t.Context(), queue, client.Message{Properties: map[string]string{"colour": "red"}})
	require.NoError(t, err)
	run("amqsprop", nil, "MQPUT successful", "Property name  : colour", "value : red", "No more properties")
	itsOwn, err := conn.Get(t.Context(), queue, 0)
	require.NoError(t, err)
	require.Subset(t, slices.Collect(maps.Values(itsOwn.Properties)), []string{"42", "true"})
	m.Barge("put", "FUSSY", "poison")
	tx := conn.Begin()
	_, err = tx.Get(t.Context(), "FUSSY", 0)
	require.NoError(t, err)
	require.NoError(t, tx.Backout(t.Context()))
	m.AwaitDepth(queue, 1)
	run("amqsdlh", nil, "MQPUT successful", `"Reason":2362`, `"DestQName":"FUSSY`, "poison>")
	itsOwn, err = conn.Get(t.Context(), queue, 0)
	require.NoError(t, err)
	require.Equal(t, "MQDEAD", itsOwn.Format)

	subscription, err := conn.Subscribe(t.Context(), "dev/JSTopic", client.SubscribeOptions{})
	require.NoError(t, err)
	run("amqspub", nil, "MQPUT successful")
	published, err := subscription.Get(t.Context(), 0)
	require.NoError(t, err)
	require.Contains(t, string(published.Body), "Hello from Node")
	m.Barge("publish", "dev/JSTopic", "news", "--retain")
	run("amqssub", nil, "message <news>", "no more messages")

	run("amqsset", nil, "MQSET of queue successful")
	m.AwaitQueue(queue, func(q admin.QueueStatus) bool { return q.InhibitPut && q.InhibitGet })

	all, err := filepath.Glob(ibm + "/samples/*.js")
	require.NoError(t, err)
	require.Len(t, all, len(ran)+1, "all but amqsjwt, which signs in with a token")
}
