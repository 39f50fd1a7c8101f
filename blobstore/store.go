// Package blobstore keeps blobs: large, immutable data that is named by its digest. It runs on servers, where a Store keeps each
// blob in a Bucket or on a majority of the servers, repairs copies and collects garbage. Agents use only Dir, to cache images.
package blobstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
)

// Store is one server's access to the cluster's blobs. Its errors are gRPC statuses, worded for users.
type Store struct {
	// Server is this server's name.
	Server string
	Dir    *Dir
	// Bucket is nil unless the cluster keeps its blobs in S3. With a bucket, Dir is only a cache.
	Bucket *Bucket
	// Save writes a blob to Dir, as Dir.Put does, unless the server's disk is too full.
	Save func(r io.Reader, want string) (*api.Blob, error)
	// Peers lists the other servers.
	Peers func() []Peer
	// IsLeader reports whether this server leads. Only the leader repairs the bucket and deletes from it.
	IsLeader func() bool
	// Counts counts blobs under the labels "corrupt", "fetched" and "collected".
	Counts *prometheus.CounterVec
	Log    *slog.Logger
}

// Put stores a blob, and returns once the bucket, or without a bucket a majority of Raft's voters, holds it. Copying to the
// remaining servers continues until the context named background ends.
func (s *Store) Put(ctx, background context.Context, r io.Reader) (*api.Blob, error) {
	blob, err := s.Save(r, "")
	if err != nil {
		return nil, err
	}
	if s.Bucket != nil {
		return blob, s.Bucket.Upload(ctx, s.Dir, blob.GetDigest())
	}
	return blob, s.replicate(ctx, background, blob)
}

func (s *Store) replicate(ctx, background context.Context, blob *api.Blob) (err error) {
	peers := s.Peers()
	voters := 1
	results := make(chan error, len(peers))
	for _, peer := range peers {
		if peer.Voter {
			voters++
		}
		go func() {
			err := s.sendTo(background, peer, blob)
			if peer.Voter {
				results <- err
			}
		}()
	}
	for held, pending := 1, voters-1; held <= voters/2; pending-- {
		if pending == 0 {
			return status.Errorf(codes.Unavailable, "only %d of %d servers could store the data (%s); check that the others are running and have disk space",
				held, voters, status.Convert(err).Message())
		}
		select {
		case failure := <-results:
			if failure == nil {
				held++
			} else {
				err = failure
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Open opens a blob, after checking its bytes against its digest. If this server has no intact copy, it first fetches the blob.
func (s *Store) Open(ctx context.Context, blob *api.Blob) (*os.File, error) {
	file, err := s.Dir.Open(blob.GetDigest())
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, ErrDigest):
		return nil, status.Error(codes.InvalidArgument, err.Error())
	case !errors.Is(err, fs.ErrNotExist):
		s.Counts.WithLabelValues("corrupt").Inc()
		s.Log.Error("this server's copy of a blob is damaged; check its disk", "digest", blob.GetDigest(), "error", err)
	}
	failure := s.fetch(ctx, blob)
	switch {
	case failure == nil:
		return s.Dir.Open(blob.GetDigest())
	case status.Code(failure) != codes.NotFound:
		return nil, failure
	case errors.Is(err, fs.ErrNotExist):
		return nil, status.Errorf(codes.NotFound, "no server has a good copy of the blob %s; upload it, or restore it from a backup", blob.GetDigest())
	}
	return nil, status.Errorf(codes.DataLoss, "the blob %s is damaged on server %s, and there is no good copy elsewhere; put it back from a backup, as docs/recovery.md shows",
		blob.GetDigest(), s.Server)
}

// Read returns the whole content of a blob.
func (s *Store) Read(ctx context.Context, blob *api.Blob) ([]byte, error) {
	file, err := s.Open(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

// fetch copies a blob from the bucket or from another server. The error is NotFound only if every source answered that it
// has no good copy.
func (s *Store) fetch(ctx context.Context, blob *api.Blob) error {
	var sources []func() error
	if s.Bucket != nil {
		sources = append(sources, func() error { return s.fetchFromBucket(ctx, blob) })
	}
	for _, peer := range s.Peers() {
		sources = append(sources, func() error { return s.fetchFrom(ctx, peer, blob) })
	}
	result := status.Error(codes.NotFound, "there is no good copy")
	for _, fetch := range sources {
		switch err := fetch(); {
		case err == nil:
			s.Counts.WithLabelValues("fetched").Inc()
			return nil
		case status.Code(err) != codes.NotFound && !errors.Is(err, ErrCorrupt):
			result = status.Errorf(codes.Unavailable, "server %s has no good copy of the blob %s, and can't get one: %s", s.Server, blob.GetDigest(), status.Convert(err).Message())
		}
	}
	return result
}

func (s *Store) fetchFromBucket(ctx context.Context, blob *api.Blob) error {
	content, err := s.Bucket.get(ctx, blob.GetDigest())
	if errors.Is(err, fs.ErrNotExist) {
		return status.Error(codes.NotFound, err.Error())
	} else if err != nil {
		return err
	}
	defer content.Close()
	_, err = s.Save(content, blob.GetDigest())
	return err
}
