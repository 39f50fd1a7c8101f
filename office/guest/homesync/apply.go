package homesync

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Apply extracts one layer onto the disk. After an interrupted restore, applying all the layers again repairs the files.
func (d Disk) Apply(layer io.Reader) error {
	zipped, err := gzip.NewReader(layer)
	if err != nil {
		return err
	}
	archive, a := tar.NewReader(zipped), applier{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return a.finish()
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // tar calls an absolute path insecure. All of a layer's paths are absolute, and are checked below.
			return err
		}
		path := filepath.Clean(header.Name)
		if !slices.ContainsFunc(d.Roots, func(root string) bool { return strings.HasPrefix(path, root+"/") }) {
			continue // Skip a path outside the roots, and the roots themselves, which belong to the sandbox.
		}
		if err := ignoreRuleMount(a.put(path, header, archive)); err != nil {
			return fmt.Errorf("restoring %q: %w", path, err)
		}
	}
}

// ignoreRuleMount returns nil for the errors of writing to a mount point or a read-only path. The sandbox's policy enforces
// its file rules with such mounts, and a rule takes precedence over a saved file.
func ignoreRuleMount(err error) error {
	if errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return err
}

// applier holds the mode and modification time to give each folder at the end. Until then, folders must stay writable.
type applier map[string]fs.FileInfo

func (a applier) makeWritable(path string) {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if _, known := a[path]; !known {
			a[path] = info
		}
		_ = os.Chmod(path, 0o700) // This can fail for one of Disk.Roots that another user owns, but those are already writable.
	}
}

func (a applier) put(path string, header *tar.Header, content io.Reader) error {
	a.makeWritable(filepath.Dir(path))
	if info, err := os.Lstat(path); err == nil && info.IsDir() && header.Typeflag == tar.TypeDir {
		a[path] = header.FileInfo()
		return os.Chmod(path, 0o700)
	}
	if err := a.remove(path); err != nil || header.PAXRecords[removedKey] != "" {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		a[path] = header.FileInfo()
		return os.Mkdir(path, 0o700)
	case tar.TypeSymlink:
		return os.Symlink(header.Linkname, path)
	}
	if first := header.PAXRecords[sameAsKey]; first != "" && os.Link(first, path) == nil {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(sparse{file}, content)
	return errors.Join(err, file.Truncate(header.Size), file.Chmod(fs.FileMode(header.Mode).Perm()), file.Close(), os.Chtimes(path, time.Time{}, header.ModTime))
}

// sparse writes a file with holes in place of blocks of zeros, since a sparse file may be larger than its disk.
type sparse struct{ file *os.File }

func (s sparse) Write(p []byte) (int, error) {
	if slices.ContainsFunc(p, func(b byte) bool { return b != 0 }) {
		return s.file.Write(p)
	}
	_, err := s.file.Seek(int64(len(p)), io.SeekCurrent)
	return len(p), err
}

func (a applier) remove(path string) error {
	_ = filepath.WalkDir(path, func(below string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			delete(a, below)
			_ = os.Chmod(below, 0o700) // If this fails and it matters, RemoveAll fails too.
		}
		return nil
	})
	return os.RemoveAll(path)
}

// finish sets each folder's mode and time. It does children first, since a parent's mode may block access to them.
func (a applier) finish() (err error) {
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(a))) {
		if failure := ignoreRuleMount(errors.Join(os.Chtimes(path, time.Time{}, a[path].ModTime()), os.Chmod(path, a[path].Mode().Perm()))); !errors.Is(failure, fs.ErrPermission) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
