//go:build full

package deploy

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
	"holdco/internal/tsc"
)

// TestUnderSystemd boots Debian in QEMU, with no network card, and runs testdata/guest.sh there.
// HOLDCO_TEST_DEBIAN names a folder in which to keep that Debian for the next run.
func TestUnderSystemd(t *testing.T) {
	deb := os.Getenv("HOLDCO_TEST_DEB")
	if deb == "" {
		t.Skip("it takes minutes; to run it, set HOLDCO_TEST_DEB to the package of `make deb`")
	}
	need.Root(t)
	debian, dir := cmp.Or(os.Getenv("HOLDCO_TEST_DEBIAN"), t.TempDir()), t.TempDir()
	root, disk := filepath.Join(debian, "root"), filepath.Join(debian, "disk")
	if _, err := os.Stat(root); err != nil {
		check(t, os.MkdirAll(debian, 0o755))
		sources, _ := filepath.Glob("/etc/apt/sources.list.d/debian.sources") // without these, mmdebstrap uses Debian's own mirror
		run(t, "mmdebstrap", append([]string{"--variant=apt",
			"--include=systemd-sysv,linux-image-cloud-amd64,dbus,iproute2,curl,git,ca-certificates,e2fsprogs,procps,needrestart", "bookworm", root}, sources...)...)
	}
	if _, err := os.Stat(disk); err != nil {
		run(t, "mke2fs", "-q", "-t", "ext4", "-d", root, disk, "4G")
	}
	check(t, os.CopyFS(filepath.Join(dir, "job"), os.DirFS("testdata")))
	run(t, "cp", deb, filepath.Join(dir, "job", "holdco_amd64.deb"))
	if firecracker, err := exec.LookPath("firecracker"); err == nil {
		run(t, "cp", "-L", firecracker, filepath.Join(dir, "job"))
		run(t, "cp", "-r", kvmhost.Image(t), filepath.Join(dir, "job", "image"))
	}
	run(t, "mke2fs", "-q", "-t", "ext4", "-d", filepath.Join(dir, "job"), filepath.Join(dir, "job.disk"), "1G")

	qemu := exec.CommandContext(t.Context(), need.Tool(t, "qemu-system-x86_64"), "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none",
		"-machine", "q35", "-accel", "tcg", "-cpu", "EPYC,+svm,+npt,check=off", "-m", "3G", // +svm gives the VM a /dev/kvm
		"-kernel", filepath.Join(root, "vmlinuz"), "-initrd", filepath.Join(root, "initrd.img"),
		"-append", `root=/dev/vda rw console=ttyS0 quiet panic=-1 no_timer_check nosoftlockup mitigations=off systemd.hostname=host1 `+
			fmt.Sprintf("tsc=reliable tsc_early_khz=%d ", tsc.KHz())+
			`systemd.default_timeout_start_sec=infinity systemd.run_success_action=poweroff-immediate systemd.run_failure_action=poweroff-immediate `+
			`systemd.run="/bin/sh -c 'mount /dev/vdb /mnt && bash /mnt/guest.sh >/dev/ttyS1 2>&1'"`,
		"-drive", "if=virtio,format=raw,snapshot=on,file="+disk, "-drive", "if=virtio,format=raw,file=job.disk",
		"-serial", "file:console", "-serial", "stdio")
	var output strings.Builder
	qemu.Dir, qemu.Stdout, qemu.Stderr = dir, io.MultiWriter(&output, t.Output()), t.Output()
	check(t, qemu.Run())
	if !strings.Contains(output.String(), "\nall of it held") {
		t.Errorf("guest.sh did not reach its end. The console:\n%s", read(t, filepath.Join(dir, "console")))
	}
}
