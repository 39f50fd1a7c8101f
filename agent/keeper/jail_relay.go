package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// RelayCommand is the command of holdco-guest that must lead to RelayMain. Its arguments are "0" or "3",
// the descriptor on which a program expects the trunk, and then that program and its own.
const RelayCommand = "relay"

// RelayMain is the first process of a jail that has Channel. It starts a program whose guest has only one
// stream to the outside, and carries each channel over that. A stream never shows where an agent died and
// the next began, so its end must be held by something that lasts as long as the guest.
func RelayMain(args []string) int {
	fmt.Fprintln(os.Stderr, relay(args))
	return 1
}

func relay(args []string) error {
	if os.Getpid() != 1 || len(args) < 2 {
		return errors.New("the relay runs only in a jail that Holdco's agent has made")
	}
	// The program has the same user, and is under a seccomp filter that this process is not.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	inherited := os.NewFile(ChannelFD, "channel")
	l, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return err
	}
	trunk, far, err := socketPair()
	if err != nil {
		return err
	}
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr, far}
	if args[0] == "0" {
		files = []*os.File{far, os.Stdout, os.Stderr}
	}
	process, err := os.StartProcess(args[1], args[1:], &os.ProcAttr{Files: files})
	if err := errors.Join(err, far.Close()); err != nil {
		return err
	}
	go func() {
		if err := channel.Carry(trunk, l); err != nil {
			fmt.Fprintln(os.Stderr, "the guest garbled its channel:", err)
			_ = process.Kill() // it may have just ended
		}
	}()
	how, err := process.Wait()
	if err != nil {
		return err
	}
	if status, ok := how.Sys().(interface{ Signal() unix.Signal }); ok && status.Signal() == unix.SIGKILL || how.ExitCode() == 128+int(unix.SIGKILL) {
		return fmt.Errorf("%s was killed, as happens when a sandbox or its host is out of memory", args[1])
	}
	return fmt.Errorf("%s ended with %s", args[1], how)
}
