package server

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/chunks"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

func (r replica) Store(stream grpc.ClientStreamingServer[api.Chunk, api.Blob]) error {
	blob, err := r.store(chunks.Reader(stream.Recv), "")
	if err != nil {
		return err
	}
	return stream.SendAndClose(blob)
}

func (r replica) Fetch(blob *api.Blob, stream grpc.ServerStreamingServer[api.Chunk]) error {
	file, err := r.blobs.Open(blob.GetDigest())
	if err != nil {
		return status.Error(codes.NotFound, err.Error())
	}
	return sendFile(file, stream)
}

func (r replica) List(_ *emptypb.Empty, stream grpc.ServerStreamingServer[api.Blob]) error {
	digests, err := r.blobs.Digests()
	for _, digest := range digests {
		if err := stream.Send(&api.Blob{Digest: digest}); err != nil {
			return err
		}
	}
	return err
}

func (s *Server) otherSeats() []raft.Server {
	return slices.DeleteFunc(slices.Clone(s.seats()), func(seat raft.Server) bool { return string(seat.ID) == s.name })
}

// withReplica calls another server, and ends whatever streams use leaves open.
func (s *Server) withReplica(ctx context.Context, seat raft.Server, use func(context.Context, wire.ReplicaClient) error) error {
	conn, err := s.peers.Get(pki.Peer{Role: pki.Server, Name: string(seat.ID)}, string(seat.Address))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return use(ctx, wire.NewReplicaClient(conn))
}

func (s *Server) sendBlob(ctx context.Context, to raft.Server, blob *api.Blob) error {
	return s.withReplica(ctx, to, func(ctx context.Context, peer wire.ReplicaClient) error {
		file, err := s.blobs.Open(blob.GetDigest())
		if err != nil {
			return err
		}
		defer file.Close()
		stream, err := peer.Store(ctx)
		if err != nil {
			return err
		}
		stored, err := chunks.Upload(file, func(data []byte) *api.Chunk { return &api.Chunk{Data: data} }, stream)
		if err == nil && stored.GetDigest() != blob.GetDigest() {
			return errors.New("the copy differs from the original")
		}
		return err
	})
}

func (s *Server) fetchBlob(ctx context.Context, from raft.Server, blob *api.Blob) error {
	return s.withReplica(ctx, from, func(ctx context.Context, peer wire.ReplicaClient) error {
		stream, err := peer.Fetch(ctx, blob)
		if err == nil {
			_, err = s.store(chunks.Reader(stream.Recv), blob.GetDigest())
		}
		return err
	})
}

// copyBlobs gets every blob that another server has and this one lacks. It fails only if no other
// server could be copied whole.
func (s *Server) copyBlobs(ctx context.Context) (err error) {
	if s.bucket != nil {
		return s.bucket.Check(ctx)
	}
	copied := false
	for _, seat := range s.otherSeats() {
		if failure := s.copyFrom(ctx, seat); failure != nil {
			err = failure
		} else {
			copied = true
		}
	}
	if copied {
		return nil
	}
	return err
}

func (s *Server) copyFrom(ctx context.Context, seat raft.Server) error {
	return s.withReplica(ctx, seat, func(ctx context.Context, peer wire.ReplicaClient) error {
		list, err := peer.List(ctx, &emptypb.Empty{})
		if err != nil {
			return err
		}
		for {
			blob, err := list.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if _, here := s.blobs.Stored(blob.GetDigest()); here {
				continue
			}
			// One that the other server has lost or collected since is for the repairs to look for.
			if err := s.fetchBlob(ctx, seat, blob); err != nil && status.Code(err) != codes.NotFound {
				return err
			}
		}
	})
}
