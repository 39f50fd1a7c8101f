package image

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func squashHeader(length uint64) string {
	return string(binary.LittleEndian.AppendUint64([]byte("hsqs"+strings.Repeat("\x00", 36)), length))
}

// folder makes the smallest image that Open accepts. changes replaces the content of files, and "" leaves a file out.
func folder(t *testing.T, changes map[string]string) string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		rootFile: squashHeader(48), kernelFile: elfMagic, modulesFile: "070701",
		manifestFile: `{"version": 1, "kernel_version": "6.1.0", "arch": "amd64"}`,
	} {
		if changed, ok := changes[name]; ok {
			text = changed
		}
		if text != "" {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		}
	}
	return dir
}

func TestOpenGivesAbsolutePaths(t *testing.T) {
	dir := folder(t, nil)
	t.Chdir(dir)
	got, err := Open(".")
	check(t, err)
	want := Built{Root: dir + "/root", Kernel: dir + "/kernel", Modules: dir + "/modules", KernelVersion: "6.1.0", Arch: "amd64"}
	if !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, want %+v", *got, want)
	}
}

func TestNotedProgramsAreFoundInAnyBinFolder(t *testing.T) {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, name := range []string{"./bin/sh", "usr/bin/sh", "opt/node/bin/pi", "usr/share/doc/git", "usr/bin/claude-like"} {
		check(t, archive.WriteHeader(&tar.Header{Name: name}))
	}
	check(t, archive.Close())
	if got := notedPrograms(&data); !slices.Equal(got, []string{"pi", "sh"}) || data.Len() > 0 {
		t.Errorf("found %v, and left %d bytes unread", got, data.Len())
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{manifestFile, "", `no file "image.json"`},
		{manifestFile, "{", "image.json: "},
		{manifestFile, `{"version": 2}`, "version 2"},
		{manifestFile, `{"version": 1}`, "lacks kernel_version"},
		{rootFile, "ext4", "not a SquashFS"},
		{rootFile, "hsqs", "cut short"},
		{rootFile, squashHeader(49), "cut short"},
		{kernelFile, "MZ", "not an uncompressed ELF"},
		{modulesFile, "", `no file "modules"`},
	} {
		_, err := Open(folder(t, map[string]string{c.file: c.text}))
		wantError(t, err, c.want, "holdco image build")
	}
}

func TestShippedRecipesLoad(t *testing.T) {
	if !slices.Contains(Recipes(), "debian") {
		t.Fatalf("the recipes are %q", Recipes())
	}
	for _, name := range Recipes() {
		r, err := loadRecipe(name)
		check(t, err)
		if r.Suite == "" || r.Kernel == "" || len(r.Packages) == 0 {
			t.Errorf("%s is incomplete: %+v", name, r)
		}
	}
}

func TestBuildRefusesBeforeItWrites(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	missing := filepath.Join(t.TempDir(), "new")
	_, err := Build(t.Context(), "../debian", missing, io.Discard)
	wantError(t, err, "no image recipe", "choose from: debian")
	_, err = Build(t.Context(), "debian", missing, io.Discard)
	wantError(t, err, "mmdebstrap", "apt-get install")
	if _, err := os.Stat(missing); err == nil {
		t.Error("a refused build made its folder")
	}

	own := folder(t, map[string]string{manifestFile: "", kernelFile: "my notes"})
	_, err = Build(t.Context(), "debian", own, io.Discard)
	wantError(t, err, "is not an image", "new or empty folder")
	_, err = Build(t.Context(), "debian", filepath.Join(own, kernelFile), io.Discard)
	wantError(t, err, "new or empty folder")
}

func TestFailedBuildLeavesAllAsItWas(t *testing.T) {
	tools := t.TempDir()
	for _, name := range []string{"mmdebstrap", "tar2sqfs", "newuidmap"} {
		check(t, os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\necho 'E: no mirror' >&2\nexit 1\n"), 0o755))
	}
	t.Setenv("PATH", tools)
	dir := folder(t, nil)
	_, err := Build(t.Context(), "debian", dir, io.Discard)
	wantError(t, err, "E: no mirror", "A build needs a Debian mirror")
	_, err = Open(dir)
	check(t, err)
	if entries, _ := os.ReadDir(dir); len(entries) != 4 {
		t.Errorf("the folder holds %v", entries)
	}
	empty := t.TempDir()
	for _, output := range []string{empty, filepath.Join(empty, "new", "image")} {
		_, err = Build(t.Context(), "debian", output, io.Discard)
		wantError(t, err, "E: no mirror")
		if entries, err := os.ReadDir(empty); err != nil || len(entries) > 0 {
			t.Errorf("a failed build in %s left %v, %v", output, entries, err)
		}
	}
}

func TestOneBuildAtATime(t *testing.T) {
	dir := t.TempDir()
	leftover := filepath.Join(dir, workFolder, "tree.tar")
	check(t, os.MkdirAll(leftover, 0o755))
	check(t, checkTarget(dir))
	_, release, err := lockFolder(dir)
	check(t, err)
	if _, err := os.Stat(leftover); err == nil {
		t.Error("what a killed build left is still there")
	}
	_, _, err = lockFolder(dir)
	wantError(t, err, "another build")
	release()
	_, release, err = lockFolder(dir)
	check(t, err)
	release()
}

func TestDebianSources(t *testing.T) {
	const targets = `Debian bookworm http://me:secret@mirror.example/debian/
Debian bookworm http://mirror.example/debian/
Debian bookworm-security https://mirror.example/security/
Debian bookworm-backports http://mirror.example/debian/
Debian bookworm cdrom://disc/
Debian trixie-updates http://mirror.example/debian/
Vendor bookworm http://vendor.example/
`
	want := []string{"deb http://mirror.example/debian/ bookworm main", "deb https://mirror.example/security/ bookworm-security main"}
	if got := debianSources(targets, "bookworm"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := debianSources(targets, "trixie"); got != nil {
		t.Errorf("a host with a suite's updates alone gave %q", got)
	}
}
