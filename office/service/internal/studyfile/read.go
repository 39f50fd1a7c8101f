package studyfile

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/pki"
)

const (
	maxHeaderBytes = 64 << 10
	maxBlobBytes   = 16 << 30
	// tarBlock is the unit of a tar archive. Each entry is padded to a whole block, and two empty blocks end the archive.
	tarBlock = 512
)

var (
	errTooManyBlobs = status.Error(codes.InvalidArgument, "a study file holds at most 1,000,000 blobs; split the study into several sweeps")
	errCutShort     = status.Error(codes.InvalidArgument, "the study file is cut short; copy all of it again, or export the sweep again")
)

// Damaged returns the error for a file that is not as a cluster would have written it.
func Damaged(format string, a ...any) error {
	return status.Errorf(codes.InvalidArgument, "the study file is damaged or was changed: %s; copy it again, or export the sweep again", fmt.Sprintf(format, a...))
}

// Newer returns the error for a file that has something which this release does not know.
func Newer(format string, a ...any) error {
	return status.Errorf(codes.FailedPrecondition, "the study file is from a newer release: %s; upgrade this cluster, and import it again", fmt.Sprintf(format, a...))
}

// Scratch is an empty temporary file.
type Scratch interface {
	io.Writer
	io.ReaderAt
}

// File is a study file that has been read whole into a scratch file, and that matches its checksum and its signature. Anyone can
// sign a file, so what its rows say is still untrusted.
type File struct {
	Header Header
	// Checksum is the checksum that the file ends with.
	Checksum string
	// Rows is the blob that holds the entry of that name.
	Rows *api.Blob

	scratch Scratch
	size    int64
	blobs   map[string]span
}

type span struct{ offset, size int64 }

// source hashes what is read from a stream, and remembers an error of the stream's own, which is no fault of the file.
type source struct {
	from io.Reader
	sum  hash.Hash
	err  error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	s.sum.Write(p[:n])
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

// explain turns an error from reading the archive into one for the user.
func (s *source) explain(err error) error {
	switch _, isStatus := status.FromError(err); {
	case s.err != nil:
		return s.err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case isStatus:
		return err
	case errors.Is(err, tar.ErrHeader), errors.Is(err, tar.ErrFieldTooLong), errors.Is(err, tar.ErrInsecurePath):
		return Damaged("it is no whole tar archive")
	}
	return err
}

// Read reads a study file to its end, and keeps its entries in scratch.
func Read(from io.Reader, scratch Scratch) (*File, error) {
	buffered := bufio.NewReader(from)
	start, err := buffered.Peek(len(headerName) + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(start) == 0 || string(start) != (headerName + "\x00")[:len(start)] {
		return nil, notAStudy(start)
	}
	f, in := &File{scratch: scratch, blobs: map[string]span{}}, &source{from: buffered, sum: sha256.New()}
	if err := f.read(in); err != nil {
		return nil, in.explain(err)
	}
	return f, nil
}

func notAStudy(start []byte) error {
	const fix = "give a file that `holdco sweep export` wrote"
	has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case len(start) == 0:
		return status.Error(codes.InvalidArgument, "the file is empty; "+fix)
	case has("\x1f\x8b"), has("\x28\xb5\x2f\xfd"), has("\xfd7zXZ"), has("BZh"), has("PK\x03\x04"):
		return status.Error(codes.InvalidArgument, "this is no study file, but a compressed file; decompress it first, and "+fix)
	case has("holdco-backup"):
		return status.Error(codes.InvalidArgument, "this is no study file, but a backup of a cluster; restore it with `holdco backup restore`, or "+fix)
	}
	return status.Error(codes.InvalidArgument, "this is no study file, or its start is damaged; "+fix)
}

func (f *File) read(in *source) error {
	archive := tar.NewReader(in)
	header, err := f.readHeader(archive)
	if err != nil {
		return err
	}
	// An unknown entry is reported only once the checksum has shown that it is no damage.
	unknown, buffer := "", make([]byte, 64<<10)
	for count := 0; ; count++ {
		entry, err := nextEntry(archive)
		if err != nil {
			return err
		}
		if entry.Name == checksumName {
			break
		}
		if count > MaxBlobs {
			return errTooManyBlobs
		}
		blob, err := f.store(archive, buffer)
		if err != nil {
			return err
		}
		switch {
		case entry.Name == rowsName && f.Rows == nil:
			f.Rows = blob
		case !strings.HasPrefix(entry.Name, blobPrefix):
			unknown = entry.Name
		case entry.Name != blobPrefix+blob.GetDigest():
			return Damaged("the entry %.80q does not match its digest", entry.Name)
		}
	}
	if err := f.verify(in); err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(header))
	strict.DisallowUnknownFields()
	switch {
	case f.Header.Level > level.Current:
		return Newer("version %.40q wrote it", f.Header.Version)
	case strict.Decode(&Header{}) != nil:
		return Newer("its %s has a key that this release does not know", headerName)
	case unknown != "":
		return Newer("it has the entry %.80q, which this release does not know", unknown)
	case f.Rows == nil:
		return Damaged("it has no rows")
	}
	return nil
}

// nextEntry refuses all but plain files. A sparse file, for example, could unpack to far more bytes than it takes.
func nextEntry(archive *tar.Reader) (*tar.Header, error) {
	entry, err := archive.Next()
	if err == nil && (entry.Typeflag != tar.TypeReg || len(entry.PAXRecords) > 0 || entry.Size > maxBlobBytes) {
		err = Damaged("the entry %.80q is no plain file of at most 16 GiB", entry.Name)
	}
	return entry, err
}

// readHeader sets f.Header, and returns it as it is in the file. It checks the format at once, since another may have another layout.
func (f *File) readHeader(archive *tar.Reader) ([]byte, error) {
	if _, err := nextEntry(archive); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(archive, maxHeaderBytes))
	if err != nil {
		return nil, err
	}
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > Format {
		return nil, Newer("it has format %d, and this release reads format %d", version.Format, Format)
	}
	if json.Unmarshal(data, &f.Header) != nil || f.Header.Format != Format {
		return nil, Damaged("its %s can't be read", headerName)
	}
	return data, nil
}

// verify reads the content of the last entry and all that follows, and checks each of those bytes.
func (f *File) verify(in *source) error {
	const tailSize = 3 * tarBlock
	sum := in.sum.Sum(nil)
	tail, err := io.ReadAll(io.LimitReader(in, tailSize+1))
	if err != nil {
		return err
	} else if len(tail) < tailSize {
		return errCutShort
	}
	var stated, signature []byte
	_, _ = fmt.Sscanf(string(tail[:checksumSize]), checksumLayout, &stated, &signature) // The comparison below catches a failure.
	want := make([]byte, tailSize)
	copy(want, fmt.Sprintf(checksumLayout, sum, signature))
	switch {
	case len(tail) > tailSize:
		return Damaged("more bytes follow its end")
	case !bytes.Equal(tail, want):
		return Damaged("it does not match its checksum")
	case pki.ClusterIDOf(f.Header.CA) != f.Header.Cluster || !pki.SignedBy(f.Header.CA, Purpose, sum, signature):
		return Damaged("it lacks the signature of cluster %.40q", f.Header.Cluster)
	}
	f.Checksum = fmt.Sprintf("sha256:%x", sum)
	return nil
}

// store appends content to the scratch file, as a blob.
func (f *File) store(content io.Reader, buffer []byte) (*api.Blob, error) {
	sum := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(f.scratch, sum), content, buffer)
	blob := &api.Blob{Digest: fmt.Sprintf("sha256:%x", sum.Sum(nil)), Size: size}
	f.blobs[blob.GetDigest()] = span{f.size, size}
	f.size += size
	return blob, err
}

// Add adds data to the blobs that Open finds.
func (f *File) Add(data []byte) (*api.Blob, error) { return f.store(bytes.NewReader(data), nil) }

// Open returns the content of one of the file's blobs. Several goroutines may call it at once.
func (f *File) Open(blob *api.Blob) (io.Reader, error) {
	at, found := f.blobs[blob.GetDigest()]
	if !found || at.size != blob.GetSize() {
		return nil, Damaged("it lacks the blob %.80q", blob.GetDigest())
	}
	return io.NewSectionReader(f.scratch, at.offset, at.size), nil
}
