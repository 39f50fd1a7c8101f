package vmboot

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cavaliergopher/cpio"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOptionsSurviveTheCommandLine(t *testing.T) {
	for _, want := range []Options{{}, {Root: true, CPUs: 0.01}, {Exec: true, Pids: 1 << 22, CPUs: 1.5}} {
		_, args, _ := strings.Cut(want.KernelArgs(), " -- "+Command+" ")
		if got, err := ParseOptions(strings.Fields(args)); got != want || err != nil {
			t.Errorf("%q gave %+v, %v; want %+v", args, got, err, want)
		}
	}
	for _, bad := range []string{"-pids=many", "-other", "word"} {
		if _, err := ParseOptions([]string{bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestInitrdIsTheModulesAndThenInit(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/modules", []byte("mods"), 0o644))
	check(t, os.WriteFile(dir+"/program", []byte("program"), 0o600))
	var initrd bytes.Buffer
	check(t, WriteInitrd(&initrd, dir+"/modules", dir+"/program"))
	if first := initrd.Next(4); string(first) != "mods" {
		t.Fatalf("it starts with %q", first)
	}
	r := cpio.NewReader(&initrd)
	h, err := r.Next()
	check(t, err)
	if body, _ := io.ReadAll(r); "/"+h.Name != Init || h.Mode.Perm() != 0o755 || string(body) != "program" {
		t.Errorf("init is %+v, holding %q", h, body)
	}
}

func TestDiskIsSparseAndNeverReplacesAFile(t *testing.T) {
	if _, err := FindMke2fs(); err != nil {
		t.Skip(err)
	}
	const size = 16 << 30
	path := filepath.Join(t.TempDir(), "disk")
	check(t, MakeDisk(t.Context(), path, size, ""))
	var info syscall.Stat_t
	check(t, syscall.Stat(path, &info))
	if info.Size != size || info.Blocks*512 > size/100 || info.Mode&0o077 != 0 {
		t.Errorf("the disk has %d bytes, takes %d, and has mode %o", info.Size, info.Blocks*512, info.Mode)
	}
	if err := MakeDisk(t.Context(), path, size, ""); !os.IsExist(err) {
		t.Errorf("a second disk in the same place: %v", err)
	}
}
