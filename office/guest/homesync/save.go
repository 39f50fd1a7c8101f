package homesync

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// clockStep is longer than the coarsest resolution of file systems' timestamps.
const clockStep = 20 * time.Millisecond

// stamp is the metadata by which a change to a file is noticed. It uses the ctime, because a program can set a file's mtime.
type stamp struct {
	Inode   uint64
	Size    int64
	Changed int64
}

// Save writes a layer, and stores the files' stamps under token. If since is not empty, the layer holds only the changes since the
// save that had that token.
func (d Disk) Save(w io.Writer, token, since string) error {
	s := &saver{before: map[string]stamp{}, now: map[string]stamp{}, folders: map[string]bool{}, linked: map[uint64]string{}, began: time.Now()}
	if since != "" && d.loadStamps(since, &s.before) != nil {
		return errUnknownBase
	}
	buffered := bufio.NewWriterSize(w, 256<<10)
	zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // Only an invalid level fails.
	s.archive = tar.NewWriter(zipped)
	for _, root := range d.Roots {
		if err := filepath.WalkDir(root, s.visit); err != nil {
			return err
		}
	}
	// Write the removals first, and also remove the old version of each changed file. A restore then frees space before it uses more.
	for _, path := range slices.Sorted(maps.Keys(s.before)) {
		// List a deleted file only if its folder still exists, since removing a folder also removes its contents.
		if _, kept := s.now[path]; !kept && s.folders[filepath.Dir(path)] {
			if err := s.writeRemoval(path); err != nil {
				return err
			}
		}
	}
	for _, file := range s.changed {
		if _, existed := s.before[file.path]; existed && !file.info.IsDir() {
			if err := s.writeRemoval(file.path); err != nil {
				return err
			}
		}
	}
	for _, file := range s.changed {
		saved, err := s.write(file.path, file.info)
		if err != nil {
			return err
		}
		if !saved {
			delete(s.now, file.path)
		}
	}
	d.saveStamps(token, since, s.now)
	return errors.Join(s.archive.Close(), zipped.Close(), buffered.Flush())
}

type saver struct {
	archive     *tar.Writer
	before, now map[string]stamp
	folders     map[string]bool
	changed     []changedFile
	// linked maps the inode of each file with several hard links to its first path in this layer.
	linked map[uint64]string
	began  time.Time
}

type changedFile struct {
	path string
	info fs.FileInfo
}

func (s *saver) writeRemoval(path string) error {
	return s.archive.WriteHeader(&tar.Header{Name: path, PAXRecords: map[string]string{removedKey: "1"}})
}

// visit notes whether a file has changed. It skips sockets, pipes, devices and whatever the worker can't read.
func (s *saver) visit(path string, entry fs.DirEntry, err error) error {
	var info fs.FileInfo
	if err == nil {
		info, err = entry.Info()
	}
	if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return nil //nolint:nilerr // The file has just been deleted, or is unreadable.
	}
	stat := info.Sys().(*syscall.Stat_t)
	mark := stamp{stat.Ino, info.Size(), stat.Ctim.Nano()}
	if info.IsDir() {
		s.folders[path] = true
	}
	if s.before[path] != mark {
		s.changed = append(s.changed, changedFile{path, info})
	}
	// A file that changed very recently could change again without a new ctime, so make the next save include it too.
	if s.began.UnixNano()-mark.Changed < int64(clockStep) {
		mark = stamp{}
	}
	s.now[path] = mark
	return nil
}

func (s *saver) write(path string, info fs.FileInfo) (saved bool, err error) {
	header := &tar.Header{Name: path, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Typeflag: tar.TypeDir, Format: tar.FormatPAX}
	var content io.Reader = zeros{}
	switch {
	case info.Mode().IsRegular():
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		if err != nil {
			return false, nil // Skip the file, as visit does.
		}
		defer file.Close()
		if info, err = file.Stat(); err != nil || !info.Mode().IsRegular() { // The file may have been replaced since the walk.
			return false, nil // Skip the file, as visit does.
		}
		// If a background job shortens the file while it is copied, zeros pad it to header.Size. The next layer corrects the file.
		header.Typeflag, header.Size, content = tar.TypeReg, info.Size(), io.MultiReader(file, content)
		if stat := info.Sys().(*syscall.Stat_t); stat.Nlink > 1 && s.linked[stat.Ino] != "" {
			header.PAXRecords = map[string]string{sameAsKey: s.linked[stat.Ino]}
		} else if stat.Nlink > 1 {
			s.linked[stat.Ino] = path
		}
	case !info.IsDir():
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return false, nil // Skip the file, as visit does.
		}
	}
	if err = s.archive.WriteHeader(header); err == nil {
		_, err = io.CopyN(s.archive, content, header.Size)
	}
	return err == nil, err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (d Disk) loadStamps(token string, into *map[string]stamp) error {
	file, err := os.Open(filepath.Join(d.StateDir, token))
	if err != nil {
		return err
	}
	defer file.Close()
	return gob.NewDecoder(file).Decode(into)
}

// saveStamps stores stamps under token, and deletes older stamps. It keeps the stamps of the save named since, because the host may
// never commit this save. If it can't write, as on a full disk, the next save includes every file.
func (d Disk) saveStamps(token, since string, stamps map[string]stamp) {
	earlier, _ := os.ReadDir(d.StateDir)
	for _, entry := range earlier {
		if entry.Name() != since {
			_ = os.Remove(filepath.Join(d.StateDir, entry.Name()))
		}
	}
	_ = os.MkdirAll(d.StateDir, 0o700)
	if file, err := os.Create(filepath.Join(d.StateDir, token)); err == nil {
		_ = gob.NewEncoder(file).Encode(stamps) // A partly written file fails to decode, which is safe.
		file.Close()
	}
}
