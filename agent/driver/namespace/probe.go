package namespace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
)

const probeTimeout = time.Minute

// Probe starts a sandbox with every limit set, and runs the host's shell in it.
func (d namespaces) Probe(ctx context.Context, _ *driver.Image) (*api.Driver, error) {
	d.config.Tied = true
	gated, err := ProbeSandbox(ctx, d, d.config.Dir, probeTimeout)
	if err != nil {
		return nil, err
	}
	enforces := append(keeper.Enforces(), "disk", "fs", "capabilities")
	if gated {
		enforces = append(enforces, "exec")
	}
	if keeper.HasSuperuser() {
		enforces = append(enforces, "root")
	}
	if keeper.CheckContainers() == nil {
		enforces = append(enforces, "containers")
	}
	if d.config.Log != nil && (!slices.Contains(enforces, "cpus") || !slices.Contains(enforces, "memory")) {
		d.config.Log.Debug("the namespace driver lacks a cgroup for some limits; run as root, or in a systemd unit with Delegate=yes",
			"enforces", enforces)
	}
	return &api.Driver{Name: name, Isolation: name, Enforces: enforces, Images: []string{"host"}}, nil
}

// ProbeSandbox starts a sandbox of d in a new folder below parent, runs the host's shell there, and destroys the sandbox.
// It reports whether the exec gate works.
func ProbeSandbox(ctx context.Context, d driver.Driver, parent string, limit time.Duration) (gated bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("a trial sandbox did not answer within %s; see whether the host is overloaded", limit))
	defer cancel()
	if parent != "" {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return false, fmt.Errorf("making the driver's folder: %w; choose a data folder that this user can write", err)
		}
	}
	dir, err := os.MkdirTemp(parent, "probe-")
	if err != nil {
		return false, fmt.Errorf("making a trial sandbox's folder: %w; choose a data folder that this user can write", err)
	}
	defer func() { err = errors.Join(err, d.Destroy(context.WithoutCancel(ctx), dir)) }()
	sb, err := d.Start(ctx, driver.Spec{Dir: dir, Profile: &api.Profile{Cpus: 1, Memory: 128 << 20, Disk: 16 << 20, Pids: 64}})
	if err != nil {
		return false, err
	}
	defer sb.Close()
	gated, err = exercise(ctx, sb)
	if err == nil {
		return gated, nil
	}
	// If the sandbox is dying, its own error explains more than err does.
	select {
	case <-sb.Done():
		return false, sb.Err()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case <-time.After(time.Second):
		return false, fmt.Errorf("a trial sandbox started, but does not work: %w", err)
	}
}

// exercise uses a sandbox's network sockets and its channel once, and reports whether the exec gate works there.
func exercise(ctx context.Context, sb driver.Instance) (gated bool, err error) {
	tcp, dns, err := sb.Sockets(ctx)
	if err != nil {
		return false, err
	}
	tcp.Close()
	dns.Close()
	client, err := driver.Connect(ctx, sb)
	if err != nil {
		return false, err
	}
	defer client.Close()
	if err := client.Setup(ctx, channel.Setup{Hostname: "probe"}); err != nil {
		return false, err
	}
	err = client.RunChecked(ctx, channel.Command{Args: []string{"sh", "-c", ": > probe"}})
	if exit, ok := errors.AsType[*channel.ExitError](err); ok {
		return false, fmt.Errorf("the host's sh ended with status %d and %.300q; this driver needs the host's programs to be in /usr, /bin and /lib",
			exit.Status, exit.Stderr)
	} else if err != nil {
		return false, err
	}
	return gateWorks(ctx, client), nil
}

// gateWorks tries the exec gate, which can't work if Holdco is already under a seccomp listener or may not read a child's memory.
func gateWorks(ctx context.Context, client *channel.Client) bool {
	var asked atomic.Int32
	if client.Gate(ctx, func(channel.Start) string { asked.Add(1); return "" }) != nil {
		return false
	}
	return client.RunChecked(ctx, channel.Command{Args: []string{"sh", "-c", "exec sh -c :"}}) == nil && asked.Load() >= 2
}
