//go:build full

// Bareinit is the init process of the plain VM with which the benchmarks compare Holdco's VMs. It only mounts the image's root and
// runs a command for the host. It has no network, limits or rules, and is never shipped.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/vmboot"
)

// port is the vsock port that bench/barevm_test.go dials.
const port = 1024

func main() {
	fmt.Fprintln(os.Stderr, "bareinit:", serve())
	vmboot.Halt()
}

func serve() error {
	if err := vmboot.Boot(""); err != nil {
		return err
	}
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: port})
	}
	if err == nil {
		err = unix.Listen(listener, 1)
	}
	for err == nil {
		var conn int
		if conn, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC); err == nil {
			err = answer(conn)
		}
		if errors.Is(err, unix.EINTR) {
			err = nil
		}
	}
	return err
}

// answer reads a line, and runs the image's echo to send it back. An empty line is answered directly, to show that init is up.
func answer(conn int) error {
	file := os.NewFile(uintptr(conn), "host")
	defer file.Close()
	line, err := bufio.NewReader(file).ReadString('\n')
	if err == nil && line == "\n" {
		_, err = file.WriteString(line)
	} else if err == nil {
		_, err = syscall.ForkExec("/bin/echo", []string{"echo", "-n", line}, &syscall.ProcAttr{Files: []uintptr{0, uintptr(conn), 2}})
	}
	return err
}
