package keeper

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

var controllers = []string{"cpu", "memory", "pids"}

// freezer is the key in hostCgroups for the cgroup that is used to pause sandboxes. It is not a real controller: in cgroup version 2,
// any cgroup can be frozen.
const freezer = "freezer"

// cgroupEnv is the variable that names a version 2 cgroup for keepers and sandboxes, separate from the agent's. If sandboxes' cgroups
// were below the agent's, systemd could not restart the agent, since a cgroup whose children have limits may hold no process.
const cgroupEnv = "HOLDCO_CGROUP"

// keepersLeaf is a child of the cgroup that cgroupEnv names. It holds the keepers, and the process that keeps the systemd unit alive.
const keepersLeaf = "keepers"

// cgroupParent is the cgroup below which sandboxes' cgroups are made, for one controller.
type cgroupParent struct {
	dir     string
	unified bool // set for cgroup version 2
}

// hostCgroups maps each controller that this process can use to the parent of sandboxes' cgroups.
var hostCgroups = sync.OnceValue(func() map[string]cgroupParent {
	if dir := os.Getenv(cgroupEnv); dir != "" {
		return parentsIn(dir)
	}
	// Errors are ignored: a cgroup that can't be read can't be used, and Enforces then leaves its limit out.
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	membership, _ := os.ReadFile("/proc/self/cgroup")
	return findParents(mounts, string(membership))
})

// parentsIn prepares the cgroup that cgroupEnv names. If that cgroup is unusable, moveToKeepersCgroup reports the error later.
func parentsIn(dir string) map[string]cgroupParent {
	parents, parent := map[string]cgroupParent{}, cgroupParent{dir: dir, unified: true}
	if !writable(dir) {
		return parents
	}
	leaf := filepath.Join(dir, keepersLeaf)
	_ = os.Mkdir(leaf, 0o755) // It may exist already.
	for _, pid := range readWords(dir, "cgroup.procs") {
		_ = writeControl(leaf, "cgroup.procs", pid) // If a process stays behind, the controllers can't be enabled below.
	}
	parents[freezer] = parent
	for _, name := range readWords(enableControllers(dir), "cgroup.subtree_control") {
		if slices.Contains(controllers, name) {
			parents[name] = parent
		}
	}
	return parents
}

// moveToKeepersCgroup moves a new keeper out of the agent's cgroup, so that stopping the agent's service does not kill it.
func moveToKeepersCgroup(pid int) error {
	dir := os.Getenv(cgroupEnv)
	if dir == "" {
		return nil
	}
	if err := writeControl(filepath.Join(dir, keepersLeaf), "cgroup.procs", strconv.Itoa(pid)); err != nil {
		return fmt.Errorf("%s names no cgroup of version 2 that this agent may use: %w; start holdco-sandboxes.service, or unset it", cgroupEnv, err)
	}
	return nil
}

func findParents(mounts []*mountinfo.Info, membership string) map[string]cgroupParent {
	parents := map[string]cgroupParent{}
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		names := strings.Split(fields[1], ",")
		own, unified := locate(mounts, names[0], fields[2]), fields[1] == ""
		if own == "" {
			continue
		}
		if unified {
			own = unifiedParent(own)
			names = readWords(own, "cgroup.subtree_control")
			if writable(own) {
				parents[freezer] = cgroupParent{dir: own, unified: true}
			}
		}
		for _, name := range names {
			if slices.Contains(controllers, name) && writable(own) {
				parents[name] = cgroupParent{dir: own, unified: unified}
			}
		}
	}
	return parents
}

// locate returns the folder at which a cgroup is mounted, or "". For cgroup version 2, controller is "".
func locate(mounts []*mountinfo.Info, controller, cgroup string) string {
	for _, m := range slices.Backward(mounts) {
		if controller == "" && m.FSType != "cgroup2" || controller != "" && !slices.Contains(strings.Split(m.VFSOptions, ","), controller) {
			continue
		}
		if below, err := filepath.Rel(m.Root, cgroup); err == nil && filepath.IsLocal(below) && !strings.HasPrefix(cgroup, "/..") {
			return filepath.Join(m.Mountpoint, below)
		}
	}
	return ""
}

// unifiedParent picks the parent of sandboxes' cgroups under cgroup version 2, where only the root cgroup may have both processes
// and children with limits. If this process is alone in its cgroup, it moves into a child and uses its old cgroup. If it shares
// the cgroup, as with a shell or with the keepers of an earlier run, it uses the cgroup above.
func unifiedParent(own string) string {
	self := strconv.Itoa(os.Getpid())
	if _, err := os.Stat(filepath.Join(own, "cgroup.type")); err != nil { // Only the root cgroup lacks this file.
		return enableControllers(own)
	}
	const leafName = "agent"
	available := slices.ContainsFunc(readWords(own, "cgroup.controllers"), func(name string) bool { return slices.Contains(controllers, name) })
	if filepath.Base(own) != leafName && available && slices.Equal(readWords(own, "cgroup.procs"), []string{self}) {
		leaf := filepath.Join(own, leafName)
		_ = os.Mkdir(leaf, 0o755) // It may exist already. If it can't be made, the write below fails.
		if writeControl(leaf, "cgroup.procs", self) == nil {
			return enableControllers(own)
		}
	}
	parent := filepath.Dir(own)
	if filepath.Base(own) == leafName {
		return enableControllers(parent)
	}
	return parent
}

// enableControllers enables each controller for the children of dir, where that is allowed, and returns dir.
func enableControllers(dir string) string {
	available := readWords(dir, "cgroup.controllers")
	for _, name := range controllers {
		if slices.Contains(available, name) {
			_ = writeControl(dir, "cgroup.subtree_control", "+"+name) // The caller reads back which were enabled.
		}
	}
	return dir
}

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}
