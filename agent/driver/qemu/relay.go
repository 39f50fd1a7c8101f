package qemu

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// RelayCommand is the command of holdco-guest that must lead to RelayMain.
const RelayCommand = "qemu-relay"

// trunkFD is where QEMU finds the host's end of the guest's serial port.
const trunkFD = 3

// RelayMain is the first process in QEMU's jail. It starts QEMU, and carries each channel over the
// serial port. A port is one stream of bytes that never shows where an agent died and the next began, so
// its end must be held by something that lasts as long as the VM.
func RelayMain(args []string) int {
	fmt.Fprintln(os.Stderr, relay(args))
	return 1
}

func relay(args []string) error {
	if os.Getpid() != 1 || len(args) == 0 {
		return errors.New("the relay runs only in a jail that Holdco's agent has made")
	}
	// QEMU has the same user, and is under a seccomp filter that this process is not.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	inherited := os.NewFile(keeper.ChannelFD, "channel")
	l, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return err
	}
	trunk, far, err := keeper.SocketPair()
	if err != nil {
		return err
	}
	process, err := os.StartProcess(args[0], args, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, trunkFD: far}})
	if err := errors.Join(err, far.Close()); err != nil {
		return err
	}
	go func() {
		if err := channel.Carry(trunk, l); err != nil {
			fmt.Fprintln(os.Stderr, "the guest garbled its serial port:", err)
			_ = process.Kill() // it may have just ended
		}
	}()
	how, err := process.Wait()
	if err != nil {
		return err
	}
	return fmt.Errorf("QEMU ended with %s", how)
}
