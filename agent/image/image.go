// Package image builds and opens the files that a VM boots from: a read-only root, a kernel, and the modules that the
// kernel needs to mount that root. It runs in the holdco command, on a user's machine. It never mounts an image. An image
// holds no program of Holdco's, so one image serves every release.
package image

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The files in an image's folder.
const (
	rootFile     = "root"
	kernelFile   = "kernel"
	modulesFile  = "modules"
	manifestFile = "image.json"
)

const (
	formatVersion = 1
	maxManifest   = 64 << 10
)

// Built is an image on the local disk.
type Built struct {
	// Root is the path of a SquashFS, Kernel of an ELF file, and Modules of a cpio archive. The archive's files,
	// modules/*.ko, are loaded in the order of their names.
	Root, Kernel, Modules string
	KernelVersion         string
	// Arch is the architecture, by its GOARCH name.
	Arch string
	// Programs lists the names in wire.NotedPrograms that the image has.
	Programs []string
}

type manifest struct {
	Version       int      `json:"version"`
	KernelVersion string   `json:"kernel_version"`
	Arch          string   `json:"arch"`
	Programs      []string `json:"programs,omitempty"`
}

// Open checks that dir holds a whole image, and returns it with absolute paths.
func Open(dir string) (*Built, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	b, err := open(dir)
	if err != nil {
		return nil, fmt.Errorf("%s is not a usable image: %w; make one with `holdco image build debian --output DIR`", dir, err)
	}
	return b, nil
}

func open(dir string) (*Built, error) {
	text, err := head(filepath.Join(dir, manifestFile), maxManifest)
	if err != nil {
		return nil, err
	}
	var m manifest
	switch err := json.Unmarshal(text, &m); {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", manifestFile, err)
	case m.Version != formatVersion:
		return nil, fmt.Errorf("its format is version %d, and this release reads version %d", m.Version, formatVersion)
	case m.KernelVersion == "" || m.Arch == "":
		return nil, fmt.Errorf("%s lacks kernel_version or arch", manifestFile)
	}
	for _, f := range []struct{ name, magic, kind string }{
		{rootFile, "hsqs", "a SquashFS"},
		{kernelFile, elfMagic, "an uncompressed ELF kernel"},
		{modulesFile, "07070", "a cpio archive"},
	} {
		got, err := head(filepath.Join(dir, f.name), len(f.magic))
		if err != nil {
			return nil, err
		}
		if string(got) != f.magic {
			return nil, fmt.Errorf("its file %q is not %s", f.name, f.kind)
		}
	}
	if err := checkNotTruncated(filepath.Join(dir, rootFile)); err != nil {
		return nil, err
	}
	return &Built{
		Root: filepath.Join(dir, rootFile), Kernel: filepath.Join(dir, kernelFile), Modules: filepath.Join(dir, modulesFile),
		KernelVersion: m.KernelVersion, Arch: m.Arch, Programs: m.Programs,
	}, nil
}

// checkNotTruncated compares a SquashFS file's size with the length in its header, to notice an interrupted copy.
func checkNotTruncated(path string) error {
	const lengthAt = 40
	header, err := head(path, lengthAt+8)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if len(header) < lengthAt+8 || uint64(info.Size()) < binary.LittleEndian.Uint64(header[lengthAt:]) {
		return fmt.Errorf("its file %q is cut short", filepath.Base(path))
	}
	return nil
}

// head returns at most the first n bytes of a regular file.
func head(path string, n int) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("it has no file %q", filepath.Base(path))
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("its %q is not a regular file", filepath.Base(path))
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, int64(n)))
}
