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

// freezer names the home in version 2, where every cgroup can be frozen, with or without controllers.
const freezer = "freezer"

// cgroupEnv names the folder of a cgroup of version 2 that holds keepers and sandboxes, apart from their agent.
// A service can't both keep them in its own cgroup and restart: systemd starts it in a cgroup that, with
// limited children, may have no process.
const cgroupEnv = "HOLDCO_CGROUP"

// keepersLeaf is the cgroup, below that one, of the keepers and of whatever holds it open.
const keepersLeaf = "keepers"

// cgroupParent is where the cgroups of sandboxes are made, for one controller.
type cgroupParent struct {
	dir     string
	unified bool // version 2
}

// hostCgroups maps each controller that this process can use to its home.
var hostCgroups = sync.OnceValue(func() map[string]cgroupParent {
	if dir := os.Getenv(cgroupEnv); dir != "" {
		return parentsIn(dir)
	}
	// Whatever can't be read can't be used, and Enforces says so.
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	membership, _ := os.ReadFile("/proc/self/cgroup")
	return findParents(mounts, string(membership))
})

// parentsIn readies a cgroup that is given over to sandboxes. If it can't, leaveAgent says why.
func parentsIn(dir string) map[string]cgroupParent {
	parents, parent := map[string]cgroupParent{}, cgroupParent{dir: dir, unified: true}
	if !writable(dir) {
		return parents
	}
	leaf := filepath.Join(dir, keepersLeaf)
	_ = os.Mkdir(leaf, 0o755) // it may be there
	for _, pid := range readWords(dir, "cgroup.procs") {
		_ = writeControl(leaf, "cgroup.procs", pid) // one that stays shows as controllers that are missing
	}
	parents[freezer] = parent
	for _, name := range readWords(enableControllers(dir), "cgroup.subtree_control") {
		if slices.Contains(controllers, name) {
			parents[name] = parent
		}
	}
	return parents
}

// moveToKeepersCgroup moves a new keeper to where the end of its agent's service does not reach it.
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

// locate returns the folder of a cgroup, or "". Version 2 has no controller's name.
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

// unifiedParent works around version 2's rule that a cgroup, the root aside, has either processes or limited
// children. A process that has its cgroup to itself steps down into a leaf. One that shares it, as with a
// shell or with the keepers of an earlier run, puts sandboxes beside it.
func unifiedParent(own string) string {
	self := strconv.Itoa(os.Getpid())
	if _, err := os.Stat(filepath.Join(own, "cgroup.type")); err != nil { // only the root has none
		return enableControllers(own)
	}
	const leafName = "agent"
	available := slices.ContainsFunc(readWords(own, "cgroup.controllers"), func(name string) bool { return slices.Contains(controllers, name) })
	if filepath.Base(own) != leafName && available && slices.Equal(readWords(own, "cgroup.procs"), []string{self}) {
		leaf := filepath.Join(own, leafName)
		_ = os.Mkdir(leaf, 0o755) // it may be there, and the write fails if it isn't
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

// enableControllers passes each controller on to the children of dir, where that is allowed.
func enableControllers(dir string) string {
	available := readWords(dir, "cgroup.controllers")
	for _, name := range controllers {
		if slices.Contains(available, name) {
			_ = writeControl(dir, "cgroup.subtree_control", "+"+name) // the caller reads what came of it
		}
	}
	return dir
}

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}
