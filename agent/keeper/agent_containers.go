package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// This file sets up what only a jail with Spec.Containers gets: a range of users, and cgroups of its own.

const (
	// containerIDs is how many user ids a container image expects to have.
	containerIDs = 1 << 16
	// delegated is the name of the cgroup that the jail owns. The limits are set on its parent, which the jail can't see.
	delegated  = "jail"
	cgroupRoot = "/sys/fs/cgroup"
)

// containerControllers are the version 1 controllers that container runtimes require. The freezer is left out, since
// processes that it has frozen can't be killed.
var containerControllers = []string{"cpu", "cpuacct", "cpuset", "devices", "memory", "pids"}

// CheckContainers returns an error that says why this host can't run containers in a jail, or nil if it can.
func CheckContainers() error {
	o, err := chooseOwner()
	if err == nil {
		_, err = o.withRange()
	}
	if err == nil {
		_, err = containerParents()
	}
	return err
}

// withRange returns an owner whose user is the first of containerIDs consecutive users.
func (o owner) withRange() (owner, error) {
	first := firstRandomID + containerIDs*rand.IntN(randomIDCount/containerIDs)
	if !o.Drawn || !o.maps(first, containerIDs) {
		return o, errors.New("containers need a range of 65,536 users, which this agent does not have; " +
			"run it as root outside any user namespace, or use `isolation: vm`")
	}
	o.UID, o.GID, o.Spare = first, first, 0
	return o, nil
}

// containerParents maps each cgroup hierarchy to the parent of sandboxes' cgroups. The key lists its controllers, or is ""
// for version 2.
func containerParents() (map[string]string, error) {
	lacks := func(controller string) error {
		return fmt.Errorf("containers need a cgroup with the %s controller, in which this agent may make others; "+
			"run it in a systemd unit with Delegate=yes, or use `isolation: vm`", controller)
	}
	usual := hostCgroups()
	for _, controller := range controllers {
		if _, ok := usual[controller]; !ok {
			return nil, lacks(controller)
		}
	}
	if usual["memory"].unified {
		return map[string]string{"": usual["memory"].dir}, nil
	}
	// Errors are ignored: a controller that can't be read is reported as missing below.
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))
	membership, _ := os.ReadFile("/proc/self/cgroup")
	parents := map[string]string{}
	for _, controller := range containerControllers {
		found := false
		for line := range strings.Lines(string(membership)) {
			if f := strings.SplitN(strings.TrimSpace(line), ":", 3); len(f) == 3 && slices.Contains(strings.Split(f[1], ","), controller) {
				parents[f[1]] = locate(mounts, controller, f[2])
				found = parents[f[1]] != "" && writable(parents[f[1]])
			}
		}
		if !found {
			return nil, lacks(controller)
		}
	}
	return parents, nil
}

// planContainers picks the jail's users, and plans a cgroup in each hierarchy that has none yet.
func (cfg *config) planContainers(plan cgroupPlan) (err error) {
	if cfg.Owner, err = cfg.Owner.withRange(); err != nil {
		return err
	}
	parents, err := containerParents()
	cfg.Hierarchies = slices.Sorted(maps.Keys(parents))
	for _, parent := range parents {
		plan.below(parent)
	}
	return err
}

// delegate makes the cgroups that the jail owns, and returns them.
func (cfg *config) delegate() (dirs []string, err error) {
	for _, outer := range cfg.Cgroups {
		inner := filepath.Join(outer, delegated)
		if err := os.Mkdir(inner, 0o755); err != nil {
			return nil, err
		}
		dirs = append(dirs, inner)
		if outer == cfg.Freezer && !slices.Contains(cfg.Hierarchies, "") {
			continue // This cgroup is used only to pause the jail.
		}
		enableControllers(outer)
		// A new version 1 cpuset has no CPUs and no memory nodes, and accepts no process until it is given some.
		if _, err := os.Stat(filepath.Join(outer, "tasks")); err == nil {
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				if all := readWords(filepath.Dir(outer), file); len(all) > 0 {
					if err := errors.Join(writeControl(outer, file, all[0]), writeControl(inner, file, all[0])); err != nil {
						return nil, err
					}
				}
			}
		}
		for _, file := range []string{".", "cgroup.procs", "tasks", "cgroup.threads", "cgroup.subtree_control"} {
			if err := os.Chown(filepath.Join(inner, file), cfg.Owner.UID, cfg.Owner.GID); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return dirs, nil
}
