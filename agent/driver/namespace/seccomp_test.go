package namespace

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"holdco/agent/driver/drivertest"
	"holdco/api"
	"holdco/internal/sockfilter"
)

// verdict runs the filter on a system call, given as its number and arguments. x/net's BPF interpreter reads words big-endian.
func verdict(t *testing.T, arch uint32, call ...uint32) uint32 {
	t.Helper()
	vm, err := bpf.NewVM(seccompProgram())
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[sockfilter.LoadNumber.Off:], call[0])
	binary.BigEndian.PutUint32(data[sockfilter.LoadArch.Off:], arch)
	for i, arg := range call[1:] {
		binary.BigEndian.PutUint32(data[offsetArgs+8*i:], arg)
	}
	result, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(result)
}

func TestFilter(t *testing.T) {
	const x32 = 0x40000000
	for want, calls := range map[unix.Errno][][]uint32{
		0: {
			{unix.SYS_READ}, {unix.SYS_CLONE, unix.CLONE_VM | unix.CLONE_THREAD}, {unix.SYS_IOCTL, 0, unix.TCGETS},
			{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_CLOEXEC}, {unix.SYS_SOCKET, unix.AF_UNIX},
			{unix.SYS_SOCKET, unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDP},
			{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE}, {unix.SYS_SOCKETPAIR, unix.AF_UNIX},
		},
		unix.EPERM: {
			{unix.SYS_UMOUNT2}, {unix.SYS_PTRACE}, {unix.SYS_BPF}, {unix.SYS_SETNS},
			{unix.SYS_CLONE, unix.CLONE_NEWUSER}, {unix.SYS_CLONE, unix.CLONE_NEWNET | unix.CLONE_VM},
			{unix.SYS_IOCTL, 0, unix.TIOCSTI}, {unix.SYS_PERSONALITY, 0x0040000},
		},
		unix.ENOSYS: {
			{unix.SYS_CLONE3}, {unix.SYS_IO_URING_SETUP}, {unix.SYS_KEYCTL}, {unix.SYS_FSOPEN},
			{unix.SYS_VMSPLICE}, {x32 | unix.SYS_READ}, {9999},
		},
		unix.EAFNOSUPPORT: {
			{unix.SYS_SOCKET, unix.AF_VSOCK}, {unix.SYS_SOCKET, unix.AF_PACKET}, {unix.SYS_SOCKET, unix.AF_ALG},
			{unix.SYS_SOCKETPAIR, unix.AF_TIPC},
		},
		unix.EPROTONOSUPPORT: {
			{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER},
			{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP}, {unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_SEQPACKET},
		},
	} {
		action := unix.SECCOMP_RET_ERRNO | uint32(want)
		if want == 0 {
			action = unix.SECCOMP_RET_ALLOW
		}
		for _, call := range calls {
			if got := verdict(t, auditArch, call...); got != action {
				t.Errorf("call %v gave %#x, want %#x", call, got, action)
			}
		}
	}
	if got := verdict(t, unix.AUDIT_ARCH_I386, unix.SYS_READ); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("a call of another architecture gave %#x", got)
	}
}

func TestEachCallIsAsListedAndListedOnce(t *testing.T) {
	byArgument := []uint32{unix.SYS_IOCTL, unix.SYS_CLONE, unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_PERSONALITY}
	seen := map[uint32]bool{}
	for _, call := range slices.Concat(byArgument, allowedCalls, archCalls, refusedCalls, sockfilter.InitCalls) {
		if seen[call] {
			t.Errorf("call %d is listed twice", call)
		}
		seen[call] = true
	}
	for call := range uint32(1024) {
		want := uint32(unix.SECCOMP_RET_ALLOW)
		if slices.Contains(refusedCalls, call) {
			want = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
		} else if !seen[call] {
			want = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
		}
		if got := verdict(t, auditArch, call); got != want && !slices.Contains(byArgument, call) {
			t.Errorf("call %d gave %#x, want %#x", call, got, want)
		}
	}
}

// TestFilterIsInForce makes harmless calls in a real sandbox. Without the filter, each would give a different result.
func TestFilterIsInForce(t *testing.T) {
	if os.Args[0] == drivertest.HelperPath {
		for _, call := range sockfilter.InitCalls {
			// InitCalls are for init alone, so a command must get EPERM. Except for the mount calls, only the filter would cause that error.
			if _, _, errno := unix.Syscall6(uintptr(call), 0, 0, 0, 0, 0, 0); errno != unix.EPERM {
				t.Fatalf("init's call %d gave a command %v", call, errno)
			}
		}
		_, _, unlisted := unix.Syscall(unix.SYS_VMSPLICE, ^uintptr(0), 0, 0)
		_, packet := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0)
		fmt.Printf("%v, %v, %v, %v\n", unix.Unshare(0), unlisted, packet, unix.Sethostname([]byte("renamed")))
		return
	}
	sb := drivertest.NewBench(t, subject).Start(t, &api.Profile{Permit: []string{"workspace-exec"}})
	sb.InstallHelper(t)
	want := fmt.Sprintf("%v, %v, %v, %v\n", unix.EPERM, unix.ENOSYS, unix.EAFNOSUPPORT, unix.EPERM)
	if got := sb.Sh(t, drivertest.HelperPath+" -test.run=TestFilterIsInForce"); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
