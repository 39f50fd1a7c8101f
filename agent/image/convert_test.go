package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"holdco/internal/channel"
)

// tarOf returns a tar of the named files, each with text as its content.
func tarOf(t *testing.T, text string, files ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, file := range files {
		check(t, w.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(text))}))
		_, err := io.WriteString(w, text)
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

// ociImage returns an image with two layers, whose file etc/arch contains arch.
func ociImage(t *testing.T, arch string) v1.Image {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: v1.Config{Env: []string{"A=1", "PATH=/app"}}})
	check(t, err)
	for _, data := range [][]byte{tarOf(t, "old", "etc/arch", "etc/gone"), tarOf(t, arch, "etc/arch", "etc/.wh.gone")} {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
		check(t, err)
		img, err = mutate.AppendLayers(img, layer)
		check(t, err)
	}
	return img
}

func ociIndex(t *testing.T) (index v1.ImageIndex) {
	index = empty.Index
	for _, arch := range []string{"arm64", "amd64"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: ociImage(t, arch), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	return index
}

func readSource(t *testing.T, source string) (string, error) {
	tree, err := reader{ctx: t.Context(), work: t.TempDir(), arch: "amd64", progress: io.Discard}.read(source)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	var files []string
	for _, name := range tree.List("etc") {
		content, err := io.ReadAll(tree.Open("etc/" + name))
		check(t, err)
		files = append(files, "/etc/"+name+": "+string(content))
	}
	return strings.Join(files, ", "), nil
}

func wantFlattened(t *testing.T, source string) {
	t.Helper()
	if got, err := readSource(t, source); err != nil || got != "/etc/arch: amd64, "+channel.ImageEnv+": A=1\x00PATH=/app" {
		t.Errorf("%s gave %q, %v", source, got, err)
	}
}

// localRegistry starts a registry on loopback. Its team/app:1 has images for two architectures, and its team/app:arm has an
// image only for an architecture that the tests don't ask for.
func localRegistry(t *testing.T, wrap func(http.Handler) http.Handler) (repository string) {
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, filepath.Join(t.TempDir(), "none"))
	}
	server := httptest.NewServer(wrap(registry.New(registry.Logger(log.New(io.Discard, "", 0)))))
	t.Cleanup(server.Close)
	repo, err := name.NewRepository(server.Listener.Addr().String() + "/team/app")
	check(t, err)
	check(t, errors.Join(remote.WriteIndex(repo.Tag("1"), ociIndex(t)), remote.Write(repo.Tag("arm"), ociImage(t, "arm64"))))
	return repo.Name()
}

func TestRegistry(t *testing.T) {
	layers, err := ociImage(t, "amd64").Layers()
	check(t, err)
	top, err := layers[1].Digest()
	check(t, err)
	lower, err := layers[0].Digest()
	check(t, err)
	var swap atomic.Bool
	repository := localRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if swap.Load() {
				r.URL.Path = strings.Replace(r.URL.Path, top.Hex, lower.Hex, 1)
			}
			next.ServeHTTP(w, r)
		})
	})
	digest, err := ociImage(t, "amd64").Digest()
	check(t, err)
	wantFlattened(t, repository+":1")
	wantFlattened(t, "docker://"+repository+"@"+digest.String())
	_, err = readSource(t, repository+":2")
	wantError(t, err, "no such image")
	_, err = readSource(t, repository+":arm")
	wantError(t, err, "arm64", "linux/amd64")
	swap.Store(true)
	_, err = readSource(t, repository+":1")
	wantError(t, err, "layer 2")
}

func TestOCIArchives(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "saved.tar")
	check(t, tarball.WriteToFile(saved, name.MustParseReference("app:1"), ociImage(t, "amd64")))
	wantFlattened(t, saved)

	dir := t.TempDir()
	_, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: ociIndex(t)}))
	check(t, err)
	wantFlattened(t, dir)
	archive := filepath.Join(t.TempDir(), "layout.tar")
	check(t, writeFile(archive, func(out io.Writer) error {
		w := tar.NewWriter(out)
		return errors.Join(w.AddFS(os.DirFS(dir)), w.Close())
	}))
	wantFlattened(t, archive)

	m, err := ociImage(t, "amd64").Manifest()
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "blobs/sha256", m.Layers[1].Digest.Hex), tarOf(t, "forged", "etc/arch"), 0o644))
	_, err = readSource(t, dir)
	wantError(t, err, "layer 2", "do not match")
}

func TestPlainSources(t *testing.T) {
	file := filepath.Join(t.TempDir(), "root.tar")
	check(t, os.WriteFile(file, tarOf(t, "1", "./etc/a"), 0o644))
	if got, err := readSource(t, file); got != "/etc/a: 1" {
		t.Errorf("got %q, %v", got, err)
	}
	check(t, os.WriteFile(file, nil, 0o644))
	for _, source := range []string{file, t.TempDir()} {
		_, err := readSource(t, source)
		wantError(t, err, "holds no files")
	}
}

func TestMistypedSourceGoesToNoRegistry(t *testing.T) {
	for source, cause := range map[string]string{
		"debain": "no recipe (debian, k3s, kubernetes, office)", "./absent": "no such file", "images/root": "with its tag", "a:b.tar": "no such file", "UPPER CASE:1": "could not parse",
	} {
		wantError(t, CheckSource(source), cause)
	}
	check(t, errors.Join(CheckSource("python:3.13-slim"), CheckSource("office")))
}
