// Init runs only in tests, as the first process of the emulated KVM host. It runs the one job that package
// kvmhost left on its disk, and halts.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"holdco/internal/testenv/kvmhost/job"
	"holdco/internal/vmboot"
)

// prepare sets the host up as a Linux distribution would: it loads kernel modules, and lets users other than root open the devices.
const prepare = `set -e
modprobe -a kvm_amd tun veth nf_tables nft_chain_nat nft_redir nft_ct nft_reject_ipv4
chown :36 /dev/kvm
chmod 660 /dev/kvm
chmod 666 /dev/net/tun
ip link set lo up
echo '127.0.0.1 localhost' >/etc/hosts
echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "kvmhost:", err)
	}
	vmboot.Halt()
}

func run() error {
	if err := vmboot.Boot(""); err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 16}); err != nil {
		return err
	}
	text, err := os.ReadFile(job.File)
	if err != nil {
		return err
	}
	var j job.Job
	if err := json.Unmarshal(text, &j); err != nil {
		return err
	}
	setup := exec.Command("/bin/sh", "-c", prepare)
	setup.Env, setup.Stdout, setup.Stderr = j.Env, os.Stderr, os.Stderr
	if err := setup.Run(); err != nil {
		return fmt.Errorf("preparing the host: %w", err)
	}
	output, err := openPort(job.OutputPort)
	if err != nil {
		return err
	}
	test, err := os.StartProcess(j.Args[0], j.Args, &os.ProcAttr{Dir: j.Dir, Env: j.Env, Files: []*os.File{os.Stdin, output, output}})
	if err != nil {
		return err
	}
	status, err := reapUntil(test.Pid)
	if err != nil {
		return err
	}
	result, err := openPort(job.StatusPort)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(result, uint32(status))
	return errors.Join(err, drain(output), drain(result))
}

func openPort(number int) (*os.File, error) {
	port, err := os.OpenFile(fmt.Sprint("/dev/ttyS", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	_, err = term.MakeRaw(int(port.Fd()))
	return port, err
}

func drain(port *os.File) error { return unix.IoctlSetInt(int(port.Fd()), unix.TCSBRK, 1) }

// reapUntil waits for the process pid to exit, and returns its status. Meanwhile it reaps orphaned processes, as any init must.
func reapUntil(pid int) (unix.WaitStatus, error) {
	for {
		var status unix.WaitStatus
		got, err := unix.Wait4(-1, &status, 0, nil)
		if got == pid || (err != nil && !errors.Is(err, unix.EINTR)) {
			return status, err
		}
	}
}
