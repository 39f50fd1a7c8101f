package blobstore

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"holdco/api"
	"holdco/internal/lazyre"
)

const maxSize = 16 << 30

const algorithm = "sha256:"

var (
	ErrTooLarge = errors.New("a blob holds at most 16 GiB")
	ErrDigest   = errors.New(`a digest is "sha256:" and 64 lowercase hex digits`)
	ErrCorrupt  = errors.New("the bytes do not match their digest")

	digestPattern = lazyre.New(`^` + algorithm + `[0-9a-f]{64}$`)
)

// Dir is a folder of blobs, in which each file is named by its digest. A blob is either complete and synced, or absent.
type Dir struct{ path string }

// OpenDir creates the folder if needed, and deletes the partial files that a crash left.
func OpenDir(path string) (*Dir, error) {
	d := &Dir{path}
	// The folder of partial files is emptied but not deleted, because on a full disk it could not be created again.
	if err := os.MkdirAll(d.incoming(), 0o700); err != nil {
		return nil, err
	}
	partials, err := os.ReadDir(d.incoming())
	for _, partial := range partials {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.incoming(), partial.Name())))
	}
	return d, err
}

func (d *Dir) incoming() string { return filepath.Join(d.path, "incoming") }

// Path returns the path of a blob's file, whether or not the file exists.
func (d *Dir) Path(digest string) (string, error) {
	if !digestPattern.MatchString(digest) {
		return "", ErrDigest
	}
	return filepath.Join(d.path, digest[len(algorithm):]), nil
}

// Open opens a blob, after checking all of its bytes against its digest. It does not delete a corrupt file.
func (d *Dir) Open(digest string) (*os.File, error) {
	path, err := d.Path(digest)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, io.NewSectionReader(file, 0, maxSize+1))
	if err == nil && algorithm+hex.EncodeToString(hash.Sum(nil)) != digest {
		err = ErrCorrupt
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Put stores the content of r. If want is not empty, the content must have that digest.
func (d *Dir) Put(r io.Reader, want string) (*api.Blob, error) {
	file, err := os.CreateTemp(d.incoming(), "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(r, maxSize+1))
	blob := &api.Blob{Digest: algorithm + hex.EncodeToString(hash.Sum(nil)), Size: size}
	switch {
	case err != nil:
		return nil, err
	case size > maxSize:
		return nil, ErrTooLarge
	case want != "" && want != blob.GetDigest():
		return nil, ErrCorrupt
	}
	path, _ := d.Path(blob.GetDigest()) // A digest that was just computed is valid.
	// The file is readable by all, because QEMU or Firecracker opens it as another user. The folder's mode keeps everyone else out.
	if err := errors.Join(file.Chmod(0o444), file.Sync()); err != nil {
		return nil, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return nil, err
	}
	folder, err := os.Open(d.path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return blob, folder.Sync()
}

// TempFile returns an empty file on the folder's disk. The file has no name, so closing it deletes it.
func (d *Dir) TempFile() (*os.File, error) {
	file, err := os.CreateTemp(d.incoming(), "")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Digests lists the blobs in the folder.
func (d *Dir) Digests() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	var digests []string
	for _, entry := range entries {
		if digest := algorithm + entry.Name(); digestPattern.MatchString(digest) {
			digests = append(digests, digest)
		}
	}
	return digests, err
}

// Stored returns when a blob was last put or touched, and whether it is in the folder.
func (d *Dir) Stored(digest string) (time.Time, bool) {
	path, _ := d.Path(digest) // An invalid digest gives "", for which Stat fails.
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}

// Touch sets a blob's modification time to now, which restarts its grace period before garbage collection.
func (d *Dir) Touch(digest string) error {
	path, err := d.Path(digest)
	if err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Now())
}

// Remove deletes a blob. A reader that has it open can still read it.
func (d *Dir) Remove(digest string) error {
	path, err := d.Path(digest)
	if err != nil {
		return err
	}
	return os.Remove(path)
}
