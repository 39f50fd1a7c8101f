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
	data, err := makeTar([]tarEntry{{tar.Header{Name: "layer.tar", Mode: 0o644}, layer},
		{tar.Header{Name: "config.json", Mode: 0o644}, []byte(config)}, {tar.Header{Name: "manifest.json", Mode: 0o644}, []byte(manifest)}})
	// k3s gets all archives in one folder, so avoid a name such as busybox.tar that an operator might use.
	path := filepath.Join(dir, "holdco.internal-busybox.tar")
	others, _ := filepath.Glob(operatorImages) // The pattern is well formed.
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
	entries := []tarEntry{
		{tar.Header{Typeflag: tar.TypeDir, Name: "bin", Mode: 0o755}, nil},
		{tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}, nil},
		{tar.Header{Name: "bin/busybox", Mode: 0o755}, program},
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, tarEntry{tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}, nil})
		}
	}
	return makeTar(entries)
}

type tarEntry struct {
	header  tar.Header
	content []byte
}

func makeTar(entries []tarEntry) ([]byte, error) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, entry := range entries {
		entry.header.Size = int64(len(entry.content))
		if err := w.WriteHeader(&entry.header); err != nil {
			return nil, err
		}
		if _, err := w.Write(entry.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return data.Bytes(), err
}
