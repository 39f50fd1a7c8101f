package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/pipe"
)

// RelayCommand is the command of holdco-guest that runs RelayMain. Its first argument is "0" or "3": the descriptor on which the
// program expects the one stream that carries all channels. The program and its arguments follow.
const RelayCommand = "relay"

// RelayMain is the jailed program for QEMU and gVisor, whose guests have only one stream to the outside. It starts the real
// program, and multiplexes the channels over that stream (see channel.Carry). The agent can't hold the stream itself, because
// after a restart the guest could not tell where the old agent's bytes ended and the new agent's began.
func RelayMain(args []string) int {
	fmt.Fprintln(os.Stderr, relay(args))
	return 1
}

func relay(args []string) error {
	if os.Getpid() != 1 || len(args) < 2 {
		return errors.New("the relay runs only in a jail that Holdco's agent has made")
	}
	// The program runs as the same user. Keep it out of this process's memory, since this process has no seccomp filter.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	inherited := os.NewFile(ChannelFD, "channel")
	l, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return err
	}
	trunk, far, err := pipe.ForChild()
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
