package rootfs

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds the memory that a zstd stream can ask for.
const maxWindow = 128 << 20

// AddArchive adds a tar, which may be compressed with gzip, zstd or bzip2. It reads r to the end, so that checksums are verified.
func (t *Tree) AddArchive(ctx context.Context, r io.Reader) error { return t.addArchive(ctx, r, false) }

// AddLayer is AddArchive for a layer of an OCI image, which can also remove files.
func (t *Tree) AddLayer(ctx context.Context, r io.Reader) error { return t.addArchive(ctx, r, true) }

func (t *Tree) addArchive(ctx context.Context, r io.Reader, layered bool) error {
	unpacked, err := unpack(r)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	t.layer++
	stream := limitedReader{ctx, t, unpacked}
	for in := tar.NewReader(stream); ; {
		h, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err := io.Copy(io.Discard, stream)
			return err
		case errors.Is(err, tar.ErrHeader), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("it is damaged, or is no tar (plain, or packed with gzip, zstd or bzip2)")
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // Tree.add does its own check of paths.
			return err
		}
		if err := t.add(h, in, layered); errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("it is cut short in %.200q", h.Name)
		} else if err != nil {
			return err
		}
	}
}

func unpack(r io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	magic, err := in.Peek(10)
	switch starts := func(s string) bool { return bytes.HasPrefix(magic, []byte(s)) }; {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case starts("\x1f\x8b"):
		return gzip.NewReader(in)
	case starts("\x28\xb5\x2f\xfd"):
		d, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderMaxMemory(maxWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	case starts("BZh") && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(in)), nil
	case starts("\xfd7zXZ"):
		return nil, errors.New("it is packed with xz; unpack it with `xz -d` first")
	}
	return io.NopCloser(in), nil
}

// limitedReader counts every unpacked byte against the tree's limit, including headers and skipped entries.
type limitedReader struct {
	ctx  context.Context
	tree *Tree
	from io.Reader
}

func (m limitedReader) Read(p []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.from.Read(p)
	m.tree.used.Bytes += int64(n)
	if m.tree.used.Bytes > m.tree.limits.Bytes {
		return 0, m.tree.tooLarge()
	}
	return n, err
}

// AddFolder adds the contents of dir, except the folder skip, and follows no symbolic link. Files that the caller owns
// become root's.
func (t *Tree) AddFolder(ctx context.Context, dir, skip string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	skipped, err := os.Stat(skip)
	if err != nil {
		return err
	}
	type inode struct{ device, number uint64 }
	seen := map[inode]string{}
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case name != "." && os.SameFile(info, skipped):
			return fs.SkipDir
		}
		stat := info.Sys().(*syscall.Stat_t)
		h := &tar.Header{Name: name, Mode: int64(stat.Mode), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: info.ModTime()}
		if h.Uid == os.Geteuid() && h.Uid != 0 {
			h.Uid, h.Gid = 0, 0
		}
		switch id := (inode{uint64(stat.Dev), stat.Ino}); { //nolint:unconvert // Dev is narrower on macOS
		case info.IsDir():
			h.Typeflag = tar.TypeDir
		case info.Mode().Type() == fs.ModeSymlink:
			h.Typeflag = tar.TypeSymlink
			if h.Linkname, err = root.Readlink(name); err != nil {
				return err
			}
		case !info.Mode().IsRegular():
			return nil
		case seen[id] != "":
			h.Typeflag, h.Linkname = tar.TypeLink, seen[id]
		default:
			if stat.Nlink > 1 {
				seen[id] = name
			}
			file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				return err
			}
			defer file.Close()
			h.Typeflag, h.Size = tar.TypeReg, info.Size()
			return t.Add(h, file)
		}
		return t.Add(h, nil)
	})
}
