package filetree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// archive builds a stream from entries in the form that listing returns: "folder/", "link -> target" or "file=contents".
func archive(t testing.TB, entries ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		name, contents, _ := strings.Cut(entry, "=")
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o6777, Size: int64(len(contents))}
		if folder, ok := strings.CutSuffix(entry, "/"); ok {
			header.Typeflag, header.Name = tar.TypeDir, folder
		} else if name, target, ok := strings.Cut(entry, " -> "); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, " hard "); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		}
		check(t, w.WriteHeader(header))
		_, _ = io.WriteString(w, contents)
	}
	check(t, errors.Join(w.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader}), w.Close()))
	return out.Bytes()
}

func listing(t testing.TB, dir string) (all []string) {
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		check(t, err)
		switch name, _ := filepath.Rel(dir, path); {
		case path == dir:
		case info.IsDir():
			all = append(all, name+"/")
		case info.Mode().IsRegular():
			if info.Mode()&^0o755 != 0 {
				t.Errorf("%s has mode %s", name, info.Mode())
			}
			contents, _ := os.ReadFile(path)
			all = append(all, fmt.Sprintf("%s=%s", name, contents))
		default:
			target, _ := os.Readlink(path)
			all = append(all, name+" -> "+target)
		}
		return nil
	}))
	return all
}

var strict = Options{MaxBytes: 100, Skip: func(_, _ string) {}}

// fixture describes the files that the tests start with: a destination folder whose symbolic links point outside it.
var fixture = []string{"dest/", "dest/got/", "dest/got/door -> ../../kept", "dest/got/note -> ../../kept/file", "kept/", "kept/file=old"}

func newFixture(t testing.TB) string {
	dir := t.TempDir()
	check(t, Unpack(bytes.NewReader(archive(t, append([]string{"./"}, fixture...)...)), dir, ".", strict))
	return dir
}

func TestRoundTrip(t *testing.T) {
	source, dest := newFixture(t), t.TempDir()
	check(t, syscall.Mkfifo(source+"/fifo", 0o600))
	var packed bytes.Buffer
	var skipped []string
	check(t, Pack(&packed, source, func(name, _ string) { skipped = append(skipped, name) }))
	for range 2 { // The second copy is merged into the first.
		check(t, Unpack(bytes.NewReader(packed.Bytes()), dest, "copy", strict))
	}
	if got := listing(t, dest+"/copy"); !slices.Equal(got, fixture) || !slices.Equal(skipped, []string{"fifo"}) {
		t.Errorf("got %q, without %q", got, skipped)
	}
	if err := Pack(io.Discard, source+"/dest/got/door", nil); err == nil || !strings.Contains(err.Error(), "not followed") {
		t.Errorf("packing a link gave %v", err)
	}
}

func TestRefusedCopyChangesNothing(t *testing.T) {
	whole := archive(t, "./", "a=1", "b=2")
	for _, c := range []struct {
		stream []byte
		says   string
	}{
		{archive(t, "./", "../../kept/file=new"), "not in a folder"},
		{archive(t, "./", "/file=new"), "not in a folder"},
		{archive(t, "./", "a/", "a/../b=new"), "not in a folder"},
		{archive(t, "other=new"), "not in a folder"},
		{archive(t, "./", "a/", "l -> a", "l/file=new"), "not in a folder"},
		{archive(t, "./", "l -> a", "l=new"), "exists"},
		{archive(t, "./", "l -> .", "l/"), "exists"},
		{archive(t, "./", "a=new", "door/", "door/file=new"), "in the way"},
		{archive(t, ".=new"), "in the way"},
		{archive(t, ". -> a"), "never copied"},
		{archive(t, "./", "h hard ../../kept/file"), "never copied"},
		{archive(t, "./", "a="+strings.Repeat("x", 60), "b="+strings.Repeat("x", 41)), "larger than its limit"},
		{archive(t, "./", strings.Repeat("a/", maxDepth+1)), "deeper than"},
		{archive(t, "./", strings.Repeat("a", maxHeader)), "broke off"},
		{whole[:3*512], "broke off"},
		{archive(t), "not in a folder"},
		{slices.Concat(whole, make([]byte, maxHeader)), "after its end"},
	} {
		dir := newFixture(t)
		if err := Unpack(bytes.NewReader(c.stream), dir+"/dest", "got", strict); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %q", err, c.says)
		}
		if got := listing(t, dir); !slices.Equal(got, fixture) {
			t.Errorf("after %q there is %q", c.says, got)
		}
	}
	dir, late := t.TempDir(), errors.New("the sender failed at the last")
	if err := Unpack(io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(late)), dir, "got", strict); !errors.Is(err, late) || listing(t, dir) != nil {
		t.Errorf("got %v and %q", err, listing(t, dir))
	}
}

func TestLinksStayInside(t *testing.T) {
	dir := newFixture(t)
	stream := archive(t, "./", "note=new", "a/", "a/top -> ..", "a/out -> ../..", "by-link -> a/top/..", "full -> /etc")
	check(t, Unpack(bytes.NewReader(stream), dir+"/dest", "got", strict))
	want := []string{"dest/", "dest/got/", "dest/got/a/", "dest/got/a/top -> ..", fixture[2], "dest/got/note=new", "kept/", "kept/file=old"}
	if got := listing(t, dir); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(archive(f, "./", "a/", "a/l -> ../note", "note=new"))
	f.Add(archive(f, "./", "door/", "door/file=new"))
	f.Add(archive(f, "./", "../../kept/file=new"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		dir := newFixture(t)
		err := Unpack(bytes.NewReader(stream), dir+"/dest", "got", strict)
		got := listing(t, dir)
		inside := func(entry string) bool { return strings.HasPrefix(entry, "dest/got/") }
		if err != nil && !slices.Equal(got, fixture) || !slices.Equal(slices.DeleteFunc(got, inside), slices.DeleteFunc(slices.Clone(fixture), inside)) {
			t.Errorf("after %v there is %q", err, listing(t, dir))
		}
	})
}
