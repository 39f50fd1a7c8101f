package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/blobstore"
	"holdco/fsm"
	"holdco/internal/chunks"
	"holdco/internal/diskroom"
	"holdco/internal/wire"
)

// This file connects the server to its blobstore.Store, and serves blobs to callers and to the other servers.

func (s *Server) openBlobStore() (err error) {
	s.blobs = &blobstore.Store{Server: s.name, Save: s.saveBlob, Peers: s.blobPeers, IsLeader: s.isLeader, Counts: s.metrics.blobs, Log: s.log}
	folder := s.config.Folder
	s.blobs.Dir, err = blobstore.OpenDir(folder.Path("blobs"))
	if err == nil && folder.Bucket != "" {
		s.blobs.Bucket, err = blobstore.OpenBucket(folder.Bucket, s.identity.ClusterID())
	}
	return err
}

func (s *Server) blobPeers() (peers []blobstore.Peer) {
	for _, raftPeer := range s.otherServers() {
		peers = append(peers, blobstore.Peer{Voter: raftPeer.Suffrage == raft.Voter, Client: s.replicaOf(raftPeer)})
	}
	return peers
}

// saveBlob writes a blob to this server's disk. It fails as soon as the free space falls below blobFloor.
func (s *Server) saveBlob(r io.Reader, want string) (*api.Blob, error) {
	if err := s.checkDisk(blobFloor); err != nil {
		return nil, err
	}
	blob, err := s.blobs.Dir.Put(io.TeeReader(r, &diskroom.Guard{Dir: s.config.Folder.Dir, Floor: blobFloor}), want)
	switch {
	case errors.Is(err, blobstore.ErrTooLarge):
		return nil, invalid(err)
	case diskroom.Full(err):
		return nil, s.diskFull()
	}
	return blob, err
}

// putBlob stores a blob. It returns once the S3 bucket, or without a bucket a majority of Raft's voters, holds the bytes.
func (s *Server) putBlob(ctx context.Context, r io.Reader) (*api.Blob, error) {
	blob, err := s.blobs.Put(ctx, s.runCtx, r)
	trackUpload(ctx, err)
	return blob, err
}

// OpenBlob opens a blob. If this server has no intact copy, it first fetches the blob from the bucket or another server.
func (s *Server) OpenBlob(ctx context.Context, blob *api.Blob) (*os.File, error) {
	return s.blobs.Open(ctx, blob)
}

func (e engine) PutBlob(stream grpc.ClientStreamingServer[api.Chunk, api.Blob]) error {
	blob, err := e.putBlob(stream.Context(), chunks.Reader(stream.Recv))
	if err != nil {
		return err
	}
	if err := e.rememberUpload(stream.Context(), blob); err != nil {
		return err
	}
	return stream.SendAndClose(blob)
}

func (e engine) GetBlob(blob *api.Blob, stream grpc.ServerStreamingServer[api.Chunk]) error {
	if err := e.checkBlobAccess(stream.Context(), blob); err != nil {
		return err
	}
	file, err := e.OpenBlob(stream.Context(), blob)
	if err != nil {
		return err
	}
	return sendAndClose(file, stream)
}

func sendAndClose(content io.ReadCloser, stream grpc.ServerStreamingServer[api.Chunk]) error {
	defer content.Close()
	return chunks.Send(content, func(data []byte) error { return stream.Send(&api.Chunk{Data: data}) })
}

func (r replica) Store(stream grpc.ClientStreamingServer[api.Chunk, api.Blob]) error {
	blob, err := r.saveBlob(chunks.Reader(stream.Recv), "")
	if err != nil {
		return err
	}
	return stream.SendAndClose(blob)
}

func (r replica) Fetch(blob *api.Blob, stream grpc.ServerStreamingServer[api.Chunk]) error {
	file, err := r.blobs.Dir.Open(blob.GetDigest())
	if err != nil {
		return status.Error(codes.NotFound, err.Error())
	}
	return sendAndClose(file, stream)
}

func (r replica) List(_ *emptypb.Empty, stream grpc.ServerStreamingServer[api.Blob]) error {
	digests, err := r.blobs.Dir.Digests()
	for _, digest := range digests {
		if err := stream.Send(&api.Blob{Digest: digest}); err != nil {
			return err
		}
	}
	return err
}

// ArchiveRows stores rows in a blob, so that the caller can delete them from the FSM.
func (s *Server) ArchiveRows(ctx context.Context, rows []*fsm.Row) (*wire.Shelf, error) {
	data, err := fsm.Pack(rows)
	if err != nil {
		return nil, err
	}
	blob, err := s.putBlob(ctx, bytes.NewReader(data))
	return &wire.Shelf{Blob: blob}, err
}

// OpenArchive returns a view of the rows in an archive.
func (s *Server) OpenArchive(ctx context.Context, archive *wire.Shelf) (*fsm.View, error) {
	data, err := s.blobs.Read(ctx, archive.GetBlob())
	if err != nil {
		return nil, err
	}
	return fsm.Unpack(data)
}

// CheckBlob checks that a blob named in a request exists, and that the caller may use it. Call it before a row refers to the blob.
func (s *Server) CheckBlob(ctx context.Context, blob *api.Blob) error {
	if err := s.checkBlobAccess(ctx, blob); err != nil && !s.mayBeOldUpload(blob) {
		return err
	}
	file, err := s.OpenBlob(ctx, blob)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.Size() != blob.GetSize() {
		return status.Errorf(codes.InvalidArgument, "the blob %s has %d bytes, not %d; pass it as the upload returned it", blob.GetDigest(), info.Size(), blob.GetSize())
	}
	// Touch keeps the blob from being garbage-collected before the caller has committed the row that refers to it.
	return errors.Join(err, s.blobs.Dir.Touch(blob.GetDigest()))
}
