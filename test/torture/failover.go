package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// groupKinds strike the replicated site. They come one at a time, and their machine is at first the leader.
var groupKinds = []kind{
	{"leader-kills", 560, "SIGKILLs of the leader's qmgr, or of all its processes", false, (*fault).killLeader},
	{"handovers", 160, "planned handovers", false, (*fault).handOver},
	{"leader-power-cuts", 130, "losses of the leader's power", false, (*fault).cutLeadersPower},
	{"blackouts", 40, "losses of every replica's power at once", false, (*fault).blackOut},
	{"partitions", 40, "leaders cut off from everything", false, (*fault).isolate},
	{"one-way-partitions", 30, "leaders whose packets are lost, to or from the other replicas", false, (*fault).deafen},
	{"frozen-leaders", 30, "SIGSTOPs of a whole leader, until another serves", false, (*fault).freezeLeader},
	{"stalled-disks", 8, "leaders whose syncs never end, until another serves", false, (*fault).stallDisk},
	{"full-replicas", 8, "disks filled under one follower, or under both", false, (*fault).fillFollowers},
	{"damaged-replicas", 24, "followers whose files are spoilt, cut, removed or rolled back", false, (*fault).damage},
	{"replacements", 16, "followers removed and joined afresh, while the leader is killed", false, (*fault).replace},
	{"replica-kills", 1000, "SIGKILLs of a process that does not lead", false, (*fault).killBesideLeader},
	{"follower-power-cuts", 100, "losses of a follower's power", false, (*fault).cutFollowersPower},
	{"replica-client-kills", 200, "SIGKILLs of a client of the group", false, (*fault).killGroupsClient},
}

// runAt calls over once the fault is, and returns when the group is whole again. So traffic goes on through a failover.
func (f *fault) runAt(ctx context.Context, g *group, over func()) error {
	leader, err := g.settle(ctx)
	// To a client, the loss of the leader or of the follower that relays it is a crash of the site.
	f.record = check.Fault{Kind: f.name, Site: replicatedSite, Start: f.traffic.now(), Crashes: 1}
	if err == nil {
		f.aimAt(leader)
		err = f.do(f, ctx)
		f.landed()
	}
	over()
	if err == nil {
		_, err = g.settle(ctx)
	}
	f.record.End = f.traffic.now()
	f.traffic.write(check.Event{Fault: &f.record})
	if err != nil {
		return fmt.Errorf("%s at %s: %w", f.name, f.record.Start, err)
	}
	return nil
}

func (f *fault) aimAt(m *machine) {
	f.at = m
	f.landed = m.syncs.release
}

func (f *fault) aMoment(longest time.Duration) {
	time.Sleep(time.Duration(f.random.Int64N(int64(longest))))
}

func (f *fault) follower() *machine { return f.at.group.others(f.at)[f.random.IntN(groupSize-1)] }

// catchAnyInSync stops the syncs of the leader or of its followers, so that an entry is on only some disks.
func (f *fault) catchAnyInSync() {
	switch f.random.IntN(3) {
	case 0:
		f.catchInSync()
	case 1:
		followers := f.at.group.others(f.at)
		for _, m := range followers {
			m.syncs.hold()
		}
		f.landed = func() {
			for _, m := range followers {
				m.syncs.release()
			}
		}
		f.traffic.probe()
		f.aMoment(30 * time.Millisecond)
	}
}

func (f *fault) killLeader(ctx context.Context) error {
	f.catchAnyInSync()
	if f.turn%4 > 0 {
		f.record.Process = string(admin.RoleQmgr)
		return f.at.Kill(ctx, qmgrOf(f.at.processes))
	}
	f.record.Process = "whole machine"
	err := f.at.SignalAll(syscall.SIGKILL)
	f.landed()
	if _, exitErr := f.at.Exit(); errors.Join(err, exitErr) != nil {
		return errors.Join(err, exitErr)
	}
	return errors.Join(f.at.group.awaitSuccessor(ctx, f.at), f.at.Start(ctx))
}

// killBesideLeader leaves the leader's qmgr alone, and the supervisor that it would not outlive.
func (f *fault) killBesideLeader(ctx context.Context) error {
	if f.turn%5 < 2 {
		return f.killOne(ctx, f.victim(admin.RoleChanmgr, admin.RoleListener))
	}
	f.aimAt(f.follower())
	return f.killOne(ctx, f.victim(admin.RoleQmgr, admin.RoleSupervisor, admin.RoleQmgr, admin.RoleListener))
}

func (f *fault) cutFollowersPower(ctx context.Context) error {
	f.aimAt(f.follower())
	return f.cutPower(ctx)
}

// killGroupsClient aims at the first member, which stands for the site where its programs are concerned.
func (f *fault) killGroupsClient(ctx context.Context) error {
	f.aimAt(f.at.group.members[0])
	return f.killClient(ctx)
}

func (f *fault) handOver(ctx context.Context) error {
	if f.turn%4 > 0 {
		_, _ = f.follower().barge(nil, "replica", "handover") // a slow machine may make an election of it
		return nil
	}
	f.record.Process = "by a stop"
	return errors.Join(f.at.Stop(), f.at.Start(ctx))
}

func (f *fault) cutLeadersPower(ctx context.Context) error {
	f.catchAnyInSync()
	err := f.at.powerOff(ctx)
	f.landed()
	if err == nil && f.turn%2 == 0 {
		err = f.at.group.awaitSuccessor(ctx, f.at)
	}
	return errors.Join(err, f.at.Start(ctx))
}

// blackOut sometimes brings the leader back last, so that the others must have all that it confirmed.
func (f *fault) blackOut(ctx context.Context) error {
	g := f.at.group
	f.catchAnyInSync()
	var err error
	for _, m := range g.members {
		err = errors.Join(err, m.SignalAll(syscall.SIGKILL), m.disk.cutPower())
	}
	f.landed()
	for _, m := range g.members {
		err = errors.Join(err, m.reboot(ctx))
	}
	started := make(chan error)
	for _, m := range g.others(f.at) {
		go func() { started <- m.Start(ctx) }()
	}
	if f.turn%2 == 0 {
		err = errors.Join(err, g.awaitSuccessor(ctx, f.at))
	}
	return errors.Join(err, f.at.Start(ctx), <-started, <-started)
}

// meanwhile waits for another leader, and lets it work a little.
func (f *fault) meanwhile(ctx context.Context) error {
	err := f.at.group.awaitSuccessor(ctx, f.at)
	f.aMoment(time.Second)
	return err
}

func (f *fault) isolate(ctx context.Context) error {
	return errors.Join(f.at.host.unplug(), f.meanwhile(ctx), f.at.host.plugIn())
}

func (f *fault) deafen(ctx context.Context) (err error) {
	var mends []func() error
	for _, other := range f.at.group.others(f.at) {
		from, to := f.at.host, other.host
		if f.turn%2 == 0 {
			from, to = to, from
		}
		err = errors.Join(err, from.misdirect(to))
		mends = append(mends, func() error { return from.redirect(to) })
	}
	err = errors.Join(err, f.meanwhile(ctx))
	for _, mend := range mends {
		err = errors.Join(err, mend())
	}
	return err
}

// freezeLeader has it wake cut off, so that its own programs reach it before the news does.
func (f *fault) freezeLeader(ctx context.Context) error {
	err := errors.Join(f.at.SignalAll(syscall.SIGSTOP), f.at.host.unplug(), f.meanwhile(ctx))
	err = errors.Join(err, f.at.SignalAll(syscall.SIGCONT))
	f.aMoment(time.Second)
	return errors.Join(err, f.at.host.plugIn())
}

func (f *fault) stallDisk(ctx context.Context) error {
	f.catchInSync()
	return f.meanwhile(ctx)
}

// fillFollowers wants a majority that is full to refuse puts and still drain, and one that is not to go on.
func (f *fault) fillFollowers(ctx context.Context) (err error) {
	full := f.at.group.others(f.at)[:1+f.turn%2]
	for _, m := range full {
		err = errors.Join(err, m.disk.fill())
	}
	f.traffic.pause()
	ballast := f.traffic.ballast[replicatedSite]
	for n := 0; err == nil && n < 1000; n++ { // several times what the disk could hold
		err = ballast.put(ctx, 200<<10)
	}
	if !errors.Is(err, client.ErrNoSpace) {
		return errors.Join(errors.New("a put was not refused for want of space"), err)
	}
	err = ballast.empty(ctx)
	for _, m := range full {
		err = errors.Join(err, m.disk.free())
	}
	return err
}

func (f *fault) damage(ctx context.Context) error {
	m := f.follower()
	data := m.Dir.Data()
	if err := m.powerOff(ctx); err != nil {
		return err
	}
	segments, _ := filepath.Glob(data + "/*.log") // the pattern is sound
	var err error
	switch f.turn % 4 {
	case 0:
		f.record.Process = "spoilt"
		for _, path := range segments {
			err = errors.Join(err, f.spoil(path))
		}
	case 1:
		f.record.Process = "cut"
		err = os.Truncate(segments[f.random.IntN(len(segments))], f.random.Int64N(4096))
	case 2:
		f.record.Process = "wiped"
		err = os.RemoveAll(data)
	case 3:
		f.record.Process = "rolled back"
		err = f.rollBack(ctx, m)
	}
	return errors.Join(err, m.disk.sync(), m.Start(ctx))
}

// spoil flips a bit in each 4 KiB.
func (f *fault) spoil(path string) error {
	content, err := os.ReadFile(path)
	for block := range slices.Chunk(content, 4096) {
		block[f.random.IntN(len(block))] ^= 1
	}
	return errors.Join(err, os.WriteFile(path, content, 0o600))
}

// rollBack lets a machine that is off catch up, and then gives it its old files again.
func (f *fault) rollBack(ctx context.Context, m *machine) error {
	snapshot := m.runtimeDir + ".snapshot"
	if err := errors.Join(os.CopyFS(snapshot, os.DirFS(m.Dir.Data())), m.Start(ctx)); err != nil {
		return err
	}
	if _, err := m.group.settle(ctx); err != nil {
		return err
	}
	err := errors.Join(m.powerOff(ctx), os.RemoveAll(m.Dir.Data()))
	return errors.Join(err, os.CopyFS(m.Dir.Data(), os.DirFS(snapshot)), os.RemoveAll(snapshot))
}

func (f *fault) replace(ctx context.Context) error {
	m := f.follower()
	if err := m.powerOff(ctx); err != nil {
		return err
	}
	killed := make(chan error, 1)
	wait := time.Duration(f.random.Int64N(int64(600 * time.Millisecond)))
	go func() {
		time.Sleep(wait)
		killed <- site.Until(ctx, func() error { return f.at.killQmgr(ctx) })
	}()
	return errors.Join(m.group.add(ctx, m, f.at), <-killed)
}

func (m *machine) killQmgr(ctx context.Context) error {
	processes, err := m.AwaitRunning(ctx)
	if err != nil {
		return err
	}
	return m.Kill(ctx, qmgrOf(processes))
}
