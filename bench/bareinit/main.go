//go:build full

// Bareinit is the init of the baseline's VM: the least that reaches the image's root and runs a command for the host.
// It has no network, no limits and no gate, and is never shipped.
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

// port is that of bench/barevm_test.go.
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

// answer has the image's echo repeat a line. An empty one only asks whether init is there.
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
