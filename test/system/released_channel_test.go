//go:build system

package system

import (
	"bytes"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

func TestReleasedChannelsLoseAndDoubleNothingThroughKills(t *testing.T) {
	t.Parallel()
	eachMix(t, func(t *testing.T, near, far version) {
		branchFile, hqFile, err := site.Examples(checkout + "/docs")
		require.NoError(t, err)
		hq := far.start(t, hqFile)
		branch := near.start(t, branchFile)
		ordeal := &site.Ordeal{Branch: branch.Site, HQ: hq.Site, Messages: 20_000, Rounds: 2, Seed: 1}
		tally, err := ordeal.Run(t.Context())
		require.NoError(t, err)
		require.True(t, tally.Sound(), "%+v", tally)
		require.Equal(t, 20_000, tally.ConfirmedArrived)
		require.Equal(t, 20, tally.Kills)
	})
}

func eachPairing(t *testing.T, test func(t *testing.T, branch, hq manager)) {
	for name, pair := range map[string]pairing{"plain": plainPair, "joined": joinedPair} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachMix(t, func(t *testing.T, near, far version) {
				branch, hq := pair(t, near, far)
				test(t, branch, hq)
			})
		})
	}
}

// Each process at each site is killed with an attachment half sent one way, and a long body the other.
func TestReleasedChannelsCarryAttachmentsAndLongBodiesThroughKills(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, branch, hq manager) {
		up := branch.relay("BRANCH.HQ")
		down := branch.relay("HQ.BRANCH")
		rounds := 0
		for _, victim := range []manager{branch, hq} {
			for i := range victim.running() {
				branch.awaitChannel("BRANCH.HQ", hasSentAll)
				hq.awaitChannel("HQ.BRANCH", hasSentAll)
				up.forth.allow(cargoSize / 2)
				down.back.allow(cargoSize + cargoSize/2)
				putCargo(branch, "IN@HQ", rounds)
				putCargo(hq, "IN@BRANCH", rounds)
				up.forth.awaitSpent(t)
				down.back.awaitSpent(t)
				victim.kill(victim.running()[i])
				up.open()
				down.open()
				rounds++
			}
		}
		require.Equal(t, 9, rounds)
		branch.awaitChannel("BRANCH.HQ", hasSentAll)
		hq.awaitChannel("HQ.BRANCH", hasSentAll)
		requireCargo(branch, "IN", rounds)
		requireCargo(hq, "IN", rounds)
	})
}

// putCargo puts a message with an attachment, one with a long body, and a short one.
func putCargo(m manager, address string, round int) {
	m.t.Helper()
	name := fmt.Sprint(round)
	m.barge("put", address, "with "+name, "--attach", noiseFile(m.t, "file "+name))
	m.barge("put", address, "--file", noiseFile(m.t, "body "+name))
	m.barge("put", address, "after "+name)
}

// requireCargo empties a queue, which must hold just those rounds, in order.
func requireCargo(m manager, queue string, rounds int) {
	m.t.Helper()
	saved := m.t.TempDir()
	got := m.barge("get", queue, "--all", "--save-to", saved)
	var want bytes.Buffer
	for round := range rounds {
		name := fmt.Sprint(round)
		fmt.Fprintf(&want, "with %s%safter %[1]s", name, noise("body "+name))
		requireNoiseFile(m.t, saved, "file "+name)
	}
	require.Zero(m.t, bytes.Compare(want.Bytes(), []byte(got)),
		"the bodies are not as they were put, in order: %d bytes came of %d", len(got), want.Len())
}

func TestReleasedChannelsCarryRequestsAndReplies(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, branch, hq manager) {
		requireServed(t, hq.Command(serveOne("IN")...), branch.Command("request", "IN@HQ", "hello"))
		requireServed(t, branch.Command(serveOne("IN")...), hq.Command("request", "IN@BRANCH", "hello"))
	})
}

// serveOne returns the arguments that answer one request, in capitals. The reply is put by today's command.
func serveOne(queue string) []string {
	const reply = `tr a-z A-Z | barge put "$BARGE_REPLY_TO" --correl-id "$BARGE_CORREL_ID"`
	return []string{"get", queue, "--count", "1", "--wait", "2m", "--exec", "--", "sh", "-c", reply}
}

func requireServed(t *testing.T, server, hello *exec.Cmd) {
	t.Helper()
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Process.Kill() })
	require.Equal(t, "HELLO", output(t, hello))
	require.NoError(t, server.Wait())
}

func TestReleasedChannelsPauseAtAFullQueueAndDeadLetterTheForbidden(t *testing.T) {
	t.Parallel()
	eachMix(t, func(t *testing.T, near, far version) {
		branch, hq := plainPair(t, near, far)
		hq.barge("queue", "define", "SMALL", "--max-depth", "2")
		hq.barge("grant", "partner", "SMALL", "deliver")
		branch.barge("put", "SECRET@HQ", "forbidden")
		branch.barge("put", "SMALL@HQ", "--lines", "1\n2\n3\n4\n5")
		branch.awaitChannel("BRANCH.HQ", isPaused)
		require.Equal(t, "12345", hq.barge("get", "SMALL", "--count", "5", "--wait", "2m"))
		branch.awaitChannel("BRANCH.HQ", hasSentAll)
		hq.awaitDepth("SMALL", 0)
		require.Equal(t, "forbidden", hq.barge("get", "SYSTEM.DEAD.LETTER.QUEUE", "--all"))
	})
}
