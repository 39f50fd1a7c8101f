//go:build full

package e2e

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
)

// publishBareImage serves an OCI image that has no shell, and one program that only the image's own PATH finds.
func publishBareImage(t *testing.T) (reference string) {
	const program = "/usr/bin/printenv"
	files := map[string]string{"app/show": program}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(local(t).run("", need.Tool(t, "ldd"), program).ok(), -1) {
		files[library] = library
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for path, source := range files {
		content, err := os.ReadFile(source)
		check(t, err)
		check(t, w.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}))
		_, err = w.Write(content)
		check(t, err)
	}
	check(t, w.Close())
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: v1.Config{Env: []string{"PATH=/app", "FROM=the image"}}})
	check(t, err)
	img, err = mutate.AppendLayers(img, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
	check(t, err)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/bare:1")
	check(t, err)
	check(t, remote.Write(tag, img))
	return tag.Name()
}

func TestOCIImageBoots(t *testing.T) {
	need.Root(t)
	need.Tool(t, "qemu-system-x86_64")
	need.Tool(t, "tar2sqfs")
	dev := local(t).dev("--driver", "qemu")
	built := dev.holdco("image", "build", publishBareImage(t), "--kernel", kvmhost.Image(t))
	contains(t, built.ok(), "Stored image bare")
	contains(t, built.stderr, "Layer 1 of 1", "no /bin/sh", "Uploading")
	eventually(t, "the host has booted the image", func() bool {
		return slices.Contains(decode[doctorReport](t, dev.holdco("doctor", "--fleet", "--json").stdout).Drivers, "qemu")
	})
	profile := write(t, "p.yaml", "image: bare\nmemory: 256MiB\npermit: operator-shell")
	dev.holdco("sandbox", "create", "kept", "--profile", profile).ok()
	contains(t, dev.holdco("sandbox", "exec", "kept", "--", "show", "FROM", "HOME").ok(), "the image", "/home/worker")
	dev.holdco("sandbox", "rm", "kept").ok()

	// Whether KVM works depends on the machine, but after a boot doctor must know either way.
	if d, found := dev.holdco("doctor", "--json").doctor(0); !slices.Contains(d.Drivers, "qemu") || found["kvm"].State == "unproved" {
		t.Errorf("doctor found %+v", d)
	}
	if r := dev.holdco("run", "--profile", profile, "--timeout", "5m", "--", "show", "FROM"); r.ok() != "the image" || strings.Contains(r.stderr, "warning") {
		t.Errorf("a run in a VM printed %q and %q", r.stdout, r.stderr)
	}
}
