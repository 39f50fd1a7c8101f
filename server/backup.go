package server

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
)

// A backup is a tar file of a manifest, the FSM's state, and then each blob, named blobPrefix plus its digest.
const (
	backupFormat = 1
	manifestName = "holdco-backup.json"
	stateName    = "state"
	blobPrefix   = "blobs/"
)

type manifest struct {
	Format  int       `json:"format"`
	Cluster string    `json:"cluster_id"`
	Time    time.Time `json:"time"`
	// State is the SHA-256 of the FSM snapshot in the backup.
	State []byte `json:"state_sha256"`
	// KeyCheck is derived from the key that encrypts the secrets. A restore uses it to check that the user has supplied the right key.
	KeyCheck []byte `json:"key_check"`
}

func keyCheck(sealKey []byte) ([]byte, error) {
	return derive(sealKey, "backup check", 16)
}

func (e engine) SaveBackup(_ *emptypb.Empty, stream grpc.ServerStreamingServer[api.Chunk]) error {
	content, sink := io.Pipe()
	go func() {
		out := bufio.NewWriterSize(sink, 1<<20)
		err := e.writeBackup(stream.Context(), out)
		if err == nil {
			err = out.Flush()
		}
		sink.CloseWithError(err)
	}()
	return sendAndClose(content, stream)
}

func (s *Server) writeBackup(ctx context.Context, w io.Writer) error {
	s.collectorLock.RLock()
	defer s.collectorLock.RUnlock()
	view, now := s.state.View(), s.Now()
	var state bytes.Buffer
	if err := view.WriteSnapshot(&state); err != nil {
		return err
	}
	needed, err := s.references(ctx, view)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(state.Bytes())
	m := manifest{Format: backupFormat, Cluster: s.identity.ClusterID(), Time: now.UTC(), State: sum[:]}
	if m.KeyCheck, err = keyCheck(s.identity.SealKey); err != nil {
		return err
	}
	encoded, err := json.Marshal(m)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: now}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	if err := add(manifestName, int64(len(encoded)), bytes.NewReader(encoded)); err != nil {
		return err
	}
	if err := add(stateName, int64(state.Len()), &state); err != nil {
		return err
	}
	for _, digest := range slices.Sorted(maps.Keys(needed)) {
		file, err := s.OpenBlob(ctx, needed[digest])
		if err != nil {
			return err
		}
		err = add(blobPrefix+digest, needed[digest].GetSize(), file)
		file.Close()
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
