package server

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	firstUpkeep = 10 * time.Second
	upkeepEvery = 10 * time.Minute
	// blobGrace is how long a blob is kept that nothing refers to, since an upload comes before its row.
	blobGrace = time.Hour
	maxLost   = 100
)

// references returns the blobs that a view refers to, by digest. It finds them by their type, so that a
// new kind of row can't be forgotten.
func references(view *fsm.View, unshelve func(*wire.Shelf) (*fsm.View, error)) (map[string]*api.Blob, error) {
	found := map[string]*api.Blob{}
	var firstErr error
	var walk func(*fsm.View)
	visit := func(path protopath.Values) error { //nolint:unparam // protorange asks for this signature.
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			switch m := message.Interface().(type) {
			case *api.Blob:
				found[m.GetDigest()] = m
			case *wire.Shelf:
				if shelved, err := unshelve(m); err == nil {
					walk(shelved)
				} else if firstErr == nil {
					firstErr = err
				}
			}
		}
		return nil
	}
	walk = func(view *fsm.View) {
		for _, row := range view.All() {
			_ = protorange.Range(row.Value.ProtoReflect(), visit) // visit never fails
		}
	}
	walk(view)
	return found, firstErr
}

func (s *Server) references(ctx context.Context, view *fsm.View) (map[string]*api.Blob, error) {
	return references(view, func(shelf *wire.Shelf) (*fsm.View, error) { return s.Unshelve(ctx, shelf) })
}

func (s *Server) keepBlobs() {
	for wait := firstUpkeep; rpc.Sleep(s.life, wait); wait = upkeepEvery {
		if report := s.upkeep(s.life, false); s.life.Err() == nil && (report.GetProblem() != "" || len(report.GetLost()) > 0) {
			s.log.Warn("not every blob is in order; see `holdco blob check`", "cause", report.GetProblem(), "lost", len(report.GetLost()))
		}
	}
}

// upkeep gets the blobs that this server should have and lacks, and deletes those that nothing needs.
// If it is thorough, it reads each one too.
func (s *Server) upkeep(ctx context.Context, thorough bool) *api.BlobReport {
	report := &api.BlobReport{Server: s.name}
	began, current := time.Now(), s.caughtUp()
	needed, unreadable := s.references(ctx, s.state.View())
	fail := func(err error) {
		if err != nil && report.Problem == "" {
			report.Problem = status.Convert(err).Message()
		}
	}
	fail(unreadable)
	for _, digest := range slices.Sorted(maps.Keys(needed)) {
		report.Blobs, report.Bytes = report.Blobs+1, report.Bytes+needed[digest].GetSize()
		switch repaired, err := s.mend(ctx, needed[digest], thorough); {
		case repaired:
			report.Repaired++
		case status.Code(err) != codes.NotFound:
			fail(err)
		case len(report.Lost) < maxLost:
			report.Lost = append(report.Lost, digest)
		}
	}
	// What an unreadable shelf refers to, or a state that lags, would be taken for garbage.
	if unreadable == nil && current && s.collecting.TryLock() {
		defer s.collecting.Unlock()
		fail(s.collect(ctx, needed, began, report))
	}
	return report
}

func (s *Server) mend(ctx context.Context, blob *api.Blob, thorough bool) (repaired bool, err error) {
	if s.bucket != nil {
		return s.mendBucket(ctx, blob, thorough)
	}
	_, good := s.blobs.Stored(blob.GetDigest())
	if good && thorough {
		file, err := s.blobs.Open(blob.GetDigest())
		if good = err == nil; good {
			file.Close()
		}
	}
	if good {
		return false, nil
	}
	err = s.obtain(ctx, blob)
	return err == nil, err
}

// mendBucket puts back, from any server's cache, a blob that the bucket has lost.
func (s *Server) mendBucket(ctx context.Context, blob *api.Blob, thorough bool) (repaired bool, err error) {
	if !thorough || s.term.Load() == nil {
		return false, nil
	}
	if good, err := s.bucket.Holds(ctx, blob.GetDigest()); good || err != nil {
		return false, err
	}
	file, err := s.OpenBlob(ctx, blob)
	if err != nil {
		return false, err
	}
	file.Close()
	err = toBucket(ctx, s.blobs, s.bucket, blob.GetDigest())
	return err == nil, err
}

// collect deletes the blobs that were old and not needed as of a time. Their age is not counted up to now, since
// mending can take longer than the grace, and needed lacks all that has been committed meanwhile.
func (s *Server) collect(ctx context.Context, needed map[string]*api.Blob, asOf time.Time, report *api.BlobReport) error {
	fresh := func(digest string) bool {
		stored, here := s.blobs.Stored(digest)
		return here && asOf.Sub(stored) < blobGrace
	}
	removed := func() {
		report.Removed++
		s.metrics.blobs.WithLabelValues("collected").Inc()
	}
	digests, err := s.blobs.Digests()
	for _, digest := range digests {
		// Beside a bucket, the folder is only a cache.
		if (needed[digest] == nil || s.bucket != nil) && !fresh(digest) && s.blobs.Remove(digest) == nil && s.bucket == nil {
			removed()
		}
	}
	if err != nil || s.bucket == nil || s.term.Load() == nil {
		return err
	}
	return s.bucket.Each(ctx, func(digest string, stored time.Time) error {
		if needed[digest] != nil || asOf.Sub(stored) < blobGrace || fresh(digest) {
			return nil
		}
		if err := s.bucket.Remove(ctx, digest); err != nil {
			return err
		}
		removed()
		return nil
	})
}

func (r replica) Check(ctx context.Context, _ *emptypb.Empty) (*api.BlobReport, error) {
	return r.upkeep(ctx, true), nil
}

func (e engine) CheckBlobs(ctx context.Context, _ *emptypb.Empty) (*api.CheckBlobsResponse, error) {
	return &api.CheckBlobsResponse{Servers: e.checkAll(ctx)}, nil
}

func (s *Server) checkAll(ctx context.Context) []*api.BlobReport {
	others := s.otherSeats()
	reports := make([]*api.BlobReport, len(others))
	var done sync.WaitGroup
	for i, seat := range others {
		done.Go(func() {
			if err := s.withReplica(ctx, seat, func(ctx context.Context, peer wire.ReplicaClient) (err error) {
				reports[i], err = peer.Check(ctx, &emptypb.Empty{})
				return err
			}); err != nil {
				reports[i] = &api.BlobReport{Server: string(seat.ID), Problem: "it does not answer: " + status.Convert(err).Message()}
			}
		})
	}
	own := s.upkeep(ctx, true)
	done.Wait()
	return append([]*api.BlobReport{own}, reports...)
}
