package export

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"holdco/api"
	"holdco/record"
)

func TestATarHoldsWhatAFolderDoes(t *testing.T) {
	source := &Source{Firm: &api.Firm{Name: "acme", Workers: []*api.Worker{{Id: "sam"}}}, Scores: []*api.Score{{Check: "works"}},
		Drive: []*api.DriveFile{{Path: "board/" + strings.Repeat("é", 90), Blob: &api.Blob{Digest: "text", Size: 4}}}}
	source.CopyBlob = func(_ context.Context, w io.Writer, blob *api.Blob) error {
		_, err := io.WriteString(w, blob.GetDigest())
		return err
	}
	source.ReadEvents = func(_ context.Context, read func(*api.Event) error) ([]string, error) {
		err := read(&api.Event{Sandbox: "acme.check.1", Kind: record.KindGap})
		for i := range 10 { // Together these are more than a spool keeps in memory.
			err = errors.Join(err, read(&api.Event{Sandbox: "acme.sam", Seq: uint64(i), Kind: strings.Repeat("x", maxSpoolMemory/4)}))
		}
		return nil, err
	}
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	var packed bytes.Buffer
	index, err := WriteFolder(t.Context(), source, root)
	if err = errors.Join(err, WriteTar(t.Context(), source, &packed)); err != nil {
		t.Fatal(err)
	}
	count := 0
	for in := tar.NewReader(&packed); ; count++ {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(in)
		if want, err := root.ReadFile(header.Name); err != nil || !bytes.Equal(got, want) || bytes.Contains(got, []byte("acme.check.1")) {
			t.Errorf("%s has %d bytes in the tar, and %d in the folder (%v)", header.Name, len(got), len(want), err)
		}
	}
	if count != len(index.Files)+1 || index.Files["scores.json"] == "" || index.Files["trajectories/sam.json"] == "" {
		t.Errorf("the tar has %d files, and the index %v", count, index.Files)
	}
}
