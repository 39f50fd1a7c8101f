// Package driver defines what the agent on a host needs from a way of running sandboxes: namespace, gvisor, qemu or firecracker.
// A driver builds the sandbox's boundary and its two links, the channel and the network. It never decides what may cross them.
package driver

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/netguard/capture"
)

// ErrNeedsImage comes from a VM driver that was given no image to boot: from Start, or from a Probe that found nothing else wrong.
var ErrNeedsImage = errors.New("a VM needs an image to boot; make one with `holdco image build debian`")

// ErrGone comes from Adopt when the folder holds no running sandbox. Destroy clears what is left.
var ErrGone = errors.New("the sandbox is no longer running")

// ErrEndedInside is wrapped by Instance.Err if the host is not to blame: the sandbox exited, or exceeded its own memory limit.
var ErrEndedInside = errors.New("the sandbox has ended")

// Config holds the settings that all drivers share.
type Config struct {
	// Guest is the path of the holdco-guest program, which runs both as a sandbox's init and as its keeper.
	Guest string
	// Dir is the driver's own cache. Sandboxes start faster if their folders are on its file system.
	Dir string
	// Hide lists folders of the host that no sandbox may see, even if they are under /usr, such as the agent's data folder.
	// Dir and the user's home are always hidden.
	Hide []string
	// Tied makes sandboxes end when this process does, even if it is killed with SIGKILL.
	Tied bool
	// Log may be nil.
	Log *slog.Logger
}

// Image holds the local files of an api.Image.
type Image struct{ Root, Kernel, Modules string }

// Spec describes one sandbox.
type Spec struct {
	// Dir is made by Start, and private to the sandbox. It may be a long path.
	Dir string
	// Profile gives the limits (cpus, memory, disk, pids) and the permit list. For a limit of zero, the driver may use a default.
	Profile *api.Profile
	// Image is nil if the sandbox runs the host's own programs.
	Image *Image
	// Mounts are full paths of the host's folders, which the sandbox sees read-only at the same paths. They are used only with the
	// namespace driver.
	Mounts []string
	// Builtin is the host's path of holdco-builtin, which the sandbox sees read-only at channel.BuiltinBinary. It may be empty.
	Builtin string
}

// Driver starts and destroys sandboxes. Its methods may be called at the same time for different folders.
type Driver interface {
	Name() string
	// Probe boots a sandbox within a time limit, and reports what the driver can do on this host. Its error
	// gives the cause and the fix. A VM driver given a nil image checks all that it can without one, and
	// then returns its report together with ErrNeedsImage.
	Probe(ctx context.Context, img *Image) (*api.Driver, error)
	// Start makes a sandbox that outlives ctx. Unless Config.Tied is set, it also outlives this process and its terminal's Ctrl-C. If it
	// fails it leaves nothing, and its error carries the end of the sandbox's log.
	Start(ctx context.Context, s Spec) (Instance, error)
	// Adopt returns a handle on a sandbox that an earlier process started.
	Adopt(ctx context.Context, dir string) (Instance, error)
	// Destroy removes a sandbox in any state, and may be repeated. When it returns, no process, mount or file is left.
	Destroy(ctx context.Context, dir string) error
}

// Instance is a handle on a running sandbox.
type Instance interface {
	// Channel connects to the guest's init, and waits for the boot if needed. It may be called again if the connection is lost.
	Channel(ctx context.Context) (net.Conn, error)
	// Sockets returns netguard's TCP listener and DNS socket, for the caller to close. It may be called again.
	Sockets(ctx context.Context) (net.Listener, net.PacketConn, error)
	// Rejects returns the socket that receives the sandbox's refused packets: all but TCP and DNS over IPv4. The caller closes it.
	Rejects(ctx context.Context) (*capture.Rejects, error)
	// Pause stops every process until Resume, even across a restart of the agent. The channel and the network stay
	// connected. Both calls may be repeated. After a long pause, the caller must set a VM's clock.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// MemoryKills returns a count that rises whenever the host's OOM killer kills a process of the sandbox.
	MemoryKills() int64
	// Done is closed when the sandbox has died or been destroyed, unless Close came first.
	Done() <-chan struct{}
	// Err is nil until Done is closed, and then says how the sandbox ended, with the last of its console output.
	Err() error
	// Close releases the handle, and leaves the sandbox running.
	Close() error
}

// Connect opens a channel to the init of a sandbox.
func Connect(ctx context.Context, sandbox Instance) (*channel.Client, error) {
	conn, err := sandbox.Channel(ctx)
	if err != nil {
		return nil, err
	}
	return channel.Connect(ctx, conn)
}
