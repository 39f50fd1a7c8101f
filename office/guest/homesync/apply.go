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

// Apply puts one layer on the disk. Applying all of a checkpoint's layers again mends a try that was cut short.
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
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // each is absolute, and is checked below
			return err
		}
		path := filepath.Clean(header.Name)
		if !slices.ContainsFunc(d.Roots, func(root string) bool { return strings.HasPrefix(path, root+"/") }) {
			continue // a root belongs to the sandbox
		}
		if err := ignoreRuleMount(a.put(path, header, archive)); err != nil {
			return fmt.Errorf("restoring %q: %w", path, err)
		}
	}
}

// ignoreRuleMount forgives a path that a file rule holds in this sandbox. The rule wins over what was saved there.
func ignoreRuleMount(err error) error {
	if errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return err
}

// applier holds the mode and the time that each folder gets at the end. Until then a folder must be writable.
type applier map[string]folder

type folder struct {
	mode fs.FileMode
	time time.Time
}

func (a applier) makeWritable(path string) {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if _, known := a[path]; !known {
			a[path] = folder{info.Mode().Perm(), info.ModTime()}
		}
		_ = os.Chmod(path, 0o700) // a root may not be the worker's, and is writable
	}
}

func (a applier) put(path string, header *tar.Header, content io.Reader) error {
	a.makeWritable(filepath.Dir(path))
	mode := fs.FileMode(header.Mode).Perm()
	if info, err := os.Lstat(path); err == nil && info.IsDir() && header.Typeflag == tar.TypeDir {
		a[path] = folder{mode, header.ModTime}
		return os.Chmod(path, 0o700)
	}
	if err := a.remove(path); err != nil || header.PAXRecords[removedKey] != "" {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		a[path] = folder{mode, header.ModTime}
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
	return errors.Join(err, file.Truncate(header.Size), file.Chmod(mode), file.Close(), os.Chtimes(path, time.Time{}, header.ModTime))
}

// sparse leaves holes for blocks of zeros, since a file with holes may be larger than its disk.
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
			_ = os.Chmod(below, 0o700) // RemoveAll says if that mattered
		}
		return nil
	})
	return os.RemoveAll(path)
}

// finish does each folder before its parent, which may shut the way to it.
func (a applier) finish() (err error) {
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(a))) {
		if failure := ignoreRuleMount(errors.Join(os.Chtimes(path, time.Time{}, a[path].time), os.Chmod(path, a[path].mode))); !errors.Is(failure, fs.ErrPermission) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
