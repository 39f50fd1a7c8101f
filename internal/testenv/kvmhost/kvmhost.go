// Package kvmhost runs a test on an emulated machine that has a working /dev/kvm, so that Firecracker can be tested on machines
// without KVM. The emulated machine has no network card and no shared folder, and timings taken in it say nothing about real hardware.
package kvmhost

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/agent/image"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
	"holdco/internal/tsc"
	"holdco/internal/vmboot"
)

const insideEnv = "HOLDCO_KVMHOST"

// The emulated host has room for a server, two agents and ten VMs of 512 MiB. It takes only the memory and disk that it really uses.
const (
	memory   = "8G"
	diskSize = 128 << 30
)

// Inside reports whether this process runs on the emulated host, where everything is many times slower.
func Inside() bool { return os.Getenv(insideEnv) != "" }

// Enter reports whether the test is running inside the emulated host. If not, Enter boots that host, runs the same test there as root,
// adopts that run's output and result, and returns false:
//
//	if !kvmhost.Enter(t) { return }
//
// The host has the debian image's programs, firecracker, the files that testbin and Image return, and the module's files other than Go
// code. It has one CPU, loopback is up, /tmp is on a disk, and cgroups are version 2.
func Enter(t *testing.T) bool {
	t.Helper()
	if !Inside() {
		boot(t, t.Name(), testbin.Holdco, testbin.Builtin)
	}
	return Inside()
}

// EnterWithGuest is like Enter, but doesn't build the holdco program. It is for tests that only run sandboxes.
func EnterWithGuest(t *testing.T) bool {
	t.Helper()
	if !Inside() {
		boot(t, t.Name(), testbin.Builtin)
	}
	return Inside()
}

// Output runs another test of this package in the emulated host, and returns what it printed. The programs of the
// given main packages are on PATH there.
func Output(t *testing.T, test string, packages ...string) string {
	t.Helper()
	var more []func(testing.TB) string
	for _, name := range packages {
		more = append(more, func(t testing.TB) string { return build(t, name) })
	}
	return boot(t, test, more...)
}

func boot(t *testing.T, test string, more ...func(testing.TB) string) string {
	t.Helper()
	qemu := need.Tool(t, "qemu-system-x86_64")
	programs := []string{need.Firecracker(t), testbin.Guest(t)}
	for _, program := range more {
		programs = append(programs, program(t))
	}
	folder := Image(t)
	built, err := image.Open(folder)
	check(t, err)

	dir := t.TempDir()
	writeInitrd(t, filepath.Join(dir, "initrd"), built.Modules)
	ctx, args := t.Context(), []string{"-test.v", "-test.run=" + runPattern(test, flag.Lookup("test.run").Value.String())}
	if deadline, ok := t.Deadline(); ok {
		// The test inside the host gets the shorter timeout, so that it can print its stack traces before QEMU is killed.
		left := time.Until(deadline)
		args = append(args, fmt.Sprint("-test.timeout=", left*8/10))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left*95/100)
		defer cancel()
	}
	seed := filepath.Join(dir, "seed")
	stage(t, filepath.Join(seed, "root"), folder, programs, args)
	check(t, vmboot.MakeDisk(ctx, filepath.Join(dir, "disk"), diskSize, seed))
	check(t, os.RemoveAll(seed))

	var output, complaints strings.Builder
	cmd := exec.CommandContext(ctx, qemu, qemuArgs(built)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, io.MultiWriter(&output, t.Output()), &complaints
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Linux sends Pdeathsig when the thread that started QEMU ends, so keep that thread alive.
	err = cmd.Run()
	runtime.UnlockOSThread()

	status, _ := os.ReadFile(filepath.Join(dir, "status")) // The file is missing if QEMU never started, which is reported below.
	switch {
	case string(status) != "0":
		console, _ := os.ReadFile(filepath.Join(dir, "console"))
		t.Fatalf("the test did not pass in the emulated host (wait status %q, QEMU's error %v)\n%s\nthe host's console:\n%s",
			status, err, &complaints, console[max(0, len(console)-8<<10):])
	case strings.Contains(output.String(), "--- SKIP: "+test+" ("):
		t.Skip("skipped in the emulated host")
	case !strings.Contains(output.String(), "--- PASS: "+test+" ("):
		t.Fatal("the emulated host did not run the test")
	}
	return output.String()
}

// runPattern returns a -run pattern for the named test, limited to the subtests that outer (this process's own -run) selects.
func runPattern(name, outer string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	if asked := strings.Split(outer, "/"); len(asked) > len(levels) {
		levels = append(levels, asked[len(levels):]...)
	}
	return strings.Join(levels, "/")
}

func qemuArgs(built *image.Built) []string {
	return []string{
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none",
		// The CPU is an AMD model, because QEMU can emulate AMD's virtualization instructions (svm), but not Intel's.
		"-machine", "q35", "-accel", "tcg", "-cpu", "EPYC,+svm,+npt,check=off",
		// With two CPUs under QEMU 7.2, the host's kernel can lock up when several VMs start at once.
		"-smp", "1", "-m", memory,
		"-kernel", built.Kernel, "-initrd", "initrd",
		"-append", fmt.Sprintf("console=ttyS0 quiet panic=-1 no_timer_check nosoftlockup mitigations=off tsc=reliable tsc_early_khz=%d rdinit=%s",
			tsc.KHz(), vmboot.Init),
		"-drive", "if=virtio,format=raw,readonly=on,file=" + strings.ReplaceAll(built.Root, ",", ",,"),
		"-drive", "if=virtio,format=raw,cache=unsafe,file=disk",
		"-serial", "file:console", "-serial", "stdio", "-serial", "file:status",
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
