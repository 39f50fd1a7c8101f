package server

import (
	"context"
	"io"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/diskroom"
)

// This file has what an extension needs to write a signed file of rows and blobs, and to take one in.

// CA returns the certificate of the cluster's CA.
func (s *Server) CA() []byte { return s.identity.CA }

// Sign returns the cluster's signature of a message. See pki.Identity.Sign.
func (s *Server) Sign(purpose string, message []byte) []byte {
	return s.identity.Sign(purpose, message)
}

// PauseCollector keeps this server from deleting any blob, until the caller calls resume.
func (s *Server) PauseCollector() (resume func()) {
	s.collectorLock.RLock()
	return s.collectorLock.RUnlock
}

// StoreBlob stores a blob on enough servers that a row may refer to it.
func (s *Server) StoreBlob(ctx context.Context, r io.Reader) (*api.Blob, error) {
	return s.putBlob(ctx, r)
}

// TouchBlob restarts the time for which the collector spares a blob that no row refers to.
func (s *Server) TouchBlob(blob *api.Blob) error { return s.blobs.Dir.Touch(blob.GetDigest()) }

// Scratch is a file in the data folder that has no name, so that nothing is left of it once it is closed or the server dies.
type Scratch struct {
	file   *os.File
	guard  diskroom.Guard
	server *Server
}

// NewScratch returns an empty scratch file.
func (s *Server) NewScratch() (*Scratch, error) {
	file, err := s.blobs.Dir.TempFile()
	if diskroom.Full(err) {
		return nil, errNoScratchRoom(s)
	} else if err != nil {
		return nil, err
	}
	return &Scratch{file, diskroom.Guard{Dir: s.config.Folder.Dir, Floor: 2 * blobFloor}, s}, nil
}

// Write appends to the file. It fails while there is still room for the blobs and the changes of running firms.
func (f *Scratch) Write(p []byte) (n int, err error) {
	if _, err = f.guard.Write(p); err == nil {
		n, err = f.file.Write(p)
	}
	if diskroom.Full(err) {
		err = errNoScratchRoom(f.server)
	}
	return n, err
}

func (f *Scratch) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

func (f *Scratch) Close() error { return f.file.Close() }

// CheckRoom returns an error unless the disk has room for this many more bytes, besides the room that Write leaves.
func (f *Scratch) CheckRoom(size int64) error {
	if diskroom.Of(f.guard.Dir).Free-size < f.guard.Floor {
		return errNoScratchRoom(f.server)
	}
	return nil
}

func errNoScratchRoom(s *Server) error {
	return status.Errorf(codes.ResourceExhausted, "server %s has too little disk space; it needs room for the file twice, so free some and try again", s.name)
}
