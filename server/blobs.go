package server

import (
	"bytes"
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
	"holdco/blobstore/blobdir"
	"holdco/blobstore/bucket"
	"holdco/fsm"
	"holdco/internal/chunks"
	"holdco/internal/wire"
)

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
	return sendFile(file, stream)
}

func sendFile(file *os.File, stream grpc.ServerStreamingServer[api.Chunk]) error {
	defer file.Close()
	return chunks.Send(file, func(data []byte) error { return stream.Send(&api.Chunk{Data: data}) })
}

// store keeps a blob on this server.
func (s *Server) store(r io.Reader, want string) (*api.Blob, error) {
	if err := s.checkDisk(blobFloor); err != nil {
		return nil, err
	}
	blob, err := s.blobs.Put(s.aboveBlobFloor(r), want)
	if errors.Is(err, blobdir.ErrTooLarge) {
		return nil, invalid(err)
	}
	return blob, s.diskError(err)
}

// putBlob returns once the bucket, or else a majority of the voters, holds the bytes.
func (s *Server) putBlob(ctx context.Context, r io.Reader) (_ *api.Blob, err error) {
	defer func() { noteUpload(ctx, err) }()
	blob, err := s.store(r, "")
	if err != nil {
		return nil, err
	}
	if s.bucket != nil {
		return blob, toBucket(ctx, s.blobs, s.bucket, blob.GetDigest())
	}
	return s.replicate(ctx, blob)
}

func toBucket(ctx context.Context, from *blobdir.Dir, to *bucket.Bucket, digest string) error {
	file, err := from.Open(digest)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := to.Put(ctx, digest, file); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	return nil
}

// replicate returns once a majority of the voters hold a blob. Copying to the rest goes on.
func (s *Server) replicate(ctx context.Context, blob *api.Blob) (_ *api.Blob, err error) {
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

// OpenBlob opens a blob whose bytes match its digest. If this server has no such copy, it first gets one.
func (s *Server) OpenBlob(ctx context.Context, blob *api.Blob) (*os.File, error) {
	file, err := s.blobs.Open(blob.GetDigest())
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, blobdir.ErrDigest):
		return nil, invalid(err)
	case !errors.Is(err, fs.ErrNotExist):
		s.metrics.blobs.WithLabelValues("corrupt").Inc()
		s.log.Error("this server's copy of a blob is damaged; check its disk", "digest", blob.GetDigest(), "error", err)
	}
	failure := s.obtain(ctx, blob)
	switch {
	case failure == nil:
		return s.blobs.Open(blob.GetDigest())
	case status.Code(failure) != codes.NotFound:
		return nil, failure
	case errors.Is(err, fs.ErrNotExist):
		return nil, status.Errorf(codes.NotFound, "no server has a good copy of the blob %s; upload it, or restore it from a backup", blob.GetDigest())
	}
	return nil, status.Errorf(codes.DataLoss, "the blob %s is damaged on server %s, and there is no good copy elsewhere; put it back from a backup, as docs/recovery.md shows",
		blob.GetDigest(), s.name)
}

// obtain copies a blob from wherever else it is kept. It is NotFound only if all of those places say so.
func (s *Server) obtain(ctx context.Context, blob *api.Blob) error {
	var sources []func() error
	if s.bucket != nil {
		sources = append(sources, func() error { return s.fromBucket(ctx, blob) })
	}
	for _, seat := range s.otherSeats() {
		sources = append(sources, func() error { return s.fetchBlob(ctx, seat, blob) })
	}
	result := status.Error(codes.NotFound, "there is no good copy")
	for _, fetch := range sources {
		switch err := fetch(); {
		case err == nil:
			s.metrics.blobs.WithLabelValues("fetched").Inc()
			return nil
		case status.Code(err) != codes.NotFound && !errors.Is(err, blobdir.ErrCorrupt):
			result = status.Errorf(codes.Unavailable, "server %s has no good copy of the blob %s, and can't get one: %s", s.name, blob.GetDigest(), status.Convert(err).Message())
		}
	}
	return result
}

func (s *Server) fromBucket(ctx context.Context, blob *api.Blob) error {
	content, err := s.bucket.Get(ctx, blob.GetDigest())
	if errors.Is(err, fs.ErrNotExist) {
		return status.Error(codes.NotFound, err.Error())
	} else if err != nil {
		return err
	}
	defer content.Close()
	_, err = s.store(content, blob.GetDigest())
	return err
}

func (s *Server) readBlob(ctx context.Context, blob *api.Blob) ([]byte, error) {
	file, err := s.OpenBlob(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Shelve stores rows in a blob, for the caller to delete them from the FSM.
func (s *Server) Shelve(ctx context.Context, rows []*fsm.Row) (*wire.Shelf, error) {
	data, err := fsm.Pack(rows)
	if err != nil {
		return nil, err
	}
	blob, err := s.putBlob(ctx, bytes.NewReader(data))
	return &wire.Shelf{Blob: blob}, err
}

// Unshelve returns a view of the rows on a shelf.
func (s *Server) Unshelve(ctx context.Context, shelf *wire.Shelf) (*fsm.View, error) {
	data, err := s.readBlob(ctx, shelf.GetBlob())
	if err != nil {
		return nil, err
	}
	return fsm.Unpack(data)
}

// CheckBlob checks a reference from a caller before it is committed.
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
	return errors.Join(err, s.blobs.Touch(blob.GetDigest())) // so that it is not collected before the commit
}
