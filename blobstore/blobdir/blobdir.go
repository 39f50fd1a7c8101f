// Package blobdir keeps blobs in a folder, each under its digest. A blob is there whole and synced,
// or not at all. The package knows nothing of other copies.
package blobdir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"

	"holdco/api"
	"holdco/internal/lazyre"
)

// MaxSize bounds one blob.
const MaxSize = 16 << 30

const algorithm = "sha256:"

var (
	// ErrTooLarge means a blob of more than MaxSize.
	ErrTooLarge = errors.New("a blob holds at most 16 GiB")
	// ErrDigest means text that is no digest.
	ErrDigest = errors.New(`a digest is "sha256:" and 64 lowercase hex digits`)
	// ErrCorrupt means bytes that don't match their digest.
	ErrCorrupt = errors.New("the bytes do not match their digest")

	digestPattern = lazyre.New(`^` + algorithm + `[0-9a-f]{64}$`)
)

// Dir is a folder of blobs.
type Dir struct{ path string }

// Open makes the folder if need be, and clears what a crash left half written.
func Open(path string) (*Dir, error) {
	d := &Dir{path}
	// The folder itself stays, since on a full disk it could not be made again.
	if err := os.MkdirAll(d.incoming(), 0o700); err != nil {
		return nil, err
	}
	halves, err := os.ReadDir(d.incoming())
	for _, half := range halves {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.incoming(), half.Name())))
	}
	return d, err
}

func (d *Dir) incoming() string { return filepath.Join(d.path, "incoming") }

// Path is where the blob is, if it is here.
func (d *Dir) Path(digest string) (string, error) {
	if !digestPattern.MatchString(digest) {
		return "", ErrDigest
	}
	return filepath.Join(d.path, digest[len(algorithm):]), nil
}

// Open opens a blob, once it has read all of it against its digest. With ErrCorrupt, the file is still there.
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
	_, err = io.Copy(hash, io.NewSectionReader(file, 0, MaxSize+1))
	if err == nil && algorithm+hex.EncodeToString(hash.Sum(nil)) != digest {
		err = ErrCorrupt
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Put stores what r holds. If want is not empty, it must be the digest.
func (d *Dir) Put(r io.Reader, want string) (*api.Blob, error) {
	file, err := os.CreateTemp(d.incoming(), "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(r, MaxSize+1))
	blob := &api.Blob{Digest: algorithm + hex.EncodeToString(hash.Sum(nil)), Size: size}
	switch {
	case err != nil:
		return nil, err
	case size > MaxSize:
		return nil, ErrTooLarge
	case want != "" && want != blob.GetDigest():
		return nil, ErrCorrupt
	}
	path, err := d.Path(blob.GetDigest())
	if err != nil {
		return nil, err
	}
	// The folder keeps strangers out; the file itself must be readable by a jailed VMM.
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
