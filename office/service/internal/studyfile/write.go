// Package studyfile writes and reads the file in which a sweep goes from one cluster to another. It runs on servers. It knows the
// file's layout, and nothing of what its rows mean.
//
// A study file is a tar archive with these entries, in this order:
//
//	holdco-study.json   the Header
//	blobs/sha256:HEX    each blob, once
//	rows                the rows that refer to all the blobs, directly or through archives
//	checksum            the SHA-256 of every byte before this entry's content, and the writing cluster's signature of that
package studyfile

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"time"

	"holdco/api"
)

const (
	// Format is the version of the layout that this release writes and reads.
	Format = 1
	// Purpose is the purpose for which a file's checksum is signed.
	Purpose = "study file 1"
	// MaxBlobs bounds the memory that the list of a file's blobs takes.
	MaxBlobs = 1_000_000

	headerName   = "holdco-study.json"
	blobPrefix   = "blobs/"
	rowsName     = "rows"
	checksumName = "checksum"
)

// Header says what a study file holds, and who wrote it.
type Header struct {
	Format int `json:"format"`
	// Level is the level of the release that wrote the file, and Version is that release's version.
	Level   uint32    `json:"level"`
	Version string    `json:"holdco_version"`
	Sweep   string    `json:"sweep"`
	Time    time.Time `json:"time"`
	// Cluster is the id of the cluster that wrote the file, which is derived from CA, the certificate of its CA.
	Cluster string `json:"cluster_id"`
	CA      []byte `json:"ca_certificate"`
}

// Writer writes a study file as a stream.
type Writer struct {
	archive *tar.Writer
	sum     hash.Hash
	time    time.Time
	written map[string]bool
}

// NewWriter starts a study file.
func NewWriter(to io.Writer, header Header) (*Writer, error) {
	w := &Writer{sum: sha256.New(), time: header.Time.Truncate(time.Second), written: map[string]bool{}}
	w.archive = tar.NewWriter(io.MultiWriter(to, w.sum))
	encoded, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	return w, w.add(headerName, int64(len(encoded)), bytes.NewReader(encoded))
}

func (w *Writer) begin(name string, size int64) error {
	return w.archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.time, Format: tar.FormatGNU})
}

func (w *Writer) add(name string, size int64, content io.Reader) error {
	if err := w.begin(name, size); err != nil {
		return err
	}
	_, err := io.Copy(w.archive, content)
	return err
}

// Has reports whether the file has a blob already.
func (w *Writer) Has(blob *api.Blob) bool { return w.written[blob.GetDigest()] }

// Copy adds a blob with the given content, unless the file has it.
func (w *Writer) Copy(blob *api.Blob, content io.Reader) error {
	if w.Has(blob) {
		return nil
	}
	if len(w.written) == MaxBlobs {
		return errTooManyBlobs
	}
	w.written[blob.GetDigest()] = true
	return w.add(blobPrefix+blob.GetDigest(), blob.GetSize(), content)
}

// Add adds data as a blob.
func (w *Writer) Add(data []byte) (*api.Blob, error) {
	blob := blobOf(data)
	return blob, w.Copy(blob, bytes.NewReader(data))
}

func blobOf(data []byte) *api.Blob {
	return &api.Blob{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(data)), Size: int64(len(data))}
}

// Finish ends the file with its rows and its checksum. sign returns the cluster's signature of a message.
func (w *Writer) Finish(rows []byte, sign func(purpose string, message []byte) []byte) error {
	if err := w.add(rowsName, int64(len(rows)), bytes.NewReader(rows)); err != nil {
		return err
	}
	if err := w.begin(checksumName, checksumSize); err != nil {
		return err
	}
	sum := w.sum.Sum(nil)
	if _, err := fmt.Fprintf(w.archive, checksumLayout, sum, sign(Purpose, sum)); err != nil {
		return err
	}
	return w.archive.Close()
}

const (
	checksumLayout = "sha256:%x\ned25519:%x\n"
	checksumSize   = int64(len("sha256:\ned25519:\n") + 2*sha256.Size + 2*64)
)
