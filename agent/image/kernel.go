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
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"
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

// bootModules are the drivers and file systems that init needs before it has a root. Other modules stay in the root image.
var bootModules = []string{
	"virtio_mmio", "virtio_pci", "virtio_blk", "virtio_net", "virtio_console", "vmw_vsock_virtio_transport",
	"squashfs", "overlay", "ext4",
}

// packModules returns a cpio archive of bootModules and what they need, from their folder in a root's tar file.
func packModules(tree, folder string) ([]byte, error) {
	index, err := readFiles(tree, folder, []string{"modules.dep", "modules.builtin"})
	if err != nil {
		return nil, err
	}
	order, err := loadOrder(string(index["modules.dep"]), string(index["modules.builtin"]), bootModules)
	if err != nil {
		return nil, err
	}
	files, err := readFiles(tree, folder, order)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := cpio.NewWriter(&archive)
	if err := w.WriteHeader(&cpio.Header{Name: "modules", Mode: cpio.TypeDir | 0o755}); err != nil {
		return nil, err
	}
	for i, file := range order {
		name := fmt.Sprintf("modules/%02d-%s", i, path.Base(file))
		if err := w.WriteHeader(&cpio.Header{Name: name, Mode: cpio.TypeReg | 0o644, Size: int64(len(files[file]))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[file]); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return archive.Bytes(), err
}

// loadOrder returns the files of the wanted kernel modules, each after its dependencies.
func loadOrder(dep, builtin string, wanted []string) ([]string, error) {
	// modules.dep lists all of a module's direct and indirect dependencies, with those that must load first at the end.
	closure := map[string][]string{}
	for line := range strings.Lines(dep) {
		if files := strings.Fields(strings.Replace(line, ":", " ", 1)); len(files) > 0 {
			closure[path.Base(files[0])] = files
		}
	}
	for _, file := range strings.Fields(builtin) {
		closure[path.Base(file)] = nil
	}
	var order []string
	for _, name := range wanted {
		files, ok := closure[name+".ko"]
		if !ok {
			return nil, fmt.Errorf("it has %s neither built in nor as an uncompressed module, and a guest can't boot without it", name)
		}
		for _, file := range slices.Backward(files) {
			if !slices.Contains(order, file) {
				order = append(order, file)
			}
		}
	}
	return order, nil
}

// readFiles reads the named files of a folder, which may lie under /usr, from a tar file.
func readFiles(tree, folder string, names []string) (map[string][]byte, error) {
	files := map[string][]byte{}
	err := walk(tree, func(name string, _ *tar.Header, body io.Reader) (err error) {
		if name, ok := strings.CutPrefix(strings.TrimPrefix(name, "usr/"), folder+"/"); ok && slices.Contains(names, name) {
			files[name], err = io.ReadAll(io.LimitReader(body, maxKernel))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, ok := files[name]; !ok {
			return nil, fmt.Errorf("/%s/%s is missing", folder, name)
		}
	}
	return files, nil
}
