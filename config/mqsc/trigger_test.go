package mqsc

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
)

func TestTriggerAttributesAreKeys(t *testing.T) {
	d := newDesk().apply(t, `
DEFINE QL(A) TRIGGER TRIGTYPE(DEPTH) TRIGDPTH(5) TRIGMPRI(3) TRIGDATA('it''s') +
  INITQ(SYSTEM.DEFAULT.INITIATION.QUEUE) PROCESS(P)
DEFINE PROCESS(P) APPLICID('/bin/serve -v') ENVRDATA('&') USERDATA('u') APPLTYPE(DEF)
DEFINE PRO(OWN) LIKE(P) APPLTYPE(65536)
DEFINE QL(B) LIKE(A) NOTRIGGER TRIGTYPE(FIRST)
ALTER QMGR TRIGINT(5000)`)
	require.Equal(t, config.Triggering{
		Trigger: true, TriggerType: config.TriggerDepth, TriggerDepth: 5, TriggerPriority: 3, TriggerData: "it's",
		InitiationQueue: config.DefaultInitiationQueue, Process: "P",
	}, d.Queues["A"].Triggering)
	require.Empty(t, d.Queues["A"].MQSC)
	require.Equal(t, config.Process{
		Name: "OWN", Command: "/bin/serve -v", EnvironmentData: "&", UserData: "u", ApplicationType: 65536,
		Source: config.FromCommand,
	}, d.Catalog.Processes["OWN"])
	require.Equal(t, "5s", d.Manager.TriggerInterval.String())
	require.Equal(t, "PROCESS(P) TRIGDPTH(5) NOTRIGGER TRIGTYPE(FIRST)",
		d.shown(t, "B", "PROCESS TRIGDPTH TRIGGER TRIGTYPE"))
	require.Equal(t, []string{"PROCESS(P)", "APPLTYPE(UNIX)"}, d.run(t, "DISPLAY PROCESS(P*) APPLTYPE")[0].Shown)
	require.Empty(t, d.Warnings())
	requireRoundTrip(t, d.Catalog)

	text, _ := Dump(d.Catalog, config.TOML)
	file, err := config.Parse([]config.Text{{Format: config.TOML, Content: text}})
	require.NoError(t, err)
	again := newDesk()
	file.CarryOut(again.Catalog, nil)
	again.Imply()
	require.Equal(t, d.Catalog, again.Catalog)

	d.apply(t, "DELETE PROCESS(P)\nALTER QL(B) USAGE(XMITQ)")
	require.Contains(t, d.Warnings()[0], "queue A can start no program, since its process is not defined")
	require.Zero(t, d.Queues["B"].Triggering)
}

func TestOnlyTriggerItselfAnswersADepth(t *testing.T) {
	d := newDesk().apply(t, "DEFINE QL(A) TRIGTYPE(DEPTH) INITQ(I) PROCESS(P)")
	q := d.Queues["A"]
	q.TriggerUnanswered = true
	d.Put(q)
	require.True(t, d.apply(t, "ALTER QL(A) MAXDEPTH(9)").Queues["A"].Triggers())
	require.False(t, d.apply(t, "ALTER QL(A) NOTRIGGER").Queues["A"].Triggers())
}

// The first release refuses a store with a key that it does not know.
func TestScriptThatStartsNoProgramStoresNoNewKey(t *testing.T) {
	d := newDesk().apply(t, `
DEFINE PROCESS(SYSTEM.DEFAULT.PROCESS) APPLTYPE(UNIX) APPLICID(' ') REPLACE
DEFINE QL(A) NOTRIGGER INITQ(' ') PROCESS(' ') TRIGTYPE(FIRST) TRIGDPTH(1) TRIGMPRI(0) TRIGDATA(' ')
DEFINE QL(B) TRIGGER TRIGTYPE(EVERY) PROCESS(P)
DEFINE QL(SYSTEM.X) TRIGGER INITQ(I)
DEFINE QL(X) USAGE(XMITQ) TRIGGER INITQ(SYSTEM.CHANNEL.INITQ) PROCESS(P) TRIGDATA(OUT)
ALTER QMGR TRIGINT(999999999)`)
	stored, err := json.Marshal(config.NewCatalog().Diff(d.Catalog))
	require.NoError(t, err)
	require.NotRegexp(t, "trigger|process|initiation", string(stored))
	require.Equal(t, "PROCESS(P) TRIGGER TRIGTYPE(EVERY)", d.shown(t, "B", "PROCESS TRIGGER TRIGTYPE"))
	require.True(t, d.apply(t, "ALTER QL(B) INITQ(I)").Queues["B"].Triggers())
}

func TestFaultyProcessInAFileStopsNoStartAndLocksNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "old.mqsc")
	require.NoError(t, os.WriteFile(path, []byte("DEFINE PROCESS(P) NOSUCH(1) USERDATA('MCAUSER(x)\n"), 0o600))
	file, err := ReadFile(path, "")
	require.NoError(t, err)
	require.Len(t, file.Warnings, 1)
	require.Empty(t, file.Catalog.Records)
}
