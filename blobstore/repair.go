package blobstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
)

const (
	// gracePeriod is how long a blob is kept when no row refers to it, because a blob is uploaded before its row is committed.
	gracePeriod = time.Hour
	// maxLost bounds the lost blobs that a report lists.
	maxLost = 100
)

// Repair fetches the needed blobs that this server lacks, and counts them in report. If thorough is set, it also checks each blob against
// its digest. With a bucket, it repairs the bucket instead, and only if thorough is set and this server leads. A blob that exists nowhere
// is listed in report.Lost. Repair returns the first failure of any other kind.
func (s *Store) Repair(ctx context.Context, needed map[string]*api.Blob, thorough bool, report *api.BlobReport) (firstErr error) {
	repair := s.repairDir
	if s.Bucket != nil {
		repair = s.repairBucket
	}
	for _, digest := range slices.Sorted(maps.Keys(needed)) {
		report.Blobs, report.Bytes = report.Blobs+1, report.Bytes+needed[digest].GetSize()
		switch repaired, err := repair(ctx, needed[digest], thorough); {
		case repaired:
			report.Repaired++
		case status.Code(err) != codes.NotFound:
			firstErr = cmp.Or(firstErr, err)
		case len(report.Lost) < maxLost:
			report.Lost = append(report.Lost, digest)
		}
	}
	return firstErr
}

func (s *Store) repairDir(ctx context.Context, blob *api.Blob, thorough bool) (repaired bool, err error) {
	if _, here := s.Dir.Stored(blob.GetDigest()); here && !thorough {
		return false, nil
	}
	if file, err := s.Dir.Open(blob.GetDigest()); err == nil {
		file.Close()
		return false, nil
	}
	err = s.fetch(ctx, blob)
	return err == nil, err
}

// repairBucket restores a blob that the bucket has lost, from any server's cache.
func (s *Store) repairBucket(ctx context.Context, blob *api.Blob, thorough bool) (repaired bool, err error) {
	if !thorough || !s.IsLeader() {
		return false, nil
	}
	if good, err := s.Bucket.holds(ctx, blob.GetDigest()); good || err != nil {
		return false, err
	}
	file, err := s.Open(ctx, blob)
	if err != nil {
		return false, err
	}
	file.Close()
	err = s.Bucket.Upload(ctx, s.Dir, blob.GetDigest())
	return err == nil, err
}

// Collect deletes the blobs that are not in needed and are older than gracePeriod, and counts them in report. Ages are measured at
// asOf, when needed was built, and not now. A long repair may have run since, and needed lacks the blobs that were stored meanwhile.
func (s *Store) Collect(ctx context.Context, needed map[string]*api.Blob, asOf time.Time, report *api.BlobReport) error {
	fresh := func(digest string) bool {
		stored, here := s.Dir.Stored(digest)
		return here && asOf.Sub(stored) < gracePeriod
	}
	countRemoved := func() {
		report.Removed++
		s.Counts.WithLabelValues("collected").Inc()
	}
	// With a bucket, Dir is only a cache, so even needed blobs are evicted from it. Evictions are not counted in report.
	isCache := s.Bucket != nil
	digests, err := s.Dir.Digests()
	for _, digest := range digests {
		if needed[digest] != nil && !isCache || fresh(digest) {
			continue
		}
		if s.Dir.Remove(digest) == nil && !isCache {
			countRemoved()
		}
	}
	if err != nil || s.Bucket == nil || !s.IsLeader() {
		return err
	}
	return s.Bucket.prune(ctx, func(digest string, stored time.Time) bool {
		return needed[digest] != nil || asOf.Sub(stored) < gracePeriod || fresh(digest)
	}, countRemoved)
}
