package kubenode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"holdco/office/guestcmd"

	"golang.org/x/sys/unix"
)

const (
	// The node fails when one of its programs exits maxExits times without once running for stableAfter.
	maxExits    = 3
	stableAfter = 2 * time.Minute
	maxLog      = 2 << 20
)

// node sets up the sandbox as a Kubernetes node, and supervises the node's programs.
type node struct {
	// Data is a folder on a file system that can hold the layers of containers.
	Data string
	// Reserved is how many bytes of the machine's memory pods may not use.
	Reserved int64
	// SharesKernel says that the sandbox runs on the host's kernel, and is not a VM.
	SharesKernel bool
	failed       chan error
}

// runNode boots Kubernetes and keeps it running. It returns only when the node has failed.
func runNode(podMemory int64) error {
	n := &node{failed: make(chan error, 1)}
	boot := n.bootUpstream
	if _, err := exec.LookPath("k3s"); err == nil {
		boot = n.bootK3s
	}
	if err := n.prepare(podMemory); err != nil {
		return err
	}
	credentials, err := boot()
	if err != nil {
		return err
	}
	text, err := json.Marshal(credentials)
	if err = errors.Join(err, os.WriteFile(credentialsFile, text, 0o600)); err != nil {
		return err
	}
	return <-n.failed
}

func (n *node) prepare(podMemory int64) error {
	var machine unix.Sysinfo_t
	var disk unix.Statfs_t
	users, err := os.ReadFile("/proc/self/uid_map")
	if err := errors.Join(err, unix.Sysinfo(&machine), unix.Statfs(stateDir, &disk)); err != nil {
		return err
	}
	// Only the kernel's initial user namespace maps all 4294967295 ids. A sandbox with a smaller map is not a VM.
	n.Data, n.SharesKernel = stateDir+"/data", !strings.Contains(string(users), "4294967295")
	n.Reserved = max(0, int64(machine.Totalram)*int64(machine.Unit)-podMemory)
	if disk.Type == unix.OVERLAYFS_SUPER_MAGIC {
		// Containers need overlay file systems, which can't be stored on the VM's root, itself an overlay. So mount the VM's disk
		// for them.
		const under = stateDir + "/disk"
		if err := errors.Join(os.Mkdir(under, 0o700), unix.Mount("/dev/vdb", under, "ext4", unix.MS_NOATIME, "")); err != nil {
			return fmt.Errorf("mounting the VM's disk: %w", err)
		}
		n.Data = under + "/kubernetes"
	}
	if n.SharesKernel {
		// Use a new tmpfs, because the flags of the sandbox's existing mounts are locked, and runc fails if it can't change them.
		if err := errors.Join(os.Mkdir(n.Data, 0o755), unix.Mount("data", n.Data, "tmpfs", 0, "mode=755")); err != nil {
			return fmt.Errorf("mounting a place for containers: %w", err)
		}
		if err := vacateCgroup(); err != nil {
			return fmt.Errorf("making room for the cgroups of pods: %w", err)
		}
	}
	return errors.Join(os.MkdirAll(n.Data, 0o755), os.NewSyscallError("sharing mounts", unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, "")))
}

// vacateCgroup moves all processes into a child cgroup, so that pods can have limits. In cgroup version 2, a cgroup can limit
// its children only if it holds no processes itself.
func vacateCgroup() error {
	const root = "/sys/fs/cgroup/"
	var mounted unix.Statfs_t
	if err := unix.Statfs(root, &mounted); err != nil || mounted.Type != unix.CGROUP2_SUPER_MAGIC {
		return err
	}
	processes, err := os.ReadFile(root + "cgroup.procs")
	if err := errors.Join(err, os.Mkdir(root+"node", 0o755)); err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(string(processes)) {
		// The process may have ended. Any other failure shows in the next write.
		_ = os.WriteFile(root+"node/cgroup.procs", []byte(pid), 0)
	}
	return os.WriteFile(root+"cgroup.subtree_control", []byte("+cpu +memory +pids"), 0)
}

// supervise runs a program in the background, and restarts it when it exits.
func (n *node) supervise(program string, args ...string) {
	log := logFile(filepath.Join(logDir, program+".log"))
	go func() {
		for exits := 1; ; exits++ {
			cmd, began := exec.Command(program, args...), time.Now()
			cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, time.Second
			cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			err := cmp.Or(cmd.Run(), errors.New("exit status 0"))
			if time.Since(began) > stableAfter {
				exits = 0
			}
			if exits == maxExits {
				n.failed <- fmt.Errorf("%s keeps ending (%w). The end of its log:\n%s", program, err, tail(string(log), 4000))
				return
			}
			time.Sleep(time.Second)
		}
	}()
}

// logFile is the path of a log that is emptied when it exceeds maxLog bytes.
type logFile string

func (path logFile) Write(p []byte) (int, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(string(path)); err == nil && info.Size() > maxLog {
		flags |= os.O_TRUNC
	}
	if f, err := os.OpenFile(string(path), flags, 0o600); err == nil {
		_, _ = f.Write(p) // Ignore an error, since a full disk must not end the program that is logging.
		f.Close()
	}
	return len(p), nil
}

// await polls until done returns true or the node fails. It has no timeout, because the host has one.
func (n *node) await(done func() bool) error {
	for !done() {
		select {
		case err := <-n.failed:
			return err
		case <-time.After(5 * pollInterval):
		}
	}
	return nil
}

func apiReady(c guestcmd.KubeCredentials) bool {
	config, err := c.TLS()
	if err != nil {
		return false
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get("https://" + guestcmd.KubeAPI + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// runCommand runs a program, and returns its output in the error if it fails.
func runCommand(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%.2000s", program, strings.Join(args, " "), err, out)
	}
	return nil
}
