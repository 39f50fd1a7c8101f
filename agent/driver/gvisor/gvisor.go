// Package gvisor is the driver that runs sandboxes on gVisor's user-space kernel, with the host's own programs. It runs on
// a host. A keeper jails runsc itself, so runsc sees no more of the host than its sandbox does.
//
// It can't enforce exec or file rules, which need parts of Linux that gVisor lacks.
package gvisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/driver/namespace"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
)

// Name is the driver's name, and also the value of `isolation` that selects it.
const Name = "gvisor"

const (
	installAdvice = "install gVisor (on Debian: apt-get install runsc)"
	configFile    = "config.json"
	// minMemory leaves room for gVisor, init and a shell.
	minMemory    = 128 << 20
	defaultPids  = 2048
	defaultDisk  = 1 << 30
	probeTimeout = 2 * time.Minute
)

type gvisor struct {
	keeper.Base
	config driver.Config
}

// New returns the driver, which runs the runsc on PATH.
func New(c driver.Config) driver.Driver { return gvisor{config: c} }

func (gvisor) Name() string { return Name }

// Probe starts a sandbox with every limit set, and runs the host's shell in it.
func (d gvisor) Probe(ctx context.Context, _ *driver.Image) (*api.Driver, error) {
	if _, err := findRunsc(); err != nil {
		return nil, err
	}
	d.config.Tied = true
	if _, err := namespace.ProbeSandbox(ctx, d, d.config.Dir, probeTimeout); err != nil {
		return nil, err
	}
	return &api.Driver{Name: Name, Isolation: Name, Enforces: append(keeper.Enforces(), "disk", "root"), Images: []string{"host"}}, nil
}

func findRunsc() (string, error) {
	path, err := exec.LookPath("runsc")
	if err != nil {
		return "", errors.New("no runsc is on PATH; " + installAdvice)
	}
	return filepath.EvalSymlinks(path)
}

func (d gvisor) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	if s.Image != nil {
		return nil, errors.New("the gvisor driver runs only the host's programs; use `image: host`, or `isolation: vm` for a built image")
	}
	if memory := s.Profile.GetMemory(); memory > 0 && memory < minMemory {
		return nil, fmt.Errorf("%s of memory is too little to start gVisor in; give it %s or more",
			humanize.IBytes(uint64(memory)), humanize.IBytes(minMemory))
	}
	runsc, err := findRunsc()
	if err != nil {
		return nil, err
	}
	seen, err := namespace.Layout(d.config, s)
	if err != nil {
		return nil, err
	}
	options := optionsFor(s.Profile)
	root, bundle := makeBundle(seen, options)
	if s.Dir, err = microvm.Claim(s.Dir); err != nil {
		return nil, err
	}
	config := filepath.Join(s.Dir, configFile)
	text, err := json.Marshal(bundle)
	if err := errors.Join(err, os.WriteFile(config, text, 0o600), os.Chmod(config, 0o644)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.Dir))
	}
	// gVisor itself enforces the limit on processes. The jail's limit is higher, since each process takes several host threads.
	limits := keeper.Limits{CPUs: s.Profile.GetCpus(), Memory: s.Profile.GetMemory(), Pids: 8*options.Pids + 512, Scratch: 1 << 20}
	if limits.Memory == 0 {
		limits.Memory = keeper.DefaultMemory(options.Disk)
	}
	handle, err := keeper.Start(ctx, keeper.Spec{
		Guest: d.config.Guest, Dir: s.Dir, Tied: d.config.Tied, Channel: true, Nested: true, Nice: true, Limits: limits,
		// --network=host does not expose the real host: runsc sees only the jail's network, which leads only to netguard.
		Args: []string{"/holdco-guest", keeper.RelayCommand, "0", "/runsc", "--root=/state", "--network=host", "--ignore-cgroups", "run", "--bundle=/", "sandbox"},
		Root: slices.Concat(root, []keeper.Entry{
			{Path: "/holdco-guest", Source: d.config.Guest, Exec: true}, {Path: "/runsc", Source: runsc, Exec: true},
			{Path: "/" + configFile, Source: config},
			{Kind: keeper.Scratch, Path: "/state"}, {Kind: keeper.Folder, Path: "/tmp"}, {Kind: keeper.Proc, Path: "/proc"},
			{Kind: keeper.Device, Path: os.DevNull, Source: os.DevNull},
		}),
	})
	if err != nil {
		return nil, err
	}
	return handle, nil
}

// InitCommand is the command of holdco-guest that is init in a gVisor sandbox. Its one argument is channel.GVisorOptions.
const InitCommand = "gvisor-init"

func optionsFor(p *api.Profile) channel.GVisorOptions {
	o := channel.GVisorOptions{Root: slices.Contains(p.GetPermit(), "root"), Exec: slices.Contains(p.GetPermit(), "workspace-exec"), Disk: p.GetDisk(), Pids: cmp.Or(p.GetPids(), defaultPids)}
	// Files are kept in memory, and a gVisor sandbox dies if it runs out of memory. So files may take at most half.
	if most := p.GetMemory() / 2; most > 0 && (o.Disk == 0 || o.Disk > most) {
		o.Disk = most
	}
	o.Disk = cmp.Or(o.Disk, defaultDisk)
	if o.Root {
		o.Folders = []string{channel.RootHome}
	}
	return o
}

// rootFolder is the sandbox's root, in the jail. It is read-only there.
const rootFolder = "/sandbox"

type object = map[string]any

// initCaps are init's capabilities inside gVisor. Init does not pass the last three on to commands.
var initCaps = []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_SYS_ADMIN", "CAP_SYS_CHROOT"}

// makeBundle turns the entries that a sandbox is to see into the entries of runsc's jail and an OCI configuration. gVisor
// has its own /dev and /proc, and keeps everything that the sandbox writes in its own memory.
func makeBundle(seen []keeper.Entry, o channel.GVisorOptions) (root []keeper.Entry, config object) {
	folder := func(path string) { root = append(root, keeper.Entry{Kind: keeper.Folder, Path: rootFolder + path}) }
	var mounts []object
	for _, path := range []string{"/etc", "/run"} {
		folder(path)
		mounts = append(mounts, object{"destination": path, "type": "tmpfs", "source": "tmpfs", "options": []string{"mode=755", "size=16777216", "noexec"}})
	}
	for _, e := range seen {
		top, _, _ := strings.Cut(e.Path[1:], "/")
		switch covered := top == "etc" || top == "run"; {
		case e.Kind == keeper.Scratch:
			o.Folders = append(o.Folders, e.Path)
			continue
		case top == "dev" || top == "proc" || covered && e.Kind == keeper.Link:
			continue
		case covered && e.Kind == keeper.Bind:
			mounts = append(mounts, object{"destination": e.Path, "type": "bind", "source": filepath.Join(rootFolder, e.Path), "options": []string{"ro", "rbind"}})
		}
		e.Path = filepath.Join(rootFolder, e.Path)
		root = append(root, e)
	}
	for _, path := range append([]string{"/proc", "/sys"}, o.Folders...) {
		folder(path)
	}
	options, _ := json.Marshal(o) // The options have only plain fields, so this can't fail.
	self := []object{{"containerID": 0, "hostID": 0, "size": 1}}
	return root, object{
		"ociVersion": "1.0.0", "hostname": "sandbox", "root": object{"path": rootFolder}, "mounts": mounts,
		"process": object{
			"args": []string{channel.GuestBinary, InitCommand, string(options)}, "env": []string{"GOMAXPROCS=1"}, "cwd": "/",
			"user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true,
			"capabilities": object{"bounding": initCaps, "effective": initCaps, "permitted": initCaps},
		},
		// In a user namespace of its own, gVisor has no power over the jail or its network.
		"linux": object{"namespaces": []object{{"type": "user"}}, "uidMappings": self, "gidMappings": self},
	}
}
