//go:build full

package firecracker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/drivertest"
	"holdco/agent/driver/microvm"
	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/testbin"
)

// stepTimeout is how long one step may take on a busy, emulated host before it counts as hung.
const stepTimeout = 4 * time.Minute

func testImage(t *testing.T) *driver.Image {
	built, err := image.Open(kvmhost.Image(t))
	check(t, err)
	return &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules}
}

func testDriver(t *testing.T) *firecracker {
	return New(driver.Config{Guest: testbin.Guest(t), Dir: t.TempDir()}).(*firecracker)
}

type testVM struct {
	driver.Instance
	dir    string
	client *channel.Client
	root   bool
}

func startVM(t *testing.T, d driver.Driver, p *api.Profile) *testVM {
	t.Helper()
	dir, began := filepath.Join(t.TempDir(), "sandbox"), time.Now()
	vm, err := d.Start(t.Context(), driver.Spec{Dir: dir, Profile: p, Image: testImage(t)})
	check(t, err)
	t.Logf("started in %s, emulated", time.Since(began).Round(time.Millisecond))
	t.Cleanup(func() { check(t, errors.Join(vm.Close(), d.Destroy(context.Background(), dir))) })
	conn, err := vm.Channel(t.Context())
	check(t, err)
	client, err := channel.Connect(t.Context(), conn)
	check(t, err)
	t.Cleanup(func() { client.Close() })
	return &testVM{Instance: vm, dir: dir, client: client, root: slices.Contains(p.GetPermit(), "root")}
}

// expect runs a script in the VM, as root if the VM permits root, and checks that the output contains want.
func (vm *testVM) expect(t *testing.T, script, want string) {
	t.Helper()
	var out strings.Builder
	ctx, cancel := context.WithTimeout(t.Context(), stepTimeout)
	defer cancel()
	_, err := vm.client.Run(ctx, channel.Command{Args: []string{"sh", "-c", script}, Root: vm.root, Stdout: &out, Stderr: &out})
	if err != nil || !strings.Contains(out.String(), want) {
		t.Errorf("%s\ngave %q, %v; want %q", script, out.String(), err, want)
	}
}

func TestConformance(t *testing.T) {
	if kvmhost.EnterWithGuest(t) {
		drivertest.Run(t, drivertest.Subject{New: New, Image: testImage(t), StepTimeout: stepTimeout})
	}
}

func TestMachine(t *testing.T) {
	if !kvmhost.EnterWithGuest(t) {
		return
	}
	d := testDriver(t)
	vm := startVM(t, d, &api.Profile{Memory: microvm.MinMemory, Disk: 32 << 20, Permit: []string{"root"}})
	t.Run("has only the devices of a sandbox", func(t *testing.T) {
		vm.expect(t, "echo $(basename -a $(readlink /sys/bus/virtio/devices/*/driver) | sort).",
			"virtio_blk virtio_blk virtio_net vmw_vsock_virtio_transport.")
		vm.expect(t, "grep -qwE 'vmx|svm' /proc/cpuinfo || echo hidden", "hidden")
	})
	t.Run("opens its channel only to the host", func(t *testing.T) {
		const greet = `$SIG{PIPE} = "IGNORE"; socket(S, 40, 1, 0) && connect(S, pack("SSLLL", 40, 0, %d, 1, 0)) or die $!;
			syswrite(S, "holdco-channel\0\1"); print sysread(S, $_, 1) ? "answered" : "dropped"`
		vm.expect(t, "modprobe vsock_loopback && perl -e '"+fmt.Sprintf(greet, channel.VsockPort)+"'", "dropped")
	})
	t.Run("writes stay on its own disk", func(t *testing.T) {
		vm.expect(t, "cat /sys/block/vda/ro", "1")
		vm.expect(t, "echo mine >/usr/bin/git && mv /usr/share/git-core /usr/share/moved && sync && cat /usr/bin/git", "mine")
		startVM(t, d, nil).expect(t, "test -d /usr/share/git-core && git --version", "git version")
	})
	t.Run("outlives a full disk and a memory hog", func(t *testing.T) {
		vm.expect(t, "cat /dev/zero >/big; sync; rm /big", "No space left")
		vm.expect(t, "tail /dev/zero; echo status $?", "status 137")
		vm.expect(t, "dmesg", "Memory cgroup out of memory")
		if info, err := os.Stat(filepath.Join(vm.dir, microvm.DiskFile)); err != nil || info.Size() != 32<<20 {
			t.Errorf("the disk is now %v, %v", info, err)
		}
	})
	t.Run("a panic ends it, and its console is kept", func(t *testing.T) {
		go vm.client.Run(t.Context(), channel.Command{Args: []string{"sh", "-c", "echo c >/proc/sysrq-trigger"}, Root: true}) //nolint:errcheck // The kernel crashes, so no status comes back.
		<-vm.Done()
		wantError(t, vm.Err(), "Kernel panic")
		_, err := vm.Channel(t.Context())
		wantError(t, err, "Kernel panic")
	})
}

func TestFailedBootSaysWhyAndLeavesNothing(t *testing.T) {
	if !kvmhost.EnterWithGuest(t) {
		return
	}
	junk := filepath.Join(t.TempDir(), "junk")
	check(t, os.WriteFile(junk, make([]byte, 1<<20), 0o644))
	for name, c := range map[string]struct {
		spoil func(*firecracker, *driver.Image)
		want  string
	}{
		"a missing root": {func(_ *firecracker, i *driver.Image) { i.Root = junk + "2" }, "is missing"},
		"a bad kernel":   {func(_ *firecracker, i *driver.Image) { i.Kernel = junk }, "status 400"},
		"a bad root":     {func(_ *firecracker, i *driver.Image) { i.Root = junk }, "init: mounting /dev/vda"},
		"no answer":      {func(d *firecracker, _ *driver.Image) { d.probeTimeout = time.Second }, "KVM did not boot a kernel"},
	} {
		t.Run(name, func(t *testing.T) {
			d, img := testDriver(t), testImage(t)
			c.spoil(d, img)
			_, err := d.Probe(t.Context(), img)
			wantError(t, err, c.want)
			t.Log(err)
			if left, _ := os.ReadDir(d.Config.Dir); len(left) > 0 || len(vmms(t)) > 0 {
				t.Errorf("it left the files %v and the processes %v", left, vmms(t))
			}
		})
	}
	t.Run("no namespaces", func(t *testing.T) {
		d := testDriver(t)
		if _, err := d.Probe(t.Context(), nil); !errors.Is(err, driver.ErrNeedsImage) {
			t.Fatal("a sound host with no image gave", err)
		}
		// This setting affects only the emulated machine in which this test runs, and which is then discarded.
		check(t, os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0))
		_, err := d.Probe(t.Context(), nil)
		wantError(t, err, "can't make the user namespaces", "`sysctl -w user.max_user_namespaces=16384`")
	})
}

func TestOrdinaryUser(t *testing.T) {
	if !kvmhost.EnterWithGuest(t) {
		return
	}
	if os.Getuid() == 0 {
		var kvm syscall.Stat_t
		check(t, syscall.Stat("/dev/kvm", &kvm))
		for _, groups := range [][]uint32{nil, {kvm.Gid}} {
			again := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
			again.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1234, Gid: 1234, Groups: groups}}
			if out, err := again.CombinedOutput(); err != nil {
				t.Errorf("in the groups %v: %v\n%s", groups, err, out)
			}
		}
		return
	}
	d := testDriver(t)
	if groups, _ := os.Getgroups(); len(groups) == 0 {
		_, err := d.Probe(t.Context(), nil)
		wantError(t, err, "may not open /dev/kvm", "group kvm")
		return
	}
	vm := startVM(t, d, &api.Profile{Cpus: 0.9})
	inspectJail(t, vm)
	// This user can make no cgroup on the host, so the guest must enforce the CPU limit.
	vm.expect(t, "cat /sys/fs/cgroup/commands/cpu.max", "90000 100000")
}

// TestFiveAtOnce runs as many VMs as a small firm has. Each runs the programs that a playbook and a git server use.
func TestFiveAtOnce(t *testing.T) {
	if !kvmhost.EnterWithGuest(t) {
		return
	}
	const work = `set -e; git init -q --bare origin; git init -q site; cd site
		printf 'b 2\na 1\n' | sort | cut -d' ' -f1 | sed s/a/A/ | awk '{ printf "%s", $0 }' >page; git add -A
		git -c user.name=A -c user.email=a@example.com commit -qm first; git push -q ../origin HEAD:refs/heads/main
		git -C ../origin bundle create -q - --all >../bundle; git -C ../origin show main:page`
	d := testDriver(t)
	var all, working sync.WaitGroup
	working.Add(5)
	for i := range 5 {
		all.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				done := sync.OnceFunc(working.Done)
				defer done()
				vm := startVM(t, d, &api.Profile{Memory: 512 << 20})
				check(t, vm.client.Setup(t.Context(), channel.Setup{Hostname: fmt.Sprint("vm", i)}))
				vm.expect(t, work, "Ab")
				done()
				working.Wait() // Wait for the others, so that all five VMs run at the same time.
				vm.expect(t, "uname -n", fmt.Sprint("vm", i))
			})
		})
	}
	all.Wait()
	if left := vmms(t); len(left) > 0 {
		t.Errorf("the VMMs %v are left", left)
	}
}
