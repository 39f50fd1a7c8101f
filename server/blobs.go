package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/blobdir"
	"holdco/internal/chunks"
)

func (e engine) PutBlob(stream grpc.ClientStreamingServer[api.Chunk, api.Blob]) error {
	blob, err := e.putBlob(stream.Context(), chunks.Reader(stream.Recv))
	if err != nil {
		return err
	}
	return stream.SendAndClose(blob)
}

func (e engine) GetBlob(blob *api.Blob, stream grpc.ServerStreamingServer[api.Chunk]) error {
	file, err := e.OpenBlob(stream.Context(), blob)
	if err != nil {
		return err
	}
	return sendFile(file, stream)
}

func sendFile(file *os.File, stream grpc.ServerStreamingServer[api.Chunk]) error {
	defer file.Close()
	return chunks.Send(file, func(data []byte) error { return stream.Send(&api.Chunk{Data: data}) })
}

// putBlob returns once a majority of the voters hold the bytes. Copying to the rest goes on.
func (s *Server) putBlob(ctx context.Context, r io.Reader) (*api.Blob, error) {
	blob, err := s.blobs.Put(r, "")
	if errors.Is(err, blobdir.ErrTooLarge) {
		return nil, invalid(err)
	} else if err != nil {
		return nil, err
	}
	others := s.otherSeats()
	voters := 1
	copies := make(chan error, len(others))
	for _, seat := range others {
		if seat.Suffrage == raft.Voter {
			voters++
		}
		go func() {
			if err := s.sendBlob(s.life, seat, blob); seat.Suffrage == raft.Voter {
				copies <- err
			}
		}()
	}
	for held, pending := 1, voters-1; held <= voters/2; pending-- {
		if pending == 0 {
			return nil, status.Errorf(codes.Unavailable, "only %d of %d servers could store the data (%s); check that the others are running and have disk space",
				held, voters, status.Convert(err).Message())
		}
		select {
		case failure := <-copies:
			if failure == nil {
				held++
			} else {
				err = failure
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return blob, nil
}

// OpenBlob opens a blob, which it first gets from another server if this one lacks it.
func (s *Server) OpenBlob(ctx context.Context, blob *api.Blob) (*os.File, error) {
	file, err := s.blobs.Open(blob.GetDigest())
	if errors.Is(err, blobdir.ErrDigest) {
		return nil, invalid(err)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	for _, seat := range s.otherSeats() {
		if s.fetchBlob(ctx, seat, blob) == nil {
			return s.blobs.Open(blob.GetDigest())
		}
	}
	return nil, status.Errorf(codes.NotFound, "no server that answers has the blob %s; upload it first", blob.GetDigest())
}

// CheckBlob checks a reference from a caller before it is committed.
func (s *Server) CheckBlob(ctx context.Context, blob *api.Blob) error {
	file, err := s.OpenBlob(ctx, blob)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.Size() != blob.GetSize() {
		return status.Errorf(codes.InvalidArgument, "the blob %s has %d bytes, not %d; pass it as the upload returned it", blob.GetDigest(), info.Size(), blob.GetSize())
	}
	return err
}
