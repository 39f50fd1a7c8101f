// Package keeper runs one program in a jail, under a small process that outlives the agent.
//
// An agent without root can't enter a sandbox's namespaces again after a restart. So the keeper holds
// them: it builds the jail's root folder and network, makes netguard's sockets, hands them to whoever
// asks on its Unix socket, and keeps the end of the program's output. It is process 1 of a PID namespace
// around the jail, so the kernel ends the whole sandbox with it.
//
// The keeper never interprets what the jailed program sends, and never maps the host's root into a jail.
package keeper

import "golang.org/x/sys/unix"

// The commands of holdco-guest that must lead to Main and to JailMain.
const (
	Command     = "keeper"
	JailCommand = "jail"
)

// Descriptors that the jailed program is given, if its Spec has Init.
const (
	// ChannelFD listens on ChannelSocket.
	ChannelFD = 3
	// RootFD is the jail's root folder, without the mounts in it. It is the only way to write there.
	RootFD = 4
)

// ChannelSocket is the name that Dial takes to reach ChannelFD.
const ChannelSocket = "keeper/channel.sock"

// RootCaps are all that a jail's root can have. They reach only the files and processes of the jail's two users.
var RootCaps = []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID}

// Spec describes a jail and the program in it.
type Spec struct {
	// Guest is the host's path of holdco-guest.
	Guest string
	// Dir is private to the sandbox. Start makes it if need be, and keeps its own files in Dir/keeper.
	Dir string
	// Tied ends the sandbox and removes Dir when this process ends.
	Tied bool

	// Args[0] is a full path in the jail. The program is process 1 there, with Env as its whole
	// environment, no input, no capabilities and no way to gain any.
	Args, Env []string
	// User is the user and group that the program sees itself as. On the host it is the caller's own
	// user or, if that is root, one that is drawn for this sandbox.
	User int
	// Init gives the program ChannelFD, RootFD and the capabilities to name its host, to mount and to read its
	// children's memory, which it must not pass on.
	Init bool
	// Channel gives it ChannelFD alone.
	Channel bool
	// Superuser adds user 0 to the jail and gives the program RootCaps, if HasSuperuser. On the host that
	// is a second drawn user.
	Superuser bool
	// Caps are further capabilities for the program, which it may pass on.
	Caps []uintptr
	// Nested is for a program that builds a sandbox of its own, and so needs a whole /proc and new user
	// namespaces. User must be 0, and it has every capability within the jail's namespaces.
	Nested bool
	// Containers gives a Nested jail 65,536 users, a read-only /sys, which Root must have as a Folder, and
	// cgroups below its limits. It can make no user namespace. CheckContainers says whether the host can.
	Containers bool
	// Nice runs the whole jail at the priority of a command, for a program whose commands the host can't tell apart.
	Nice bool
	// Seccomp is a filter for the program. A VMM installs its own.
	Seccomp []unix.SockFilter

	// Root is all that the jail's read-only root folder holds, made in order, with the parents of each.
	Root []Entry
	// Tap gives the program capture.TapName to open, in a network namespace over which it has no
	// capabilities. Otherwise it gets a network namespace with a configured veth.
	Tap    bool
	Limits Limits
}

// Limits bounds a jail. Zero asks for no limit, and CPUs and Memory are ignored unless Enforces lists them.
type Limits struct {
	CPUs float64
	// Memory and Scratch are bytes. Scratch is shared by all the entries of that kind, and counts as memory.
	Memory, Scratch int64
	// Pids counts threads too.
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
	// Writable applies to a Bind. If the caller is root, Source itself is given to the jail's user, who
	// can otherwise read only what everyone can.
	Writable bool
	// Exec lets programs be run from a Bind or a Scratch.
	Exec bool
}

// Kind says what an Entry is.
type Kind int

// The kinds of Entry.
const (
	// Bind shows a file or folder of the host.
	Bind Kind = iota
	// Device shows a device of the host, such as /dev/kvm.
	Device
	// Link is a symbolic link.
	Link
	// Scratch is a writable folder in memory.
	Scratch
	// Hidden covers a folder of an earlier Bind with an empty one.
	Hidden
	// Proc is the jail's own /proc, without the files that describe or control the host's kernel.
	Proc
	// Terminals is the jail's own /dev/pts.
	Terminals
	// View shows a folder of the host read-only, with its sockets and pipes leading nowhere.
	View
	// Folder is an empty one.
	Folder
)
