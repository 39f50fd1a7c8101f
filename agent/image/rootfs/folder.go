package rootfs

import (
	"archive/tar"
	"context"
	"io/fs"
	"os"
	"syscall"
)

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
