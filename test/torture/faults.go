package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
	"github.com/bargemq/barge/test/torture/check"
)

// A kind of fault is named by its flag.
type kind struct {
	name  string
	usual uint
	help  string
	// slow ones wait out a deadline of Barge's, so every site has them at once.
	slow bool
	// do calls landed once the damage is done, and then does no more than a machine would by itself.
	do func(f *fault, ctx context.Context) error
}

var kinds = []kind{
	{"kills", 5000, "SIGKILLs of a process of any kind", false, (*fault).kill},
	{"power-cuts", 200, "losses of a site's power", false, (*fault).cutPower},
	{"recovery-kills", 100, "SIGKILLs of qmgr, each with another while it recovers", false, (*fault).killTwice},
	{"freezes", 200, "SIGSTOPs of a process of any kind, with a SIGCONT soon after", false, (*fault).freeze},
	{"hangs", 9, "SIGSTOPs of a child that are left to the supervisor", true, (*fault).hang},
	{"link-cuts", 300, "connections broken at a random byte", false, (*fault).cutLink},
	{"link-stalls", 9, "connections that fall silent", true, (*fault).stallLink},
	{"full-disks", 20, "disks filled until puts are refused", false, (*fault).fillDisk},
	{check.FailedSync, 50, "syncs that fail with EIO", false, (*fault).failSync},
	{"queue-removals", 50, "removals of a control queue", false, (*fault).removeControlQueue},
	{"client-kills", 1000, "SIGKILLs of a producer or a consumer", false, (*fault).killClient},
}

// A fault is one of a kind, at one machine.
type fault struct {
	kind
	turn   int // among those of its kind
	random *rand.Rand

	at      *machine
	traffic *traffic
	landed  func()
	doomed  []admin.Process
	record  check.Fault
}

// doom notes that the fault ends these processes.
func (f *fault) doom(processes ...admin.Process) {
	for _, p := range processes {
		if f.doomed = append(f.doomed, p); p.Role == admin.RoleQmgr {
			f.record.Crashes++
		}
	}
}

// victim takes the roles in turn, so that even a few faults meet them all.
func (f *fault) victim(roles ...admin.Role) admin.Process {
	role := roles[f.turn%len(roles)]
	f.record.Process = string(role)
	found := slices.DeleteFunc(slices.Clone(f.at.processes), func(p admin.Process) bool { return p.Role != role })
	return found[f.random.IntN(len(found))]
}

// qmgr and chanmgr have the most to get wrong.
var anyRole = []admin.Role{admin.RoleQmgr, admin.RoleChanmgr, admin.RoleSupervisor, admin.RoleListener, admin.RoleQmgr, admin.RoleChanmgr}

// catchInSync waits until a write is in the page cache and its sync is not, and then long
// enough for any early word of it to get out. It gives up if the site has nothing to write.
func (f *fault) catchInSync() {
	caught := f.at.syncs.hold()
	f.traffic.probe() // so that even a producer whose route is full has a put in that write
	select {
	case <-caught:
		time.Sleep(time.Duration(f.random.Int64N(int64(10 * time.Millisecond))))
	case <-time.After(50 * time.Millisecond):
	}
}

func (f *fault) perhapsCatchInSync() {
	if f.random.IntN(2) == 0 {
		f.catchInSync()
	}
}

// kill takes a site's roles in shuffled rounds. A supervisor that lived longer would pause longer before each restart.
func (f *fault) kill(ctx context.Context) error {
	if len(f.at.unkilled) == 0 {
		for _, i := range f.random.Perm(len(anyRole)) {
			f.at.unkilled = append(f.at.unkilled, anyRole[i])
		}
	}
	p := f.victim(f.at.unkilled[0])
	f.at.unkilled = f.at.unkilled[1:]
	return f.killOne(ctx, p)
}

func (f *fault) killOne(ctx context.Context, p admin.Process) error {
	f.perhapsCatchInSync()
	err := f.at.Signal(p, syscall.SIGKILL)
	if f.landed(); err != nil {
		return err
	}
	if p.Role != admin.RoleSupervisor {
		f.doom(p)
		return site.AwaitGone(ctx, f.doomed)
	}
	f.doom(f.at.processes...)
	if _, err := f.at.Exit(); err != nil {
		return err
	}
	return f.at.Start(ctx) // while its children may still be there
}

// killClient takes producers and consumers by turns, and starts the program again.
func (f *fault) killClient(ctx context.Context) error {
	producer := f.turn%2 == 0
	found := slices.DeleteFunc(slices.Clone(f.traffic.processes), func(p *process) bool {
		return p.at != f.at || p.mortal == nil || p.waitsItsTurn() != producer
	})
	victim := found[f.random.IntN(len(found))]
	f.perhapsCatchInSync()
	err := victim.end(syscall.SIGKILL)
	f.landed()
	if err != nil {
		return err
	}
	if producer {
		f.record.Process = "producer"
		return victim.start()
	}
	f.record.Process = "consumer"
	if err := f.at.awaitNoConsumer(ctx, victim.mortal.Name); err != nil {
		return err
	}
	return victim.start()
}

func (f *fault) killTwice(ctx context.Context) error {
	f.catchInSync()
	first := f.victim(admin.RoleQmgr)
	f.doom(first)
	if err := f.at.Kill(ctx, first); err != nil {
		return err
	}
	f.traffic.pause()
	// Recovery syncs before it serves, so the next cannot get past that.
	second := first
	if err := site.Until(ctx, func() error {
		processes, err := f.at.Processes(ctx)
		if err != nil {
			return err
		} else if second = qmgrOf(processes); second.PID == 0 || second.PID == first.PID {
			return errors.New("qmgr has not been started again")
		}
		return nil
	}); err != nil {
		return err
	}
	time.Sleep(time.Duration(f.random.Int64N(int64(40 * time.Millisecond))))
	f.doom(second)
	return f.at.Kill(ctx, second)
}

func (f *fault) cutPower(ctx context.Context) error {
	f.perhapsCatchInSync()
	f.doom(f.at.processes...)
	err := f.at.powerOff(ctx)
	f.record.End, f.record.Reboot = f.traffic.now(), true
	if f.landed(); err != nil {
		return err
	}
	return f.at.Start(ctx)
}

func (f *fault) freeze(context.Context) error {
	p := f.victim(anyRole...)
	err := f.at.Signal(p, syscall.SIGSTOP)
	f.landed()
	time.Sleep(time.Duration(f.random.Int64N(int64(200 * time.Millisecond))))
	return errors.Join(err, f.at.Signal(p, syscall.SIGCONT))
}

func (f *fault) hang(ctx context.Context) error {
	p := f.victim(admin.RoleQmgr, admin.RoleChanmgr, admin.RoleListener)
	f.doom(p)
	err := f.at.Signal(p, syscall.SIGSTOP)
	if f.landed(); err != nil {
		return err
	}
	return site.AwaitGone(ctx, f.doomed)
}

func (f *fault) cutLink(ctx context.Context) error {
	f.at.link.cutting.Store(true)
	f.landed()
	return site.Until(ctx, func() error {
		if f.at.link.cutting.Load() {
			return errors.New("nothing crosses the link")
		}
		return nil
	})
}

func (f *fault) stallLink(context.Context) error {
	f.at.link.era.Add(1)
	return nil
}

// fillDisk also wants the manager to give up what it holds, half the time through a kill, with the disk still full.
func (f *fault) fillDisk(ctx context.Context) error {
	if err := f.at.disk.fill(); err != nil {
		return err
	}
	ballast := f.traffic.ballast[f.at.name]
	var err error
	for n := 0; err == nil && n < 1000; n++ { // several times what the disk could hold
		err = ballast.put(ctx, 200<<10)
	}
	if f.landed(); !errors.Is(err, client.ErrNoSpace) {
		return errors.Join(errors.New("a put was not refused for want of space"), err)
	}
	if f.turn%2 == 0 {
		f.doom(qmgrOf(f.at.processes))
		if err := f.at.Kill(ctx, f.doomed[0]); err != nil {
			return err
		}
	}
	return errors.Join(ballast.empty(ctx), f.at.disk.free())
}

// failSync fails only one, so a qmgr that tried again would be told that all is well.
func (f *fault) failSync(ctx context.Context) error {
	f.doom(qmgrOf(f.at.processes))
	f.at.syncs.failNext.Store(true)
	f.landed()
	ballast := f.traffic.ballast[f.at.name]
	if err := site.Until(ctx, func() error { return ballast.put(ctx, 100) }); err != nil { // so that there is a sync
		return err
	}
	if err := site.AwaitGone(ctx, f.doomed); err != nil {
		return fmt.Errorf("after a failed sync: %w", err)
	}
	return ballast.empty(ctx)
}

func (f *fault) removeControlQueue(ctx context.Context) error {
	queue, err := f.at.ControlQueue()
	if err == nil {
		err = queue.Remove()
	}
	if f.landed(); err != nil {
		return err
	}
	return site.Until(ctx, func() error { _, err := f.at.ControlQueue(); return err })
}
