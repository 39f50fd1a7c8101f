package studyfile

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/pki"
)

type memory struct{ bytes.Buffer }

func (m *memory) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m.Bytes()).ReadAt(p, offset)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample returns a small study file and one of its blobs. change may edit the header, and more may add entries.
func sample(t *testing.T, change func(*Header), more func(*Writer)) ([]byte, *api.Blob) {
	cluster, err := pki.NewCluster("s")
	check(t, err)
	header := Header{Format: Format, Level: level.Current, Sweep: "trial", Time: time.Now(), Cluster: cluster.ClusterID(), CA: cluster.CA}
	if change != nil {
		change(&header)
	}
	var file bytes.Buffer
	w, err := NewWriter(&file, header)
	check(t, err)
	blob, err := w.Add([]byte("a worker's file"))
	check(t, err)
	if more != nil {
		more(w)
	}
	check(t, w.Finish([]byte("the rows"), cluster.Sign))
	return file.Bytes(), blob
}

func refusal(data []byte) string {
	if _, err := Read(bytes.NewReader(data), &memory{}); err != nil {
		return err.Error()
	}
	return ""
}

func TestAFileIsReadAsItWasWritten(t *testing.T) {
	data, blob := sample(t, nil, nil)
	file, err := Read(iotest.OneByteReader(bytes.NewReader(data)), &memory{})
	check(t, err)
	for want, blob := range map[string]*api.Blob{"a worker's file": blob, "the rows": file.Rows} {
		content, err := file.Open(blob)
		check(t, err)
		if got, _ := io.ReadAll(content); string(got) != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
	if _, err := file.Open(&api.Blob{Digest: blob.GetDigest(), Size: 1 << 40}); err == nil {
		t.Error("a blob was found under another size")
	}
}

func TestEveryCutAndEveryFlippedByteIsRefused(t *testing.T) {
	data, _ := sample(t, nil, nil)
	for at := range data {
		if got := refusal(data[:at]); at > 0 && !strings.Contains(got, "cut short") || got == "" {
			t.Fatalf("cut at %d of %d: %q", at, len(data), got)
		}
		for _, bits := range []byte{0x01, 0x20} {
			flipped := slices.Clone(data)
			flipped[at] ^= bits
			if got := refusal(flipped); !strings.Contains(got, "damaged") {
				t.Fatalf("byte %d with the bits %#x flipped: %q", at, bits, got)
			}
		}
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	good, _ := sample(t, nil, nil)
	with := func(change func(*Header), more func(*Writer)) []byte {
		data, _ := sample(t, change, more)
		return data
	}
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"nothing":         {nil, "is empty"},
		"a sweep file":    {[]byte("name: trial\nfirm: firm.yaml\n"), "no study file"},
		"gzip":            {[]byte("\x1f\x8b\x08"), "decompress it"},
		"a backup":        {[]byte("holdco-backup.json\x00"), "holdco backup restore"},
		"two files":       {slices.Concat(good, good), "more bytes follow"},
		"a newer format":  {with(func(h *Header) { h.Format++ }, nil), "newer release: it has format 2"},
		"a newer release": {with(func(h *Header) { h.Level++ }, nil), "newer release"},
		"another's name":  {with(func(h *Header) { h.Cluster = "0123456789abcdef" }, nil), "lacks the signature"},
		"a new entry":     {with(nil, func(w *Writer) { check(t, w.add("../x", 0, strings.NewReader(""))) }), `newer release: it has the entry "../x"`},
		"a false digest":  {with(nil, func(w *Writer) { check(t, w.Copy(blobOf([]byte("a")), strings.NewReader("b"))) }), "does not match its digest"},
		"a link": {with(nil, func(w *Writer) {
			check(t, w.archive.WriteHeader(&tar.Header{Name: "blobs/x", Typeflag: tar.TypeSymlink, Linkname: "../x"}))
		}), "no plain file"},
	} {
		if got := refusal(c.data); !strings.Contains(got, c.want) {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestABrokenConnectionIsNoFaultOfTheFile(t *testing.T) {
	data, _ := sample(t, nil, nil)
	broken := errors.New("the connection broke")
	if _, err := Read(io.MultiReader(bytes.NewReader(data[:2000]), iotest.ErrReader(broken)), &memory{}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
