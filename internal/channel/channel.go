// Package channel is the protocol between the agent on a host and the init process inside a sandbox. It carries setup,
// commands, files, and the connections that guest processes make to their host, over any one connection. The host_*.go
// files run in the agent, the guest_*.go files run in the sandbox, and both sides share the rest.
//
// The host never trusts the guest. It bounds the size of each frame and report and the number of streams, and it never
// takes a sandbox's identity from what the guest says.
package channel

import "io"

// Paths that are the same in every sandbox.
const (
	// Home is the normal user's home folder.
	Home = "/home/worker"
	// RootHome is root's home folder, in a sandbox that has a root user.
	RootHome = "/root"
	// Workspace is where commands start, and what relative paths are relative to.
	Workspace = "/workspace"
	// GuestBinary is holdco-guest. Its folder comes first in PATH.
	GuestBinary = "/run/holdco/bin/holdco-guest"
	// BuiltinBinary is holdco-builtin, in the sandboxes of a firm. It is not on PATH.
	BuiltinBinary = "/run/holdco/builtin/holdco-builtin"
	// HostSocket is the Unix socket whose connections arrive at Client.Listener.
	HostSocket = "/run/holdco/host.sock"
	// HostRoots is the host's file of trusted CA certificates, in a sandbox that runs the host's programs.
	HostRoots = "/run/holdco/roots.pem"
)

// Path is the rest of PATH after the folder of GuestBinary, unless the image sets its own PATH.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// NormalUser is the id of the user that commands run as, and of that user's group.
const NormalUser = 1000

// ImageEnv is the file that holds an OCI image's variables, separated by zero bytes. MaxImageEnv bounds its size.
const (
	ImageEnv    = "/etc/holdco-image-env"
	MaxImageEnv = 64 << 10
)

// InitThreads is how many threads init uses, which count against the limit on processes in a namespace sandbox.
const InitThreads = 16

// VsockPort is where a VM's init listens for the channel.
const VsockPort = 1024

// GVisorOptions holds the profile's settings that the init of a gVisor sandbox needs. The host passes it as an argument, in JSON.
type GVisorOptions struct {
	// Root lets commands ask to run as root, and Exec lets them run programs that they wrote.
	Root, Exec bool
	// Disk is in bytes. Zero asks for no limit.
	Disk, Pids int64
	// Folders lists the writable folders, which share the Disk limit.
	Folders []string
}

// Setup is a sandbox's host name, environment and trusted certificate. Each Setup replaces the one before.
type Setup struct {
	Hostname string
	// Env holds KEY=VALUE pairs for every process.
	Env []string
	// CA is netguard's certificate in PEM, which init installs for curl, git, Go, Python and Node.
	CA []byte
}

// Command is a process to run in the sandbox.
type Command struct {
	// Args[0] is looked up in the guest's PATH. Env adds to and overrides the environment from Setup.
	Args, Env []string
	// Dir defaults to Workspace.
	Dir string
	// Root runs the command as the sandbox's root user. The command fails in a sandbox that has none.
	Root bool
	// Helper marks one of Holdco's own commands, whose program must be GuestBinary. It is exempt from the exec rules, and may itself
	// exec BuiltinBinary. The rules still apply to every other program that it starts.
	Helper bool
	// Enclosure, if set, runs the command apart from the sandbox's other processes.
	Enclosure *Enclosure
	// Terminal is nil unless the command is a job that runs in a terminal.
	Terminal *Terminal
	// A nil Stdin gives empty input, and a nil Stdout or Stderr discards that output. Stdout and Stderr may be the same writer.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Enclosure keeps a command, and all that it starts, from the sandbox's other processes and from their files. The command has a PID
// namespace of its own, which ends when it does. It gets empty folders in place of PrivateFolders, and can write nowhere else but in
// Workspace. It has no HostSocket and no capabilities. It shares the sandbox's network, limits and rules.
type Enclosure struct {
	// Folders are mounted in order, inside the enclosure only. A folder that has a mount on it can't be renamed or removed.
	Folders []Bind
}

// Bind shows the folder Source at Target.
type Bind struct{ Source, Target string }

// PrivateFolders are the normal user's writable folders, apart from Workspace.
var PrivateFolders = []string{Home, "/tmp", "/var/tmp", "/dev/shm"}

// BestShell is a command that starts bash if the image has it, and otherwise sh.
var BestShell = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}

// Access is what commands may do with a path and all below it.
type Access int

// The kinds of Access, from the most permissive to the least.
const (
	// Unchanged leaves the access as it would be with no rule.
	Unchanged Access = iota
	ReadOnly
	Hidden
)

// PathAccess applies to an absolute path and everything below it, except where a longer path has its own entry.
type PathAccess struct {
	Path   string
	Access Access
}

// Confinement is the file rules and capabilities of a sandbox's commands. It is fixed for the life of the sandbox.
type Confinement struct {
	Paths []PathAccess
	// Capabilities are given to every command. They are the kernel's CAP_* numbers.
	Capabilities []uintptr
}

// Values of oom_score_adj. When memory runs out, the kernel kills the highest score first. Agents and keepers have 0.
const (
	InitOOMScore = 100
	// HelperOOMScore applies to Holdco's own commands, and to the harnesses that they start.
	HelperOOMScore  = 300
	CommandOOMScore = 1000
)

// CommandNice is the nice value of every command except Holdco's own, so that Holdco's commands get the CPU first.
const CommandNice = 10

// Usage is a guest's own report of its processes, not counting init.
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

// Size is the size of a terminal, in characters.
type Size struct{ Columns, Rows uint16 }

// Terminal takes the place of a command's pipes. All output then goes to Stdout.
type Terminal struct {
	Size    Size
	Resized <-chan Size
}
