package homesync

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDisk(t *testing.T) (Disk, string) {
	root := filepath.Join(t.TempDir(), "home")
	must(t, os.Mkdir(root, 0o700))
	t.Cleanup(func() { must(t, applier{}.remove(root)) })
	return Disk{Roots: []string{root}, StateDir: t.TempDir()}, root
}

// describeTree describes every file below root.
func describeTree(t *testing.T, root string) map[string]string {
	found := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		info, err := entry.Info()
		if target, notLink := os.Readlink(path); notLink == nil {
			found[path] = "-> " + target
		} else {
			content, _ := os.ReadFile(path) // This fails for a folder, which then has empty content.
			found[path] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), string(content))
		}
		return err
	}))
	return found
}

// change makes a random change to a path from a small set, so that different kinds of file often replace each other. A change that
// is impossible at that path does nothing.
func change(r *rand.Rand, root string) {
	pick := func() string {
		path := root
		for range 1 + r.IntN(3) {
			path = filepath.Join(path, []string{"a", "b", "odd \xff\n"}[r.IntN(3)])
		}
		return path
	}
	switch path := pick(); r.IntN(8) {
	case 0, 1:
		_ = os.MkdirAll(path, 0o755)
	case 2, 3:
		_ = os.WriteFile(path, fmt.Append(nil, r.IntN(10)), 0o644)
		_ = os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)) // Keep the size and the mtime the same, so that only the ctime shows the change.
	case 4:
		_ = applier{}.remove(path)
	case 5:
		_ = os.Symlink("a", path)
	case 6:
		_ = os.Chmod(path, []fs.FileMode{0o555, 0o750}[r.IntN(2)])
	default:
		_ = os.Rename(path, pick())
	}
}

func TestLayersRebuildTheDisk(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		disk, root := newDisk(t)
		var layers [][]byte
		since := ""
		for turn := range 6 {
			for range 15 {
				change(r, root)
			}
			if r.IntN(2) == 0 {
				time.Sleep(clockStep)
			}
			var layer bytes.Buffer
			must(t, disk.Save(&layer, fmt.Sprint(turn), since))
			if turn == 5 || r.IntN(4) > 0 { // Skip some layers, as if the host had never committed them.
				layers, since = append(layers, layer.Bytes()), fmt.Sprint(turn)
			}
		}
		want := describeTree(t, root)
		must(t, errors.Join(applier{}.remove(root), os.Mkdir(root, 0o700)))
		// Apply only some layers and then start again, as after an interrupted restore.
		for _, layer := range slices.Concat(layers[:r.IntN(len(layers))], layers) {
			must(t, disk.Apply(bytes.NewReader(layer)))
		}
		if got := describeTree(t, root); !maps.Equal(got, want) {
			t.Fatalf("seed %d: the disk is\n%q, want\n%q", seed, got, want)
		}
	}
}

func TestOnlyWhatChangedIsSaved(t *testing.T) {
	disk, root := newDisk(t)
	large := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	must(t, os.WriteFile(filepath.Join(root, "large"), large, 0o600))
	time.Sleep(2 * clockStep)
	var first, second bytes.Buffer
	must(t, disk.Save(&first, "one", ""))
	must(t, os.WriteFile(filepath.Join(root, "small"), []byte("new"), 0o600))
	must(t, disk.Save(&second, "two", "one"))
	if first.Len() < len(large) || second.Len() > 1000 {
		t.Errorf("the layers have %d and %d bytes", first.Len(), second.Len())
	}
	if err := disk.Save(&second, "three", "unknown"); !errors.Is(err, errUnknownBase) {
		t.Errorf("a save since an unknown checkpoint gives %v", err)
	}
}

func TestApplyStaysInItsRoots(t *testing.T) {
	other, outside := newDisk(t)
	must(t, os.WriteFile(filepath.Join(outside, "file"), nil, 0o600))
	var layer bytes.Buffer
	must(t, errors.Join(other.Save(&layer, "one", ""), os.Remove(filepath.Join(outside, "file"))))
	disk, _ := newDisk(t)
	must(t, disk.Apply(&layer))
	if len(describeTree(t, outside)) > 0 {
		t.Error("a layer wrote outside the roots")
	}
	if disk.Apply(strings.NewReader("no layer at all")) == nil {
		t.Error("what is no layer was applied")
	}
}

func TestRestoringTakesNoMoreRoomThanTheFilesDid(t *testing.T) {
	disk, root := newDisk(t)
	in := func(name string) string { return filepath.Join(root, name) }
	for _, name := range []string{"y-emptied", "z-removed"} {
		must(t, os.WriteFile(in(name), []byte("large"), 0o644))
	}
	var first, second bytes.Buffer
	must(t, disk.Save(&first, "one", ""))
	must(t, errors.Join(os.Remove(in("z-removed")), os.Truncate(in("y-emptied"), 0), os.WriteFile(in("a"), []byte("new"), 0o644),
		os.Link(in("a"), in("b-link")), os.WriteFile(in("c-holes"), nil, 0o644), os.Truncate(in("c-holes"), 8<<20)))
	must(t, disk.Save(&second, "two", "one"))

	zipped, err := gzip.NewReader(bytes.NewReader(second.Bytes()))
	must(t, err)
	var beforeA []string
	for archive := tar.NewReader(zipped); ; {
		header, err := archive.Next()
		must(t, err)
		if header.Name == in("a") {
			break
		}
		if header.PAXRecords[removedKey] != "" {
			beforeA = append(beforeA, filepath.Base(header.Name))
		}
	}
	if fmt.Sprint(beforeA) != "[z-removed y-emptied]" {
		t.Errorf("only %v are removed before the new file is written", beforeA)
	}

	want := describeTree(t, root)
	must(t, errors.Join(applier{}.remove(root), os.Mkdir(root, 0o700), disk.Apply(&first), disk.Apply(&second)))
	var link, holes syscall.Stat_t
	must(t, errors.Join(syscall.Stat(in("b-link"), &link), syscall.Stat(in("c-holes"), &holes)))
	if !maps.Equal(describeTree(t, root), want) || link.Nlink != 2 || holes.Blocks > 64 {
		t.Errorf("the files differ, or the link has %d names, or the holes take %d blocks", link.Nlink, holes.Blocks)
	}
}
