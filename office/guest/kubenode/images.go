//go:build linux

package kubenode

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"holdco/office/guestcmd"
)

// operatorImages are the archives, as from `docker save`, that an operator wants on every node.
const operatorImages = "/usr/local/share/holdco/images/*.tar"

// imageArchives writes Image into dir, and returns its archive and the operator's.
func imageArchives(dir string) ([]string, error) {
	layer, err := busyboxLayer()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))
	var image archive
	image.file("layer.tar", 0o644, layer)
	image.file("config.json", 0o644, []byte(config))
	image.file("manifest.json", 0o644, fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, guestcmd.KubeImage))
	data, err := image.close()
	// k3s gets all the archives in one folder, where an operator's may well be busybox.tar.
	path := filepath.Join(dir, "holdco.internal-busybox.tar")
	others, _ := filepath.Glob(operatorImages) // the pattern is well formed
	return append([]string{path}, others...), errors.Join(err, os.WriteFile(path, data, 0o600))
}

func busyboxLayer() ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	parsed, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s is not a static program, and so can't be an image by itself; install busybox-static", path)
	}
	applets, err := exec.Command(path, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("busybox --list: %w", err)
	}
	var layer archive
	layer.add(&tar.Header{Typeflag: tar.TypeDir, Name: "bin", Mode: 0o755}, nil)
	layer.add(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}, nil)
	layer.file("bin/busybox", 0o755, program)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			layer.add(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}, nil)
		}
	}
	return layer.close()
}

// archive is a tar file in memory. Its zero value is an empty one.
type archive struct {
	data bytes.Buffer
	w    *tar.Writer
	err  error
}

func (a *archive) file(name string, mode int64, content []byte) {
	a.add(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}, content)
}

func (a *archive) add(h *tar.Header, content []byte) {
	if a.w == nil {
		a.w = tar.NewWriter(&a.data)
	}
	a.err = errors.Join(a.err, a.w.WriteHeader(h))
	_, err := a.w.Write(content)
	a.err = errors.Join(a.err, err)
}

func (a *archive) close() ([]byte, error) {
	err := errors.Join(a.err, a.w.Close())
	return a.data.Bytes(), err
}
