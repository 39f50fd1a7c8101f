package blobstore

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"holdco/api"
)

func TestCollectKeepsBlobsThatWereStoredDuringALongRepair(t *testing.T) {
	blobs, err := OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	began, needed, kept := time.Now().Add(-3*gracePeriod), map[string]*api.Blob{}, map[string]bool{}
	for _, c := range []struct {
		stored       time.Duration
		needed, kept bool
	}{
		{stored: -3 * gracePeriod, needed: true, kept: true},
		{stored: -2 * gracePeriod},
		{stored: -gracePeriod / 2, kept: true},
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
		kept[blob.GetDigest()] = c.kept
		if c.needed {
			needed[blob.GetDigest()] = blob
		}
	}
	s, report := &Store{Dir: blobs, Counts: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "blobs"}, []string{"event"})}, &api.BlobReport{}
	if err := s.Collect(t.Context(), needed, began, report); err != nil || report.GetRemoved() != 1 {
		t.Errorf("%d were removed, with the error %v", report.GetRemoved(), err)
	}
	for digest, want := range kept {
		if _, here := blobs.Stored(digest); here != want {
			t.Errorf("%s being here is %t", digest, here)
		}
	}
}
