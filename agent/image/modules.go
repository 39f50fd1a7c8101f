package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"
)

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

// loadOrder returns the files of the wanted modules, each after those that it needs.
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
