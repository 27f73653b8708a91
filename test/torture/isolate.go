package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The campaign has namespaces of its own. When their first process ends, however it does,
// the kernel ends the rest, and with them go the mounts, loop devices and System V queues.

// insideVariable tells the program that it is within them.
const insideVariable = "BARGE_TORTURE_INSIDE"

var errInterrupted = errors.New("interrupted")

// isolate runs this program again in new namespaces, with further flags.
func isolate(flags ...string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	runtime.LockOSThread() // the parent-death signal follows the thread
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append(os.Args[1:], flags...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
		Unshareflags: unix.CLONE_NEWNS, // which also makes every mount private
		Pdeathsig:    syscall.SIGKILL,
		Setsid:       true,
	}
	if err := cmd.Run(); ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return fmt.Errorf("the campaign did not finish: %w", err)
	}
	return nil
}

// beInit runs the campaign, and reaps the children of the supervisors that it kills.
func beInit() error {
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return os.NewSyscallError("mount /proc", err)
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot bring up the loopback interface: %w", err)
	}
	campaign, err := os.StartProcess("/proc/self/exe", os.Args, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	for err == nil || errors.Is(err, unix.EINTR) {
		var status unix.WaitStatus
		var pid int
		if pid, err = unix.Wait4(-1, &status, 0, nil); pid == campaign.Pid {
			os.Exit(status.ExitStatus())
		}
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
