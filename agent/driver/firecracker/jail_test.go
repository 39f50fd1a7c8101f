//go:build full

package firecracker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"holdco/agent/driver/microvm"
	"holdco/api"
	"holdco/internal/testenv/kvmhost"
)

// process is the path of a process's folder in /proc.
type process string

func vmms(t *testing.T) []process {
	files, err := filepath.Glob("/proc/[0-9]*/comm")
	check(t, err)
	var found []process
	for _, file := range files {
		if name, _ := os.ReadFile(file); string(name) == "firecracker\n" {
			found = append(found, process(filepath.Dir(file)))
		}
	}
	return found
}

func vmmOf(t *testing.T, vm *testVM) process {
	disk, err := os.Stat(filepath.Join(vm.dir, microvm.DiskFile))
	check(t, err)
	for _, p := range vmms(t) {
		if held, err := os.Stat(p.path("root" + microvm.JailDisk)); err == nil && os.SameFile(held, disk) {
			return p
		}
	}
	t.Fatal("no VMM has this VM's disk")
	return ""
}

func (p process) path(name string) string { return filepath.Join(string(p), name) }

func (p process) read(t *testing.T, name string) string {
	text, err := os.ReadFile(p.path(name))
	check(t, err)
	return string(text)
}

func (p process) link(t *testing.T, name string) string {
	target, err := os.Readlink(p.path(name))
	check(t, err)
	return target
}

func (p process) status(t *testing.T, key string) []string {
	_, rest, _ := strings.Cut(p.read(t, "status"), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

func TestJail(t *testing.T) {
	if !kvmhost.EnterWithGuest(t) {
		return
	}
	d, profile := testDriver(t), &api.Profile{Memory: microvm.MinMemory, Cpus: 0.9}
	one, other := inspectJail(t, startVM(t, d, profile)), inspectJail(t, startVM(t, d, profile))
	if user := one.status(t, "Uid")[0]; user == other.status(t, "Uid")[0] {
		t.Errorf("two VMMs share the user %s", user)
	}
	if one.link(t, "ns/net") == other.link(t, "ns/net") {
		t.Error("two VMMs share a network")
	}
	if groups := one.status(t, "Groups"); len(groups) > 0 {
		t.Errorf("the VMM has the groups %v", groups)
	}
	m, err := microvm.NewMachine(profile, nil)
	check(t, err)
	cgroup := process("/sys/fs/cgroup" + strings.TrimSpace(strings.TrimPrefix(one.read(t, "cgroup"), "0::")))
	for file, want := range map[string]any{"memory.max": m.VMM.Memory, "cpu.max": "90000 100000", "pids.max": m.VMM.Pids} {
		if got := cgroup.read(t, file); got != fmt.Sprintln(want) {
			t.Errorf("%s is %q, want %v", file, got, want)
		}
	}
}

// inspectJail looks at a running VMM from the host's side, through /proc.
func inspectJail(t *testing.T, vm *testVM) process {
	p := vmmOf(t, vm)
	inspectPrivileges(t, p)
	inspectFiles(t, p)
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		if p.link(t, "ns/"+kind) == process("/proc/self").link(t, "ns/"+kind) {
			t.Errorf("the VMM shares the host's %s namespace", kind)
		}
	}
	var links []string
	for line := range strings.Lines(p.read(t, "net/dev")) {
		if name, _, ok := strings.Cut(line, ":"); ok {
			links = append(links, strings.TrimSpace(name))
		}
	}
	if slices.Sort(links); !slices.Equal(links, []string{"lo", "tap0"}) {
		t.Errorf("the VMM's network has %q", links)
	}
	for _, pair := range strings.Split(p.read(t, "environ"), "\x00") {
		if pair != "" && !strings.HasPrefix(pair, "LD_LIBRARY_PATH=") {
			t.Errorf("the VMM's environment has %q", pair)
		}
	}
	return p
}

func inspectPrivileges(t *testing.T, p process) {
	if ids := p.status(t, "NSpid"); ids[len(ids)-1] != "1" {
		t.Errorf("the VMM is not the first process of its namespace: %v", ids)
	}
	for _, file := range []string{"uid_map", "gid_map"} {
		if f := strings.Fields(p.read(t, file)); len(f) != 3 || f[0] == "0" || f[1] == "0" || f[2] != "1" {
			t.Errorf("%s is %v, want one id that is root on neither side", file, f)
		}
	}
	threads, err := filepath.Glob(p.path("task/*"))
	check(t, err)
	const none = "0000000000000000"
	for _, thread := range threads {
		for key, want := range map[string]string{
			"CapInh": none, "CapPrm": none, "CapEff": none, "CapBnd": none, "CapAmb": none, "NoNewPrivs": "1", "Seccomp": "2",
		} {
			if got := process(thread).status(t, key); !slices.Equal(got, []string{want}) {
				t.Errorf("%s has %s %v, want %s", thread, key, got, want)
			}
		}
	}
}

func inspectFiles(t *testing.T, p process) {
	program, err := findVMM(t.Context())
	check(t, err)
	want := slices.Concat(program.libraries, []string{
		"/dev/kvm", "/dev/net/tun", "/dev/urandom", "/disk", "/firecracker", "/image", "/initrd", "/kernel",
		"/memory", "/state",
		"/vm/api.sock", "/vm/vsock.sock",
	})
	var seen, writable []string
	check(t, fs.WalkDir(os.DirFS(p.path("root")), ".", func(name string, entry fs.DirEntry, err error) error {
		var mount unix.Statfs_t
		if err := errors.Join(err, unix.Statfs(p.path("root")+"/"+name, &mount)); err != nil {
			return err
		}
		if !entry.IsDir() {
			seen = append(seen, "/"+name)
		}
		if mount.Flags&unix.ST_RDONLY == 0 && (entry.IsDir() || entry.Type().IsRegular()) && !strings.HasPrefix(name, "dev/") {
			writable = append(writable, "/"+name)
			if mount.Flags&unix.ST_NOEXEC == 0 {
				t.Errorf("the VMM could run what it writes to /%s", name)
			}
		}
		return nil
	}))
	slices.Sort(want)
	if slices.Sort(seen); !slices.Equal(seen, want) {
		t.Errorf("the VMM sees\n%q, want\n%q", seen, want)
	}
	if !slices.Equal(writable, []string{"/disk", "/vm"}) {
		t.Errorf("the VMM can write to %q", writable)
	}
	if info, err := os.Stat(p.path("root/vm")); err != nil || info.Mode()&0o222 != 0 {
		t.Errorf("the VMM can still make files: %v, %v", info, err)
	}

	descriptors, err := filepath.Glob(p.path("fd/*"))
	check(t, err)
	for _, fd := range descriptors {
		if target, _ := os.Readlink(fd); filepath.IsAbs(target) && target != "/dev/null" && !slices.Contains(want, target) {
			t.Errorf("the VMM holds %s open", target)
		}
	}
}
