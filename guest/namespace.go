package guest

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/sockfilter"
)

var errOneUser = errors.New("this sandbox has no root, because its host has only one user to give it; " +
	"run the host's agent as root, or use `isolation: vm`")

// ServeJailed is the init of a sandbox of the namespace driver, and returns only if it fails. It inherits a listener for channels and a
// writable descriptor of its root folder. It runs as the normal user, whose commands get neither descriptor, and only the capabilities
// that the profile lists. rootCaps is empty unless the profile permits root. If the profile permits containers, init runs as root
// instead, and root's commands have every capability.
func ServeJailed(listenerFD, rootFD int, rootCaps []uintptr, containers bool) error {
	unix.CloseOnExec(rootFD)
	file := os.NewFile(uintptr(listenerFD), "channel")
	l, err := net.FileListener(file)
	if err != nil {
		return fmt.Errorf("this command runs only as the init of a sandbox: %w", err)
	}
	file.Close()
	if err := clearInheritableCaps(); err != nil {
		return err
	}
	prestartThreads()
	config := Config{RootCaps: rootCaps, Writable: fmt.Sprint("/proc/self/fd/", rootFD), Roots: channel.HostRoots, Refused: sockfilter.InitCalls}
	if containers {
		config.RootCaps, config.Refused = nil, nil
	} else if len(rootCaps) == 0 {
		config.NoRoot = errRootNotPermitted
	} else if users, _ := os.ReadFile("/proc/self/uid_map"); bytes.Count(users, []byte("\n")) < 2 {
		config.NoRoot = errOneUser
	}
	return serve(config, func() (net.Listener, error) { return l, nil })
}

// clearInheritableCaps empties the inheritable capabilities of every thread, and with them the ambient ones.
func clearInheritableCaps() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return fmt.Errorf("dropping capabilities: %w; build holdco-guest with CGO_ENABLED=0", errno)
	}
	return nil
}

// prestartThreads makes the Go runtime start all the threads that init will need. The runtime keeps idle threads. It would
// crash if it needed a new one after a fork bomb had used up the sandbox's limit on processes.
func prestartThreads() {
	runtime.GOMAXPROCS(1)
	var locked, released sync.WaitGroup
	release := make(chan struct{})
	for range channel.InitThreads - 4 { // The runtime already has the other four.
		locked.Add(1)
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			<-release
		})
	}
	locked.Wait()
	close(release)
	released.Wait()
}
