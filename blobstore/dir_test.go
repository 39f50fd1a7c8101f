package blobstore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

const abc = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := OpenDir(path)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// holds checks that the folder has exactly these blobs, and no partial file.
func holds(t *testing.T, d *Dir, want ...string) {
	t.Helper()
	got, err := d.Digests()
	incoming, dirErr := os.ReadDir(d.incoming())
	if err != nil || dirErr != nil || !slices.Equal(got, want) || len(incoming) > 0 {
		t.Fatalf("it holds %v and %v (%v, %v), want %v", got, incoming, err, dirErr, want)
	}
}

func TestABlobIsStoredOnceAndOutlivesARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "blobs")
	d := open(t, path)
	var putting sync.WaitGroup
	for _, want := range []string{"", abc, "", abc} {
		putting.Go(func() {
			if blob, err := d.Put(strings.NewReader("abc"), want); err != nil || blob.GetDigest() != abc || blob.GetSize() != 3 {
				t.Error(blob, err)
			}
		})
	}
	putting.Wait()
	holds(t, d, abc)
	if err := os.WriteFile(filepath.Join(d.incoming(), "left by a crash"), nil, 0o600); err != nil {
		t.Fatal(err)
	}

	d = open(t, path)
	holds(t, d, abc)
	file, err := d.Open(abc)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := iotest.TestReader(file, []byte("abc")); err != nil {
		t.Error(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder lets others in: %v, %v", info, err)
	}
}

func TestAFailedPutLeavesNothing(t *testing.T) {
	d := open(t, t.TempDir())
	if _, err := d.Put(strings.NewReader("abd"), abc); !errors.Is(err, ErrCorrupt) {
		t.Error(err)
	}
	if _, err := d.Put(io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(io.ErrUnexpectedEOF)), ""); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Error(err)
	}
	holds(t, d)
	if _, err := d.Open(abc); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestOnlyADigestBecomesAPath(t *testing.T) {
	d := open(t, t.TempDir())
	for _, text := range []string{"", "sha256:", "sha256:../../node.json", "sha256:incoming", abc[7:], abc + "\n", abc + "0", strings.ToUpper(abc)} {
		if _, err := d.Open(text); !errors.Is(err, ErrDigest) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
