package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// In an OCI layer, entries with these names delete files of lower layers.
const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// Add adds one entry, replacing any with the same name. It drops devices, pipes, set-id bits and extended attributes.
func (t *Tree) Add(h *tar.Header, body io.Reader) error { return t.add(h, body, false) }

func (t *Tree) add(h *tar.Header, body io.Reader, layered bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the entry %.200q: %w", h.Name, err)
		}
	}()
	parts, err := entryPath(h.Name)
	switch {
	case err != nil:
		return err
	case h.Typeflag == tar.TypeXGlobalHeader, len(parts) == 0 && h.Typeflag == tar.TypeDir:
		return t.count(0)
	case len(parts) == 0:
		return errors.New("the root must be a folder")
	}
	folder, err := t.walk(parts[:len(parts)-1], true)
	if err != nil {
		return err
	} else if folder.kind != tar.TypeDir {
		return errors.New("its path leads through a file")
	}
	name := parts[len(parts)-1]
	if layered && strings.HasPrefix(name, whiteout) {
		if name == opaque {
			for name := range folder.children {
				t.removeOlder(folder.node, name)
			}
		} else {
			t.removeOlder(folder.node, name[len(whiteout):])
		}
		return t.count(len(folder.children))
	}
	n, err := t.newNode(h, body)
	if err != nil {
		return err
	} else if n == nil {
		delete(folder.children, name)
		return t.count(0)
	}
	if old := folder.children[name].node; old != nil && old.kind == tar.TypeDir && n.kind == tar.TypeDir {
		n.children = old.children
	}
	return t.attach(folder, name, n)
}

func entryPath(name string) ([]string, error) {
	if len(name) > maxPath || strings.Contains(name, "\x00") {
		return nil, fmt.Errorf("a path may take %d bytes, none of them zero", maxPath)
	}
	parts := split(name)
	if slices.Contains(parts, "..") {
		return nil, errors.New(`a path may not hold "..", by which it could climb out of the image`)
	}
	return parts, nil
}

// removeOlder applies a whiteout, which deletes an entry of the lower layers. It keeps everything that the current layer added.
func (t *Tree) removeOlder(folder *node, name string) {
	c, ok := folder.children[name]
	if !ok || c.layer < t.layer {
		delete(folder.children, name)
		return
	}
	t.used.Names += int64(len(c.children)) // Count this search against the limits, so that repeated whiteouts can't run forever.
	for name := range c.children {
		t.removeOlder(c.node, name)
	}
}

// newNode makes the node for a tar entry. It returns nil for a device or a pipe.
func (t *Tree) newNode(h *tar.Header, body io.Reader) (*node, error) {
	if min(h.Uid, h.Gid) < 0 || max(h.Uid, h.Gid) > math.MaxInt32 {
		return nil, fmt.Errorf("its owner %d:%d is out of range", h.Uid, h.Gid)
	}
	// SquashFS keeps a time in 32 bits.
	n := &node{kind: h.Typeflag, mode: h.Mode & 0o1777, uid: h.Uid, gid: h.Gid, modified: time.Unix(min(max(h.ModTime.Unix(), 0), math.MaxUint32), 0)}
	switch h.Typeflag {
	case tar.TypeDir:
		n.children = map[string]child{}
	case tar.TypeSymlink:
		n.target = strings.Clone(h.Linkname)
		if n.target == "" || len(n.target) > maxPath || strings.Contains(n.target, "\x00") {
			return nil, fmt.Errorf("a link's target must take from 1 to %d bytes, none of them zero", maxPath)
		}
	case tar.TypeLink:
		return t.linked(h.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		// Check the declared size, so that a decompression bomb is refused before it is written.
		if h.Size < 0 || h.Size > t.limits.Bytes-t.end {
			return nil, t.tooLarge()
		}
		n.kind, n.offset, n.size = tar.TypeReg, t.end, h.Size
		t.end += h.Size
		if _, err := io.CopyN(io.NewOffsetWriter(t.contents, n.offset), body, h.Size); err != nil {
			return nil, err
		}
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return nil, nil
	default:
		return nil, fmt.Errorf("its kind %q is unknown", h.Typeflag)
	}
	return n, nil
}

func (t *Tree) linked(target string) (*node, error) {
	parts, err := entryPath(target)
	if err != nil {
		return nil, fmt.Errorf("its target %.200q: %w", target, err)
	}
	if len(parts) > 0 {
		if folder, err := t.walk(parts[:len(parts)-1], false); err == nil {
			if n := folder.children[parts[len(parts)-1]].node; n != nil && n.kind != tar.TypeDir {
				return n, nil
			}
		}
	}
	return nil, fmt.Errorf("it is a hard link to %.200q, which is no file that came before it", target)
}

func (t *Tree) tooLarge() error {
	return fmt.Errorf("it unpacks to more than %s, the limit for a source of its size; if it is sound and under %s, pass it as a plain tar or a folder",
		humanize.IBytes(uint64(t.limits.Bytes)), humanize.IBytes(MaxBytes))
}
