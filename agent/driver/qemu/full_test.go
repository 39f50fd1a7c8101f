//go:build full

package qemu

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/drivertest"
	"holdco/agent/driver/microvm"
	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
)

func subject(t *testing.T) drivertest.Subject {
	need.Root(t) // for /dev/net/tun
	need.Tool(t, programName)
	built, err := image.Open(kvmhost.Image(t))
	if err != nil {
		t.Fatal(err)
	}
	return drivertest.Subject{New: New, StepTimeout: 4 * time.Minute, Image: &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules}}
}

func TestConformance(t *testing.T) { drivertest.Run(t, subject(t)) }

// TestJail looks at a running QEMU from the host's side, through /proc.
func TestJail(t *testing.T) {
	sb := drivertest.NewBench(t, subject(t)).Start(t, &api.Profile{Memory: microvm.MinMemory})
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	relay, err := sb.Instance.(interface{ Pid() (int, error) }).Pid()
	if err != nil {
		t.Fatal(err)
	}
	process := "/proc/"
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", relay))
	for _, list := range lists {
		process += strings.TrimSpace(read(list))
	}
	status := read(process + "/status")
	for _, want := range []string{"Name:\tqemu-system", "CapPrm:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, want) {
			t.Errorf("its status lacks %q:\n%s", want, status)
		}
	}
	if ids := strings.Fields(read(process + "/uid_map")); len(ids) != 3 || ids[0] == "0" || ids[1] == "0" || ids[2] != "1" {
		t.Errorf("its users are %v, want one that is root on neither side", ids)
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		ours, _ := os.Readlink("/proc/self/ns/" + kind)
		if its, err := os.Readlink(process + "/ns/" + kind); err != nil || its == ours {
			t.Errorf("its %s namespace is %q, %v", kind, its, err)
		}
	}
	var seen []string
	err = fs.WalkDir(os.DirFS(process+"/root"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(name, ".so") && name != "dev/kvm" {
			seen = append(seen, name)
		}
		return err
	})
	const want = "dev/net/tun dev/urandom disk holdco-guest image initrd kernel qemu/bios-microvm.bin qemu/pvh.bin qemu-system-x86_64"
	if got := strings.Join(seen, " "); got != want || err != nil {
		t.Errorf("besides libraries it sees %s, %v", got, err)
	}
}
