package keeper

import (
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/moby/sys/mountinfo"
)

// tree makes a folder with the given files, as a fake cgroup file system.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	top := t.TempDir()
	for name, text := range files {
		path := filepath.Join(top, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestHomesInVersion1(t *testing.T) {
	top := tree(t, map[string]string{"cpu/job/cgroup.procs": "", "memory/cgroup.procs": ""})
	got := findParents([]*mountinfo.Info{
		{FSType: "cgroup", VFSOptions: "rw,cpu,cpuacct", Root: "/", Mountpoint: top + "/cpu"},
		{FSType: "cgroup", VFSOptions: "rw,memory", Root: "/container", Mountpoint: top + "/memory"},
		{FSType: "cgroup", VFSOptions: "rw,pids", Root: "/container", Mountpoint: top + "/memory"},
	}, "3:cpu,cpuacct:/job\n2:memory:/container\n1:pids:/elsewhere\n0::/\n")
	if want := (map[string]cgroupParent{"cpu": {dir: top + "/cpu/job"}, "memory": {dir: top + "/memory"}}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSharedCgroupPutsSandboxesBesideIt(t *testing.T) {
	top := tree(t, map[string]string{
		"user/cgroup.procs": "", "user/cgroup.subtree_control": "io memory pids\n",
		"user/shell/cgroup.type": "domain\n", "user/shell/cgroup.controllers": "memory pids\n",
		"user/shell/cgroup.procs": "1\n" + strconv.Itoa(os.Getpid()),
	})
	got := findParents([]*mountinfo.Info{{FSType: "cgroup2", Root: "/", Mountpoint: top}}, "0::/user/shell\n")
	parent := cgroupParent{dir: top + "/user", unified: true}
	if want := (map[string]cgroupParent{"memory": parent, "pids": parent, freezer: parent}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPlanFollowsEachHomesVersion(t *testing.T) {
	parents := map[string]cgroupParent{"cpu": {dir: "/one"}, "memory": {dir: "/two", unified: true}, "pids": {dir: "/two", unified: true}}
	got := map[string]string{}
	for dir, settings := range planCgroups(parents, Limits{CPUs: 0.001, Memory: 4096, Pids: 1 << 40}) {
		for _, s := range settings {
			got[filepath.Join(filepath.Dir(dir), s.file)] = s.value
		}
	}
	want := map[string]string{"/one/cpu.cfs_quota_us": "1000", "/two/memory.max": "4096", "/two/memory.swap.max": "0", "/two/pids.max": "4194304"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if dirs := planCgroups(parents, Limits{}).dirs(); len(dirs) != 1 || filepath.Dir(dirs[0]) != "/one" {
		t.Errorf("no limits gave %v, and not just a share of the CPU", dirs)
	}
}
