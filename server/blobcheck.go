package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"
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

// This file decides which blobs the cluster needs. Each server repairs its copies of the needed blobs, and deletes the others.

const (
	firstBlobCheck    = 10 * time.Second
	blobCheckInterval = 10 * time.Minute
)

// references returns, by digest, the blobs that a view's rows refer to, including the rows in archives. It searches every row for
// fields of type api.Blob, so a new kind of row is covered without any change here.
func references(view *fsm.View, openArchive func(*wire.Shelf) (*fsm.View, error)) (map[string]*api.Blob, error) {
	found, opened := map[string]*api.Blob{}, map[string]bool{}
	var firstErr error
	var walk func(*fsm.View)
	visit := func(path protopath.Values) error { //nolint:unparam // protorange requires this signature.
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			switch m := message.Interface().(type) {
			case *api.Blob:
				found[m.GetDigest()] = m
			case *wire.Shelf:
				if opened[m.GetBlob().GetDigest()] { // All the forks of one checkpoint refer to its archive.
					break
				}
				opened[m.GetBlob().GetDigest()] = true
				if archived, err := openArchive(m); err == nil {
					walk(archived)
				} else if firstErr == nil {
					firstErr = err
				}
			}
		}
		return nil
	}
	walk = func(view *fsm.View) {
		for _, row := range view.All() {
			_ = protorange.Range(row.Value.ProtoReflect(), visit) // visit never returns an error.
		}
	}
	walk(view)
	return found, firstErr
}

func (s *Server) references(ctx context.Context, view *fsm.View) (map[string]*api.Blob, error) {
	return references(view, func(archive *wire.Shelf) (*fsm.View, error) { return s.OpenArchive(ctx, archive) })
}

// runBlobChecks periodically repairs and garbage-collects this server's blobs, until the server stops. Every server runs it.
func (s *Server) runBlobChecks() {
	for wait := firstBlobCheck; rpc.Sleep(s.runCtx, wait); wait = blobCheckInterval {
		report := s.checkOwnBlobs(s.runCtx, false)
		if s.runCtx.Err() == nil && (report.GetProblem() != "" || len(report.GetLost()) > 0) {
			s.log.Warn("not every blob is in order; see `holdco blob check`", "cause", report.GetProblem(), "lost", len(report.GetLost()))
		}
	}
}

// checkOwnBlobs fetches the blobs that this server should have and lacks, and deletes the blobs that no row refers to. If thorough
// is set, it also checks each blob's bytes against its digest.
func (s *Server) checkOwnBlobs(ctx context.Context, thorough bool) *api.BlobReport {
	report := &api.BlobReport{Server: s.name}
	began, current := time.Now(), s.caughtUp()
	needed, listErr := s.references(ctx, s.state.View())
	repairErr := s.blobs.Repair(ctx, needed, thorough, report)
	var collectErr error
	// Garbage is collected only if needed is complete, or blobs in use would be deleted. The map may be incomplete if an archive could
	// not be read, or if this server's state lags behind the leader's.
	if listErr == nil && current && s.collectorLock.TryLock() {
		defer s.collectorLock.Unlock()
		collectErr = s.blobs.Collect(ctx, needed, began, report)
	}
	report.Problem = status.Convert(cmp.Or(listErr, repairErr, collectErr)).Message()
	return report
}

func (r replica) Check(ctx context.Context, _ *emptypb.Empty) (*api.BlobReport, error) {
	return r.checkOwnBlobs(ctx, true), nil
}

func (e engine) CheckBlobs(ctx context.Context, _ *emptypb.Empty) (*api.CheckBlobsResponse, error) {
	return &api.CheckBlobsResponse{Servers: e.checkAllBlobs(ctx)}, nil
}

// checkAllBlobs makes every server verify, repair and garbage-collect its blobs. This server's report comes first.
func (s *Server) checkAllBlobs(ctx context.Context) []*api.BlobReport {
	self := raft.Server{ID: raft.ServerID(s.name)}
	return inParallel(slices.Insert(s.otherServers(), 0, self), func(raftPeer raft.Server) *api.BlobReport {
		if raftPeer == self {
			return s.checkOwnBlobs(ctx, true)
		}
		report, err := s.replicaOf(raftPeer).Check(ctx, &emptypb.Empty{})
		if err != nil {
			return &api.BlobReport{Server: string(raftPeer.ID), Problem: "it does not answer: " + status.Convert(err).Message()}
		}
		return report
	})
}
