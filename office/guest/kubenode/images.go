package kubenode

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing/fstest"

	"holdco/office/guestcmd"
)

// operatorImages matches the image archives, as from `docker save`, that an operator wants on every node.
const operatorImages = "/usr/local/share/holdco/images/*.tar"

// imageArchives writes an archive of guestcmd.KubeImage into dir. It returns that path, followed by the operator's archives.
func imageArchives(dir string) ([]string, error) {
	layer, err := busyboxLayer()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))
	manifest := fmt.Sprintf(`[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, guestcmd.KubeImage)
	data, err := makeTar(fstest.MapFS{"layer.tar": {Mode: 0o644, Data: layer},
		"config.json": {Mode: 0o644, Data: []byte(config)}, "manifest.json": {Mode: 0o644, Data: []byte(manifest)}})
	// Use an unusual name, because bootK3s links this archive into the same folder as the operator's, which may include a busybox.tar.
	path := filepath.Join(dir, "holdco.internal-busybox.tar")
	others, _ := filepath.Glob(operatorImages) // Glob fails only on a malformed pattern.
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
	files := fstest.MapFS{"bin": {Mode: fs.ModeDir | 0o755}, "tmp": {Mode: fs.ModeDir | fs.ModeSticky | 0o777}}
	for applet := range strings.FieldsSeq(string(applets)) {
		files["bin/"+applet] = &fstest.MapFile{Mode: fs.ModeSymlink | 0o777, Data: []byte("busybox")}
	}
	files["bin/busybox"] = &fstest.MapFile{Mode: 0o755, Data: program}
	return makeTar(files)
}

func makeTar(files fs.FS) ([]byte, error) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	err := errors.Join(w.AddFS(files), w.Close())
	return data.Bytes(), err
}
