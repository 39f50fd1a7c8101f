package image

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cavaliergopher/cpio"
	"github.com/pierrec/lz4/v4"
)

func bzImage(t testing.TB, kernel string) []byte {
	var payload bytes.Buffer
	w := lz4.NewWriter(&payload)
	check(t, w.Apply(lz4.LegacyOption(true)))
	_, err := w.Write([]byte(kernel))
	check(t, errors.Join(err, w.Close()))
	le := binary.LittleEndian
	header := make([]byte, 3*512+16)
	header[setupSectorsAt] = 2
	copy(header[signatureAt:], "HdrS")
	le.PutUint32(header[payloadOffsetAt:], 16)
	le.PutUint32(header[payloadLengthAt:], uint32(payload.Len()+4))
	return le.AppendUint32(append(header, payload.Bytes()...), uint32(len(kernel)))
}

func TestUnpackKernel(t *testing.T) {
	want := elfMagic + strings.Repeat("kernel", 100)
	whole := bzImage(t, want)
	if got, err := unpackKernel(whole); string(got) != want {
		t.Fatalf("got %q, %v", got, err)
	}
	for n := range whole {
		if _, err := unpackKernel(whole[:n]); err == nil {
			t.Fatalf("the first %d of %d bytes passed for a kernel", n, len(whole))
		}
	}
	_, err := unpackKernel(bzImage(t, "not a program"))
	wantError(t, err, "ELF")
	binary.LittleEndian.PutUint32(whole[len(whole)-4:], maxKernel+1)
	_, err = unpackKernel(whole)
	wantError(t, err, "the limit is")
}

func TestLoadOrder(t *testing.T) {
	const dep = "k/net.ko: k/failover.ko k/virtio.ko k/ring.ko\nk/blk.ko: k/virtio.ko k/ring.ko\nk/ring.ko:\nk/packed.ko.xz:\n"
	got, err := loadOrder(dep, "k/ext4.ko\n", []string{"blk", "ext4", "net"})
	if want := []string{"k/ring.ko", "k/virtio.ko", "k/blk.ko", "k/failover.ko", "k/net.ko"}; !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	_, err = loadOrder(dep, "", []string{"packed"})
	wantError(t, err, "packed neither built in")
}

func TestTreeIsSplitIntoBootFilesAndRoot(t *testing.T) {
	const modules = "./usr/lib/modules/6.1.0/"
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range [][2]string{
		{"./boot/vmlinuz-6.1.0", string(bzImage(t, elfMagic+"kernel"))},
		{"./etc/hostname", "the builder's"},
		{"./etc/resolv.conf", "the builder's"},
		{modules + "modules.dep", "k/" + bootModules[0] + ".ko: k/ring.ko\n"},
		{modules + "modules.builtin", strings.Join(bootModules[1:], ".ko\n") + ".ko\n"},
		{modules + "k/" + bootModules[0] + ".ko", "second"},
		{modules + "k/ring.ko", "first"},
	} {
		check(t, w.WriteHeader(&tar.Header{Name: f[0], Size: int64(len(f[1]))}))
		_, err := io.WriteString(w, f[1])
		check(t, err)
	}
	check(t, w.Close())
	dir := t.TempDir()
	tree := filepath.Join(dir, "tree.tar")
	check(t, os.WriteFile(tree, archive.Bytes(), 0o644))

	if version, err := extractBootFiles(tree, dir); version != "6.1.0" || err != nil {
		t.Fatalf("got %q, %v", version, err)
	}
	packed, err := os.ReadFile(filepath.Join(dir, modulesFile))
	check(t, err)
	var got []string
	for r := cpio.NewReader(bytes.NewReader(packed)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		body, err := io.ReadAll(r)
		check(t, err)
		got = append(got, h.Name+"="+string(body))
	}
	if want := []string{"modules=", "modules/00-ring.ko=first", "modules/01-" + bootModules[0] + ".ko=second"}; !slices.Equal(got, want) {
		t.Errorf("the modules are %q, want %q", got, want)
	}

	var root strings.Builder
	check(t, copyRoot(&root, tree))
	if text := root.String(); strings.Contains(text, "the builder's") || strings.Contains(text, "vmlinuz") || !strings.Contains(text, "k/ring.ko") {
		t.Error("the root must have the modules, and neither the kernel nor the builder's own files")
	}
}
