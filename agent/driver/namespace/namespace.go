// Package namespace is the driver that runs sandboxes in Linux namespaces, under seccomp and cgroups, with the host's own
// programs. It runs on a host, and needs no root, no image and no other program.
//
// Its sandboxes share the host's kernel, so a flaw in the kernel is a way out of them. It never claims a limit that this
// host can't enforce.
package namespace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/policy"
)

const (
	// InitCommand is the command of holdco-guest that is init in this driver's sandboxes.
	InitCommand = "namespace-init"
	// RootArg is an argument of InitCommand, given if the profile permits root.
	RootArg = "root"
)

const (
	name = "namespace"
	// minMemory leaves room for init and a shell.
	minMemory = 16 << 20
	// These default limits work on every host. Without them, one sandbox could use up the host's processes or memory.
	defaultPids = 2048
	defaultDisk = 1 << 30
)

type namespaces struct {
	keeper.Base
	config driver.Config
}

// New returns the driver.
func New(c driver.Config) driver.Driver { return namespaces{config: c} }

func (namespaces) Name() string { return name }

func (d namespaces) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	if s.Image != nil {
		return nil, errors.New("the namespace driver runs only the host's programs; use `image: host`, or `isolation: vm` for a built image")
	}
	if memory := s.Profile.GetMemory(); memory > 0 && memory < minMemory {
		return nil, fmt.Errorf("%s of memory is too little to start a sandbox in; give it %s or more",
			humanize.IBytes(uint64(memory)), humanize.IBytes(minMemory))
	}
	root, err := Layout(d.config, s)
	if err != nil {
		return nil, err
	}
	args, superuser := []string{channel.GuestBinary, InitCommand}, slices.Contains(s.Profile.GetPermit(), "root")
	if superuser {
		args, root = append(args, RootArg), append(root, keeper.Entry{Kind: keeper.Scratch, Path: channel.RootHome})
	}
	filter, err := seccompFilter()
	if err != nil {
		return nil, err
	}
	jail := keeper.Spec{
		Guest: d.config.Guest, Dir: s.Dir, Tied: d.config.Tied,
		Args: args, Env: []string{"GOMAXPROCS=1"}, User: channel.NormalUser, Init: true, Superuser: superuser,
		Caps: policy.Capabilities(s.Profile), Seccomp: filter, Root: root, Limits: limits(s.Profile),
	}
	if slices.Contains(s.Profile.GetPermit(), "containers") {
		if err := forContainers(&jail, s.Profile); err != nil {
			return nil, err
		}
	}
	handle, err := keeper.Start(ctx, jail)
	if err != nil {
		return nil, err
	}
	return handle, nil
}

func limits(p *api.Profile) keeper.Limits {
	l := keeper.Limits{CPUs: p.GetCpus(), Memory: p.GetMemory(), Scratch: p.GetDisk()}
	l.Pids = cmp.Or(p.GetPids(), defaultPids) + channel.InitThreads
	if l.Memory == 0 {
		l.Scratch = cmp.Or(l.Scratch, defaultDisk)
		l.Memory = keeper.DefaultMemory(l.Scratch)
		return l
	}
	// The sandbox's files are kept in memory, so their size is capped below the memory limit. If files could fill the memory,
	// killing commands would free none of it, and the kernel would end up killing init.
	if most := l.Memory - max(l.Memory/4, minMemory*3/4); l.Scratch == 0 || l.Scratch > most {
		l.Scratch = most
	}
	return l
}
