// Package rootfs builds a root file system from untrusted archives. It runs in the holdco command, on a user's machine. It never
// unpacks an archive onto that machine: names are kept in memory and contents in a single file, so no name or link can escape.
package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Linux's limits on the length of a path, the length of a name, and the symbolic links in one lookup.
const (
	maxPath = 4095
	maxName = 255
	maxHops = 40
)

// Limits bound all that is added to a tree, including what a later layer removes.
type Limits struct {
	// Bytes limits the unpacked size of the archives. Names limits the total length of paths and of links' targets.
	Bytes, Names int64
	Entries      int
}

// MaxBytes is the most that any source may unpack to.
const MaxBytes = 16 << 30

// LimitsFor returns the limits for a source of this size. They refuse a decompression bomb, which grows far more than real
// files do.
func LimitsFor(packed int64) Limits {
	const ratio, slack = 200, 64 << 20
	return Limits{Bytes: min(MaxBytes, slack+ratio*min(max(packed, 0), MaxBytes)), Names: 256 << 20, Entries: 1_000_000}
}

// Tree is a root file system.
type Tree struct {
	root         *node
	limits, used Limits
	contents     *os.File
	end          int64
	// layer counts the archives that were added.
	layer int
}

// node is a folder, a file or a symbolic link. Hard links to the same file share one node.
type node struct {
	kind         byte
	mode         int64
	uid, gid     int
	modified     time.Time
	offset, size int64
	target       string
	children     map[string]child
}

type child struct {
	*node
	// layer is the last layer that added this entry or anything below it. A layer's deletions spare the entries that it added itself.
	layer int
}

// New returns an empty tree, which keeps file contents in an unlinked temporary file in dir.
func New(dir string, limits Limits) (*Tree, error) {
	contents, err := os.CreateTemp(dir, "contents-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(contents.Name()); err != nil {
		return nil, errors.Join(err, contents.Close())
	}
	return &Tree{root: newFolder(), limits: limits, contents: contents}, nil
}

// Close frees the contents.
func (t *Tree) Close() error { return t.contents.Close() }

func newFolder() *node {
	return &node{kind: tar.TypeDir, mode: 0o755, modified: time.Unix(0, 0), children: map[string]child{}}
}

// step is a node on a walk through the tree, and the length of its path.
type step struct {
	*node
	length int
}

var errMissing = errors.New("it is not in the archive")

// walk resolves a path as a guest's kernel would: absolute links start at the tree's root, and ".." stops there. If create
// is set, it makes missing folders.
func (t *Tree) walk(parts []string, create bool) (step, error) {
	trail := []step{{t.root, 0}}
	for hops := 0; len(parts) > 0; {
		at, name := trail[len(trail)-1], parts[0]
		parts = parts[1:]
		if at.kind != tar.TypeDir {
			return step{}, errors.New("its path leads through a file")
		}
		if name == ".." {
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		next := at.children[name].node
		switch {
		case next == nil && !create:
			return step{}, errMissing
		case next == nil:
			next = newFolder()
			if err := t.attach(at, name, next); err != nil {
				return step{}, err
			}
		case next.kind == tar.TypeSymlink:
			if hops++; hops > maxHops {
				return step{}, errors.New("its path leads through a loop of links")
			}
			if path.IsAbs(next.target) {
				trail = trail[:1]
			}
			parts = append(split(next.target), parts...)
			continue
		case create:
			at.children[name] = child{next, t.layer}
		}
		trail = append(trail, step{next, at.length + 1 + len(name)})
	}
	return trail[len(trail)-1], nil
}

func split(name string) []string {
	return slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." })
}

func (t *Tree) attach(folder step, name string, n *node) error {
	length := folder.length + 1 + len(name)
	if len(name) > maxName || length > maxPath {
		return fmt.Errorf("a name may take %d bytes, and a path %d", maxName, maxPath)
	}
	if err := t.count(length + len(n.target)); err != nil {
		return err
	}
	folder.children[strings.Clone(name)] = child{n, t.layer}
	return nil
}

func (t *Tree) count(names int) error {
	t.used.Entries, t.used.Names = t.used.Entries+1, t.used.Names+int64(names)
	if t.used.Entries > t.limits.Entries || t.used.Names > t.limits.Names {
		return fmt.Errorf("an image may have %d entries, with %d MiB of names", t.limits.Entries, t.limits.Names>>20)
	}
	return nil
}

// Has reports whether a path exists in the tree.
func (t *Tree) Has(name string) bool {
	_, err := t.walk(split(name), false)
	return err == nil
}

// Open returns the content of a file, or nil if the path is not that of a regular file.
func (t *Tree) Open(name string) *io.SectionReader {
	if at, err := t.walk(split(name), false); err == nil && at.kind == tar.TypeReg {
		return io.NewSectionReader(t.contents, at.offset, at.size)
	}
	return nil
}

// List returns the names in a folder, in order.
func (t *Tree) List(name string) []string {
	at, err := t.walk(split(name), false)
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(at.children))
}

// WriteTar writes the tree as a tar. Each path appears once, after its folder, and none leads through a link or holds "..".
func (t *Tree) WriteTar(w io.Writer) error {
	out := tar.NewWriter(w)
	if err := t.write(out, "", t.root, map[*node]string{}); err != nil {
		return err
	}
	return out.Close()
}

func (t *Tree) write(out *tar.Writer, prefix string, folder *node, written map[*node]string) error {
	for _, name := range slices.Sorted(maps.Keys(folder.children)) {
		n := folder.children[name].node
		h := &tar.Header{Typeflag: n.kind, Name: prefix + name, Linkname: n.target, Size: n.size,
			Mode: n.mode, Uid: n.uid, Gid: n.gid, ModTime: n.modified, Format: tar.FormatGNU}
		if first, again := written[n]; again {
			h.Typeflag, h.Linkname, h.Size = tar.TypeLink, first, 0
		} else if n.kind == tar.TypeReg {
			written[n] = h.Name
		}
		err := out.WriteHeader(h)
		switch {
		case err != nil:
		case n.kind == tar.TypeDir:
			err = t.write(out, h.Name+"/", n, written)
		case h.Size > 0:
			_, err = io.Copy(out, io.NewSectionReader(t.contents, n.offset, n.size))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
