package replicas

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/internal/roster"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func caughtUp(r admin.ReplicaStatus) bool { return r.CaughtUp && r.Lag == 0 && r.Problems == nil }

func TestMachinesAreSeededWhileWorkGoesOn(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 1, harness.OneQueue)
	first := g.Machines[0]
	first.Barge("queue", "define", "BULK")
	for range 12 { // several segments
		put := first.Command("put", "BULK")
		put.Stdin = harness.Noise(1 << 20)
		require.Zero(t, harness.Run(t, put).Status)
	}
	conn := first.Dial()
	for n, role := range []admin.ReplicaRole{admin.Learner, admin.Follower, admin.Follower, admin.Follower} {
		putThrough(t, conn, n*1000, 1000, func() { g.Join(harness.NewManager(t, "")) })
		first.AwaitReplica(site.Name(n+1), func(r admin.ReplicaStatus) bool { return r.Role == role && r.CaughtUp })
	}
	g.Join(harness.NewManager(t, ""), "--far")
	first.AwaitReplica("R6", func(r admin.ReplicaStatus) bool {
		return r.Role == admin.Learner && r.Far && caughtUp(r)
	})

	var listed []map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(first.Barge("replica", "list", "--json")), &listed))
	require.Len(t, listed, 6)
	for _, key := range []string{"name", "address", "role", "lag", "last_contact"} {
		require.Contains(t, listed[1], key)
	}

	leader := g.Leader(5)
	g.Machines[leader].Destroy()
	g.Machines[(leader+1)%5].Destroy()
	g.Leader(3)
	requireNumbers(t, g.Machines[5], 4000)
	require.Equal(t, 12, g.Machines[5].Depth("BULK"))
}

func TestBadJoinsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 1, harness.OneQueue)
	first := g.Machines[0]
	harness.Run(t, first.Command("replica", "invite", "B")).RequireFailure(t, 2, "--address needs")
	harness.Run(t, first.Command("replica", "invite", "B", "--address", "0.0.0.0:1")).
		RequireFailure(t, 2, "cannot be dialled")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()
	busy := taken.Addr().String()
	harness.Run(t, first.Command("replica", "invite", "B", "--address", busy)).RequireFailure(t, 1, "cannot listen")
	require.NoFileExists(t, string(first.Dir)+"/replica.json")

	invite := func(name string, flags ...string) string {
		return first.Barge(append([]string{"replica", "invite", name, "--address", g.Address(0)}, flags...)...)
	}
	replaced, token := invite("B"), invite("B")
	expired := invite("C", "--expires", "1ns")
	foreign := harness.StartManager(t, "")
	foreignAddress := site.FreeAddress()
	foreignToken := foreign.Barge("replica", "invite", "B", "--address", foreignAddress)
	require.NoError(t, foreign.Stop())

	dir := filepath.Join(t.TempDir(), "new")
	join := func(dir, token, address string) harness.Outcome {
		cmd := first.Command("replica", "join", "--address", address, "-d", dir)
		cmd.Stdin = strings.NewReader(token)
		return harness.Run(t, cmd)
	}
	for _, c := range []struct{ token, address, refusal string }{
		{"hello", g.Address(1), "not a replica's token"},
		{first.Barge("invite", "SHOP", "--address", site.FreeAddress()), g.Address(1), "not a replica's token"},
		{token[:len(token)-9], g.Address(1), "cut short or mistyped"},
		{replaced, g.Address(1), "withdrawn or replaced"},
		{expired, g.Address(1), "expired"},
		{foreignToken, g.Address(1), "cannot reach " + foreignAddress},
		{token, busy, "cannot listen"},
		{token, "127.0.0.2", "--address needs"},
	} {
		o := join(dir, c.token, c.address)
		require.NotZero(t, o.Status, c.refusal)
		require.Contains(t, o.Stderr, c.refusal)
		require.NoDirExists(t, dir)
	}
	join(string(foreign.Dir), token, g.Address(1)).RequireFailure(t, 1, "is a replica's already")
	alone := harness.StartManager(t, "")
	join(string(alone.Dir), token, g.Address(1)).RequireFailure(t, 1, "already has a store")

	t.Cleanup(func() { harness.StopDetached(t, dir) })
	require.Zero(t, join(dir, token, g.Address(1)).Status)
	join(dir+"2", token, g.Address(2)).RequireFailure(t, 1, "has been used")
	harness.Run(t, first.Command("replica", "invite", "B")).RequireFailure(t, 1, "is a replica already")
	harness.Run(t, first.Command("replica", "handover", "B")).RequireFailure(t, 1, "is a learner")
	replicas, err := first.Replicas(t.Context())
	require.NoError(t, err)
	require.Len(t, replicas, 2)
}

// It needs a network of its own, in which an address is sure to lead nowhere.
func TestJoinIsRefusedIfTheLeaderCannotCallBack(t *testing.T) {
	if !harness.InOwnNamespaces(t, syscall.CLONE_NEWNET) {
		return
	}
	harness.NeedProgram(t, "ip")
	require.NoError(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	g := harness.StartGroup(t, 1, "")
	first := g.Machines[0]
	dir := filepath.Join(t.TempDir(), "new")
	join := first.Command("replica", "join", "--address", "192.0.2.1:1415", "-d", dir)
	join.Stdin = strings.NewReader(first.Barge("replica", "invite", "B", "--address", g.Address(0)))
	harness.Run(t, join).RequireFailure(t, 2, "cannot call this machine")
	require.NoDirExists(t, dir)
}

func TestKernelQueuesAreRefused(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 1, fmt.Sprintf("queue = [{ name = 'K', type = 'kernel', key = %s }]", harness.FreeKey()))
	first := g.Machines[0]
	const advice = "give it to a manager of its own"
	harness.Run(t, first.Command("replica", "invite", "B", "--address", g.Address(0))).RequireFailure(t, 2, advice)
	require.NoError(t, first.Define(""))
	first.Barge("reload")
	g.Join(harness.NewManager(t, ""))
	harness.Run(t, g.Machines[1].Command("queue", "define", "K", "--type", "kernel")).RequireFailure(t, 2, advice)
}

func TestRemovalKeepsAMajorityAndStopsTheMachine(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, harness.OneQueue)
	leader, follower, other := g.Roles()
	remove := func(m harness.Manager) harness.Outcome {
		return harness.Run(t, leader.Command("replica", "remove", g.NameOf(m)))
	}
	harness.Run(t, leader.Command("replica", "remove", "NOBODY")).RequireFailure(t, 1, "there is no replica")
	remove(leader).RequireFailure(t, 1, "handover")
	follower.Destroy()
	remove(other).RequireFailure(t, 1, "there would be no majority")
	leader.AwaitAttention("has not been heard")

	require.Contains(t, remove(follower).Stderr, "nothing takes over by itself")
	leader.AwaitReplica(g.NameOf(other), func(r admin.ReplicaStatus) bool { return r.Role == admin.Learner })
	harness.Run(t, follower.Command("start")).RequireFailure(t, 1, "no longer a replica")
	other.Destroy()
	leader.PutEach("alone")
}

func TestStandbyIsPromotedOnlyAfterADisasterAndShutsOutTheOldLeader(t *testing.T) {
	t.Parallel()
	began := time.Now().Truncate(time.Second)
	g := harness.StartGroup(t, 2, "name = 'HQ'\n"+harness.OneQueue)
	first, standby := g.Machines[0], g.Machines[1]
	shop := joinShop(t, harness.Bin(), first, site.FreeAddress())
	shop.Barge("put", "Q@HQ", "0")
	first.AwaitDepth("Q", 1)
	first.AwaitReplica("R2", caughtUp)
	for _, m := range g.Machines {
		harness.Run(t, m.Command("replica", "promote")).RequireFailure(t, 1, "the group is alive")
	}
	harness.Run(t, shop.Command("replica", "promote")).RequireFailure(t, 2, "not a replica's directory")

	standby.Destroy()
	destroyed := time.Now()
	shop.Barge("put", "Q@HQ", "lost")
	shop.AwaitDepth("HQ", 0)
	first.Destroy()
	standby.MustStart()
	o := harness.Run(t, standby.Command("replica", "promote"))
	require.Zero(t, o.Status, o.Stderr)
	require.Contains(t, o.Stderr, "may be lost")
	_, when, _ := strings.Cut(o.Stderr, "last knew of a leader at about ")
	heard, err := time.ParseInLocation(time.DateTime, when[:len(time.DateTime)], time.Local)
	require.NoError(t, err)
	require.WithinRange(t, heard, began, destroyed)
	shop.Barge("put", "Q@HQ", "1")
	standby.AwaitDepth("Q", 2)
	requireNumbers(t, standby, 2)
	shop.AwaitAttention("lacks 1 message")

	for range 2 {
		harness.Run(t, first.Command("start")).RequireFailure(t, 1, "R2 has been promoted")
	}
}

func TestBackupOfAFollowerRestoresAManagerThatStandsAlone(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, harness.OneQueue)
	follower, leader, _ := g.Roles()
	follower.Barge("replica", "handover", g.NameOf(leader)) // so that the follower has a barge.toml
	leader.PutEach("0", "1")
	backup := filepath.Join(t.TempDir(), "backup")
	follower.Barge("backup", backup)
	leader.AwaitReplica(g.NameOf(follower), caughtUp)
	for _, m := range g.Machines {
		require.NoError(t, m.Stop())
	}
	require.Contains(t, follower.Barge("verify", "--json"), `"messages": 2`)
	follower.Barge("salvage", backup+"2")

	harness.Run(t, follower.Command("restore", backup, "--replace")).RequireFailure(t, 1, "a second manager")

	for _, file := range []string{backup, backup + "2"} {
		restored := harness.NewManager(t, "")
		require.NoError(t, os.Remove(restored.Dir.Config()))
		restored.Barge("restore", file)
		require.NoFileExists(t, roster.KeyPath(restored.Dir))
		require.NoFileExists(t, restored.Dir.Config())
		restored.MustStart()
		requireNumbers(t, restored, 2)
		require.JSONEq(t, "[]", restored.Barge("replica", "list", "--json"))
	}
}

func TestFirstAddressCanBeCorrectedUntilAMachineJoins(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 1, harness.OneQueue)
	first := g.Machines[0]
	first.Barge("replica", "invite", "R2", "--name", "R1", "--address", site.FreeAddress())
	g.Join(harness.NewManager(t, ""))
	first.AwaitReplica("R1", func(r admin.ReplicaStatus) bool { return r.Address == g.Address(0) })
	harness.Run(t, first.Command("replica", "invite", "R3", "--address", site.FreeAddress())).
		RequireFailure(t, 2, "leave it out")
}

func TestStandbyThatCannotBeCalledIsNotPromotedBesideItsLeader(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 2, "")
	standby := g.Machines[1]
	require.NoError(t, standby.Stop())
	squatter, err := net.Listen("tcp", g.Address(1))
	require.NoError(t, err)
	defer func() { require.NoError(t, squatter.Close()) }()
	standby.MustStart()
	harness.Run(t, standby.Command("replica", "promote")).RequireFailure(t, 1, "the group is alive, and R1 leads")
}

func TestRolledBackLeaderLeavesItsStandbyToBePromoted(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 2, harness.OneQueue)
	first, standby := g.Machines[0], g.Machines[1]
	require.NoError(t, first.Stop())
	earlier := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.CopyFS(earlier, os.DirFS(first.Dir.Data())))
	first.MustStart()
	first.PutEach("0", "1", "2", "3")
	first.AwaitReplica("R2", caughtUp)
	require.NoError(t, first.Stop())

	require.NoError(t, errors.Join(os.RemoveAll(first.Dir.Data()), os.Rename(earlier, first.Dir.Data())))
	harness.Run(t, first.Command("start")).RequireFailure(t, 1, "rolled back: run `barge replica promote`")
	standby.Barge("replica", "promote")
	requireNumbers(t, standby, 4)
}

func TestStatusNamesAFileThatAFollowerLacks(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 2, "")
	first, standby := g.Machines[0], g.Machines[1]
	key, err := os.ReadFile(first.Dir.OwnKey())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(string(first.Dir)+"/pair.pem", key, 0o600))
	require.NoError(t, first.Define(fmt.Sprintf("listener = [{ name = 'L', address = %q, certificate = 'pair.pem' }]",
		site.FreeAddress())))
	first.Barge("reload")
	first.AwaitAttention("replica R2: the definitions name " + string(standby.Dir) + "/pair.pem")
	require.NoError(t, os.WriteFile(string(standby.Dir)+"/pair.pem", key, 0o600))
	first.AwaitCalm()
	require.NoError(t, os.Remove(standby.Dir.OwnKey()))
	first.AwaitAttention(standby.Dir.OwnKey() + " is not the same as the leader's")
}

func TestMachineThatMissedAReplacementMakesAMajorityWithTheNewOne(t *testing.T) {
	t.Parallel()
	g := harness.StartGroup(t, 3, harness.OneQueue)
	lost, replaced, absent := g.Machines[0], g.Machines[1], g.Machines[2]
	require.NoError(t, absent.Stop())
	g.Join(harness.NewManager(t, ""))
	// Join restarts the new machine, and there is no majority meanwhile. So any of the three may lead now.
	if g.Leader(3) == g.IndexOf(replaced) {
		lost, replaced = replaced, lost
	}
	lost.Barge("replica", "remove", g.NameOf(replaced))
	status, err := replaced.Exit()
	require.NoError(t, err)
	require.Equal(t, 1, status)
	lost.PutEach("0", "1")
	lost.Destroy()

	absent.MustStart()
	absent.AwaitReplica("R4", func(r admin.ReplicaStatus) bool { return r.Role == admin.Leader })
	requireNumbers(t, absent, 2)
}
