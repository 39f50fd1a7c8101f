// Package keeper runs one program in a jail, under a small process, the keeper, that outlives the agent. A jail is a set of Linux
// namespaces and limits, and its program is a sandbox's init or a VMM. All of this code runs on a host: agent_*.go in the agent,
// keeper_*.go in the keeper, jail_*.go in the jail's first process, and the other files in more than one of those.
//
// An agent without root can't enter a sandbox's namespaces again after a restart, so the keeper holds them. It builds the jail's
// root folder and network, makes netguard's sockets and hands them out over a Unix socket, and keeps the end of the program's
// output. It is process 1 of a PID namespace around the jail, so the kernel kills the whole sandbox when the keeper exits.
//
// The keeper never interprets what the jailed program sends, and never maps the host's root user into a jail.
package keeper

import (
	"golang.org/x/sys/unix"
)

// The commands of holdco-guest that run Main and JailMain.
const (
	Command     = "keeper"
	JailCommand = "jail"
)

// Descriptors that the jailed program is given, if Spec.Init is set.
const (
	// ChannelFD listens on ChannelSocket.
	ChannelFD = 3
	// RootFD is a writable view of the jail's root folder, without the mounts below it. The root is otherwise read-only.
	RootFD = 4
)

// ChannelSocket is the socket, relative to Spec.Dir, on which the jailed program accepts channels.
const ChannelSocket = "keeper/channel.sock"

// RootCaps are the capabilities that Spec.Superuser gives a jail's root. They affect only the files and processes of the jail's two
// users.
var RootCaps = []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID}

// Spec describes a jail and the program in it.
type Spec struct {
	// Guest is the host's path of holdco-guest.
	Guest string
	// Dir is private to the sandbox. Start makes it if need be, and keeps its own files in Dir/keeper.
	Dir string
	// Tied makes the keeper kill the sandbox and remove Dir when the calling process ends.
	Tied bool

	// Args[0] is a full path in the jail. The program is process 1 there, with Env as its whole environment, and no input. It has only
	// the capabilities that the fields below give it, and no way to gain more.
	Args, Env []string
	// User is the program's user and group id inside the jail. On the host it runs as the caller's own user or, if the
	// caller is root, as a random user that is picked for this sandbox.
	User int
	// Init gives the program ChannelFD, RootFD, and the capabilities to set the host name, to mount, and to read its
	// children's memory. The program must not pass those on.
	Init bool
	// Channel gives the program ChannelFD alone.
	Channel bool
	// Superuser gives the jail a root user (id 0), and gives the program RootCaps. It works only if HasSuperuser returns true. On the
	// host, that root is just another random user with no privileges.
	Superuser bool
	// Caps are further capabilities for the program, which it may pass on.
	Caps []uintptr
	// Nested is for a program that builds a sandbox of its own, and so needs a whole /proc and new user
	// namespaces. User must be 0, and it has every capability within the jail's namespaces.
	Nested bool
	// Containers lets a Nested jail run containers. It gets 65,536 users, cgroups of its own, and a read-only /sys, which Root must list
	// as a Folder. Such a jail can make no user namespace. CheckContainers says whether the host supports this.
	Containers bool
	// Nice gives the whole jail the low CPU priority of commands. It is for gVisor, where the host can't tell commands from init.
	Nice bool
	// Seccomp is an optional filter for the program. A VMM usually installs its own.
	Seccomp []unix.SockFilter

	// Root lists everything in the jail's read-only root folder. Entries are made in order, with their parent folders.
	Root []Entry
	// Tap gives the program a tap device, capture.TapName, in a network namespace over which it has no capabilities.
	// Without Tap, the program gets its own network namespace with a configured veth.
	Tap    bool
	Limits Limits
}

// Limits bounds a jail. Zero asks for no limit, and CPUs and Memory are ignored unless Enforces lists them.
type Limits struct {
	CPUs float64
	// Memory and Scratch are in bytes. All entries of the kind Scratch share the Scratch limit, and their files count as memory.
	Memory, Scratch int64
	// Pids limits the number of processes and threads together.
	Pids int64
	// FileSize is the most bytes that the program can write to one file.
	FileSize int64
}

// Entry is one path in a jail.
type Entry struct {
	Kind Kind
	Path string
	// Source is the host's path for a Bind, a Device or a View, and the target of a Link.
	Source string
	// Writable applies to a Bind. If the caller is root, Source is chowned to the jail's user, who otherwise has no rights to it.
	Writable bool
	// Exec lets programs be run from a Bind or a Scratch.
	Exec bool
}

// Kind is the type of an Entry. Its numbers are sent to the keeper.
type Kind int

// The kinds of Entry.
const (
	// Bind is a bind mount of a file or folder of the host.
	Bind Kind = iota
	// Device is a device of the host, such as /dev/kvm.
	Device
	// Link is a symbolic link.
	Link
	// Scratch is a writable folder in memory.
	Scratch
	// Hidden covers a folder inside an earlier Bind or View with an empty folder.
	Hidden
	// Proc is the jail's own /proc, without the files that describe or control the host's kernel.
	Proc
	// Terminals is the jail's own /dev/pts.
	Terminals
	// View shows a folder of the host read-only, in such a way that its sockets and pipes can't be used.
	View
	// Folder is an empty folder.
	Folder
)

// The keeper's files, relative to Spec.Dir.
const (
	ownDir        = "keeper"
	stateFile     = "keeper/state.json"
	outcomeFile   = "keeper/outcome"      // the keeper's own standard error
	insideFile    = "keeper/ended-inside" // exists if the jail ended itself or ran out of its own memory
	logFile       = "keeper/log"
	socketsSocket = "keeper/sockets.sock"
	pauseSocket   = "keeper/pause.sock"
	stageDir      = "keeper/stage"
)

// shownBytes is how much of the end of a log goes into an error.
const shownBytes = 4 << 10

// devicesFD is the keeper's descriptor for the folder that copyDevices made.
const devicesFD = 3

// config is what the agent sends to a keeper, and the keeper to its jail, as JSON on standard input. The field names are
// the keys.
type config struct {
	Spec
	Owner   owner
	Cgroups []string
	// Enforced lists the limits that the host can enforce. See Enforces.
	Enforced []string
	// Freezer is the member of Cgroups that can pause the jail, or "".
	Freezer string
	// Joined lists the cgroups that the jail starts in. Hierarchies lists the cgroup hierarchies that a jail with
	// Containers mounts.
	Joined, Hierarchies []string
	// TaskLists is how many "tasks" files of version 1 cgroups the jail inherits, as descriptors numbered from tasksFD.
	TaskLists int
	// Copied maps a Device's Source to the name of its copy in the folder that is open as devicesFD.
	Copied map[string]string
}

// tasksFD is the first descriptor through which the jail joins its version 1 cgroups.
const tasksFD = RootFD + 1
