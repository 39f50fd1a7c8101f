package blobstore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"holdco/api"
)

func TestOnlyTheLeaderDeletesFromABucketAndOnlyOldBlobsThatNothingNeeds(t *testing.T) {
	now := time.Now()
	needed, young, garbage := strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 64)
	stored := map[string]time.Time{needed: now.Add(-2 * gracePeriod), young: now.Add(-gracePeriod / 2), garbage: now.Add(-2 * gracePeriod)}
	deleted := make(chan string, 10)
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deleted <- r.URL.Path
			w.WriteHeader(http.StatusNoContent)
			return
		}
		fmt.Fprint(w, "<ListBucketResult>")
		for name, at := range stored {
			fmt.Fprintf(w, "<Contents><Key>%s</Key><LastModified>%s</LastModified></Contents>", path.Join(r.URL.Query().Get("prefix"), name), at.UTC().Format(time.RFC3339))
		}
		fmt.Fprint(w, "</ListBucketResult>")
	}))
	defer s3.Close()
	t.Setenv("AWS_ACCESS_KEY_ID", "made-up")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "made-up")
	bucket, err := OpenBucket(s3.URL+"/blobs?region=test", "cluster")
	if err != nil {
		t.Fatal(err)
	}
	dir, err := OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	for leads, want := range map[bool][]string{false: nil, true: {"/blobs/cluster/" + garbage}} {
		store := &Store{Dir: dir, Bucket: bucket, IsLeader: func() bool { return leads },
			Counts: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "blobs"}, []string{"event"})}
		report := &api.BlobReport{}
		err := store.Collect(t.Context(), map[string]*api.Blob{algorithm + needed: {}}, now, report)
		var got []string
		for len(deleted) > 0 {
			got = append(got, <-deleted)
		}
		if err != nil || !slices.Equal(got, want) || report.GetRemoved() != int64(len(want)) {
			t.Errorf("with leads = %t, it deleted %q and reported %v, with the error %v", leads, got, report, err)
		}
	}
}
