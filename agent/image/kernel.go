package image

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/pierrec/lz4/v4"
)

const (
	elfMagic = "\x7fELF"
	// maxKernel bounds a kernel's size, compressed or not. Debian's is about 50 MiB when uncompressed.
	maxKernel = 512 << 20
)

// extractBootFiles writes the kernel and its boot modules from a root's tar file into dir.
func extractBootFiles(tree, dir string) (version string, err error) {
	var packed []byte
	err = walk(tree, func(name string, h *tar.Header, body io.Reader) (err error) {
		if v, ok := strings.CutPrefix(name, "boot/vmlinuz-"); ok && h.Typeflag == tar.TypeReg {
			version = v
			packed, err = io.ReadAll(io.LimitReader(body, maxKernel))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if version == "" {
		return "", errors.New("the recipe's kernel package put no vmlinuz in /boot")
	}
	kernel, err := unpackKernel(packed)
	if err != nil {
		return "", fmt.Errorf("kernel %s: %w", version, err)
	}
	modules, err := packModules(tree, path.Join("lib/modules", version))
	if err != nil {
		return "", fmt.Errorf("kernel %s: %w", version, err)
	}
	return version, errors.Join(
		os.WriteFile(filepath.Join(dir, kernelFile), kernel, 0o644),
		os.WriteFile(filepath.Join(dir, modulesFile), modules, 0o644))
}

// Offsets in the header of the x86 boot protocol.
const (
	setupSectorsAt  = 0x1f1
	signatureAt     = 0x202
	payloadOffsetAt = 0x248
	payloadLengthAt = 0x24c
)

// unpackKernel returns the ELF inside a bzImage, since Firecracker 1.16 boots nothing else.
func unpackKernel(bz []byte) ([]byte, error) {
	if len(bz) < payloadLengthAt+4 || !bytes.HasPrefix(bz[signatureAt:], []byte("HdrS")) {
		return nil, errors.New("it is not a bzImage")
	}
	le := binary.LittleEndian
	start := (int64(bz[setupSectorsAt])+1)*512 + int64(le.Uint32(bz[payloadOffsetAt:]))
	end := start + int64(le.Uint32(bz[payloadLengthAt:]))
	if end > int64(len(bz)) || end-start < 8 {
		return nil, errors.New("its header points outside the file")
	}
	// The kernel's build appends the unpacked size to the compressed stream.
	payload, size := bz[start:end-4], le.Uint32(bz[end-4:])
	if size > maxKernel {
		return nil, fmt.Errorf("it unpacks to %d bytes, and the limit is %d", size, maxKernel)
	}
	kernel := make([]byte, size)
	if _, err := io.ReadFull(lz4.NewReader(bytes.NewReader(payload)), kernel); err != nil {
		return nil, fmt.Errorf("unpacking it as LZ4, which Debian's cloud kernel uses: %w", err)
	}
	if !bytes.HasPrefix(kernel, []byte(elfMagic)) {
		return nil, errors.New("it does not unpack to an ELF file")
	}
	return kernel, nil
}
