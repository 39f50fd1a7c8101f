// Package channel is the protocol between an agent and the init of a sandbox: setup, processes, files,
// and the connections that guest processes make to their host. It runs over any one connection.
//
// The host's side never trusts the guest. It bounds the size of each frame and report, and
// the number of streams, and takes nothing that the guest says as its identity.
package channel

import "io"

// Places that are the same in every sandbox.
const (
	// Home is the normal user's home folder.
	Home = "/home/worker"
	// RootHome is root's, in a sandbox that has a root.
	RootHome = "/root"
	// Workspace is where commands start, and what relative paths are relative to.
	Workspace = "/workspace"
	// GuestBinary is holdco-guest. Its folder comes first in PATH.
	GuestBinary = "/run/holdco/bin/holdco-guest"
	// BuiltinBinary is holdco-builtin, in the sandboxes of a firm. It is not on PATH.
	BuiltinBinary = "/run/holdco/builtin/holdco-builtin"
	// HostSocket is the Unix socket whose connections arrive at Client.Listener.
	HostSocket = "/run/holdco/host.sock"
	// HostRoots is the host's file of certificate authorities, in a sandbox that runs the host's programs.
	HostRoots = "/run/holdco/roots.pem"
)

// Path follows the folder of GuestBinary in PATH, unless the image has its own.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// NormalUser is the id of the user that commands run as, and of that user's group.
const NormalUser = 1000

// ImageEnv holds the variables that came with an OCI image, parted by zero bytes, in up to MaxImageEnv.
const (
	ImageEnv    = "/etc/holdco-image-env"
	MaxImageEnv = 64 << 10
)

// InitThreads is how many threads init keeps where they count against the sandbox's limit on processes.
const InitThreads = 16

// VsockPort is where a VM's init listens for the channel.
const VsockPort = 1024

// Setup gives a sandbox its identity. Each one replaces the last.
type Setup struct {
	Hostname string
	// Env holds KEY=VALUE pairs for every process.
	Env []string
	// CA is netguard's certificate in PEM, which init installs for curl, git, Go, Python and Node.
	CA []byte
}

// Command is a process to run in the sandbox.
type Command struct {
	// Args[0] is looked up in the guest's PATH. Env adds to, and overrides, that of Setup.
	Args, Env []string
	// Dir defaults to Workspace.
	Dir string
	// Root runs it as the sandbox's root, instead of its normal user. It fails in a sandbox that has none.
	Root bool
	// Helper lets a command of GuestBinary start, and that one process become BuiltinBinary, whatever the exec
	// rules say. What it starts is still decided.
	Helper bool
	// Terminal is set only for a job that asks for one.
	Terminal *Terminal
	// A nil Stdin is empty, and a nil Stdout or Stderr discards. The two may be one writer.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// BestShell starts bash where the image has it.
var BestShell = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}

// Access is what commands may do with a path and all below it.
type Access int

// The kinds of Access, from the most to the least.
const (
	// Unchanged is whatever the sandbox would allow with no rule.
	Unchanged Access = iota
	ReadOnly
	Hidden
)

// PathAccess holds for a full path, and below it wherever no longer path has its own.
type PathAccess struct {
	Path   string
	Access Access
}

// Confinement is what a sandbox's commands see and may do, for all of its life.
type Confinement struct {
	Paths []PathAccess
	// Capabilities go to every command, by the kernel's numbers.
	Capabilities []uintptr
}

// When memory runs out, the kernel ends the process with the highest score first. An agent and a keeper have none.
const (
	InitOOMScore = 100
	// HelperOOMScore is that of Holdco's own commands, and of the harnesses that they start.
	HelperOOMScore  = 300
	CommandOOMScore = 1000
)

// CommandNice is the nice value of every command but Holdco's own, which so get the CPU first.
const CommandNice = 10

// Usage is what a guest says of its processes, init aside.
type Usage struct {
	// MilliCPUs is the load, where 1000 is one busy CPU.
	MilliCPUs uint32
	// Memory is the sum of the processes' resident bytes.
	Memory    uint64
	Processes uint32
	// Busiest lists processes by load, and then by memory.
	Busiest []Process
}

// Process is one process in a Usage.
type Process struct {
	Pid, User, MilliCPUs uint32
	Memory               uint64
	Command              string
}

// Size is a terminal's, in characters.
type Size struct{ Columns, Rows uint16 }

// Terminal takes the place of a command's pipes. All output then goes to Stdout.
type Terminal struct {
	Size    Size
	Resized <-chan Size
}
