package server

import (
	"os"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/blobstore/blobdir"
)

func TestALongCheckSparesWhatWasStoredMeanwhile(t *testing.T) {
	blobs, err := blobdir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	began, needed, kept := time.Now().Add(-3*blobGrace), map[string]*api.Blob{}, map[string]bool{}
	for _, c := range []struct {
		stored       time.Duration
		needed, kept bool
	}{
		{stored: -3 * blobGrace, needed: true, kept: true},
		{stored: -2 * blobGrace},
		{stored: -blobGrace / 2, kept: true},
		{stored: time.Minute, kept: true},
	} {
		blob, err := blobs.Put(strings.NewReader(c.stored.String()), "")
		if err != nil {
			t.Fatal(err)
		}
		path, _ := blobs.Path(blob.GetDigest())
		if err := os.Chtimes(path, time.Time{}, began.Add(c.stored)); err != nil {
			t.Fatal(err)
		}
		if kept[blob.GetDigest()] = c.kept; c.needed {
			needed[blob.GetDigest()] = blob
		}
	}
	s, report := &Server{blobs: blobs, metrics: newMetrics()}, &api.BlobReport{}
	if err := s.collect(t.Context(), needed, began, report); err != nil || report.GetRemoved() != 1 {
		t.Errorf("%d were removed, with the error %v", report.GetRemoved(), err)
	}
	for digest, want := range kept {
		if _, here := blobs.Stored(digest); here != want {
			t.Errorf("%s being here is %t", digest, here)
		}
	}
}
