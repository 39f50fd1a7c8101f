package namespace

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/sockfilter"
)

// ContainersArg is an argument of InitCommand, given if the profile permits containers.
const ContainersArg = "containers"

const containerPids = 8192

// containerCalls are what a container runtime needs beyond allowedCalls.
var containerCalls = []uint32{
	unix.SYS_CLONE, unix.SYS_SETNS, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_SETDOMAINNAME,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_SYNCFS,
}

// forContainers changes a jail's spec so that its root can run containers. It adds what runtimes need to the seccomp allow list.
func forContainers(s *keeper.Spec, p *api.Profile) (err error) {
	s.Args, s.User, s.Superuser, s.Nested, s.Containers = append(s.Args, ContainersArg), 0, false, true, true
	s.Limits.Pids = cmp.Or(p.GetPids(), containerPids) + channel.InitThreads
	s.Root = append(s.Root, keeper.Entry{Kind: keeper.Folder, Path: "/sys"}, keeper.Entry{Kind: keeper.Link, Path: "/var/run", Source: "/run"},
		keeper.Entry{Kind: keeper.Scratch, Path: "/var/lib", Exec: true}, keeper.Entry{Kind: keeper.Scratch, Path: "/var/log"},
		keeper.Entry{Kind: keeper.Scratch, Path: "/run/containerd", Exec: true})
	// Allow netfilter sockets. That rule loads the call's arguments, so it ends by reloading the call's number for the later rules.
	netfilter := slices.Concat(argument(2), when(unix.NETLINK_NETFILTER, allow))
	first := when(unix.SYS_SOCKET, slices.Concat(argument(0), when(unix.AF_NETLINK, netfilter...), only(sockfilter.LoadNumber))...)
	for _, call := range containerCalls {
		first = append(first, when(call, allow)...)
	}
	s.Seccomp, err = seccompFilter(first...)
	return err
}
