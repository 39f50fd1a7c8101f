package blobstore

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/chunks"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// Peer is another server.
type Peer struct {
	// Voter is whether the server votes in Raft, and so counts toward the majority that must hold each blob.
	Voter  bool
	Client wire.ReplicaClient
}

func (s *Store) sendTo(ctx context.Context, peer Peer, blob *api.Blob) error {
	ctx, endStream := context.WithCancel(ctx)
	defer endStream()
	file, err := s.Dir.Open(blob.GetDigest())
	if err != nil {
		return err
	}
	defer file.Close()
	stream, err := peer.Client.Store(ctx)
	if err != nil {
		return err
	}
	stored, err := chunks.Upload(file, func(data []byte) *api.Chunk { return &api.Chunk{Data: data} }, stream)
	if err == nil && stored.GetDigest() != blob.GetDigest() {
		return errors.New("the copy differs from the original")
	}
	return err
}

func (s *Store) fetchFrom(ctx context.Context, peer Peer, blob *api.Blob) error {
	ctx, endStream := context.WithCancel(ctx)
	defer endStream()
	stream, err := peer.Client.Fetch(ctx, blob)
	if err == nil {
		_, err = s.Save(chunks.Reader(stream.Recv), blob.GetDigest())
	}
	return err
}

// CatchUp fetches every blob that another server has and this server lacks. It succeeds if it got all the blobs of at least one
// other server. With a bucket, it only checks that this server can use the bucket.
func (s *Store) CatchUp(ctx context.Context) (err error) {
	if s.Bucket != nil {
		return s.Bucket.Check(ctx)
	}
	copied := false
	for _, peer := range s.Peers() {
		if failure := s.fetchAllFrom(ctx, peer); failure != nil {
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

func (s *Store) fetchAllFrom(ctx context.Context, peer Peer) error {
	ctx, endStream := context.WithCancel(ctx)
	defer endStream()
	list, err := peer.Client.List(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	return rpc.Each(list.Recv, func(blob *api.Blob) error {
		if _, here := s.Dir.Stored(blob.GetDigest()); here {
			return nil
		}
		// NotFound is ignored, since the peer may have deleted the blob after listing it. If it is still needed, Repair fetches it later.
		if err := s.fetchFrom(ctx, peer, blob); status.Code(err) != codes.NotFound {
			return err
		}
		return nil
	})
}
