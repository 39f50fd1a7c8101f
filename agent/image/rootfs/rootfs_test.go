package rootfs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
)

var small = Limits{Bytes: 1 << 20, Names: 1 << 16, Entries: 100}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// archive makes a tar with one entry for each word. The forms are folder/, file=content, link>target, hardlink&target and device!.
func archive(t testing.TB, words string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, word := range strings.Fields(words) {
		h, body := &tar.Header{Name: word, Typeflag: tar.TypeDir, Mode: 0o4755}, ""
		if at := strings.IndexAny(word, "=>&!"); at >= 0 {
			h.Name, h.Linkname = word[:at], word[at+1:]
			h.Typeflag = map[byte]byte{'=': tar.TypeReg, '>': tar.TypeSymlink, '&': tar.TypeLink, '!': tar.TypeChar}[word[at]]
		}
		if h.Typeflag == tar.TypeReg {
			body, h.Linkname, h.Size = h.Linkname, "", int64(len(h.Linkname))
		}
		check(t, w.WriteHeader(h))
		_, err := io.WriteString(w, body)
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

func newTree(t *testing.T) *Tree {
	tree, err := New(os.TempDir(), small)
	check(t, err)
	t.Cleanup(func() { tree.Close() })
	return tree
}

// words lists a tree in the notation of the function archive. It fails the test if the tree's tar has an entry that is unsafe to
// unpack, such as a path through a symbolic link.
func words(t *testing.T, tree *Tree) string {
	var out bytes.Buffer
	check(t, tree.WriteTar(&out))
	var all []string
	kinds, size := map[string]byte{".": tar.TypeDir}, int64(0)
	for in := tar.NewReader(&out); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(all, " ")
		}
		check(t, err)
		body, err := io.ReadAll(in)
		check(t, err)
		mark, known := map[byte]string{tar.TypeDir: "/", tar.TypeReg: "=", tar.TypeSymlink: ">", tar.TypeLink: "&"}[h.Typeflag]
		size += h.Size
		if !known || !fs.ValidPath(strings.ToValidUTF8(h.Name, "?")) || kinds[h.Name] != 0 || kinds[path.Dir(h.Name)] != tar.TypeDir ||
			h.Typeflag == tar.TypeLink && kinds[h.Linkname] != tar.TypeReg || h.Mode&^0o1777 != 0 || size > small.Bytes || len(all) == small.Entries {
			t.Fatalf("after %q came %+v", all, h)
		}
		kinds[h.Name], all = h.Typeflag, append(all, h.Name+mark+h.Linkname+string(body))
	}
}

var stories = map[string]string{
	"./ /a/b=1 ./c//d/ dev/null!":                            "a/ a/b=1 c/ c/d/ dev/",
	"usr/lib/ lib>usr/lib | lib/x=1":                         "lib>usr/lib usr/ usr/lib/ usr/lib/x=1",
	"out>/tmp out/x=1":                                       "out>/tmp tmp/ tmp/x=1",
	"a/up>../../../etc a/up/x=1":                             "a/ a/up>../../../etc etc/ etc/x=1",
	"a>/etc/passwd a=1":                                      "a=1",
	"z=1 a&z | z=2":                                          "a=1 z=2",
	"z=1 a&/z l>z m&l":                                       "a=1 l>z m>z z&a",
	"a/b=1 a/c=2 | a/ a/.wh.b= .wh.none=":                    "a/ a/c=2",
	"a/old=1 a/d/old=1 | a/d/new=2 a/.wh..wh..opq= a/late=3": "a/ a/d/ a/d/new=2 a/late=3",
	"a/b=1 | a=2 .wh.a=":                                     "a=2",
	"../x=1":                                                 "error: climb out",
	"a/../../x=1":                                            "error: climb out",
	"a&../../etc/passwd":                                     "error: climb out",
	"a&/etc/passwd":                                          "error: no file that came before",
	"d/ a&d":                                                 "error: no file that came before",
	"a>b b>a a/x=1":                                          "error: loop of links",
	"a=1 a/b=2":                                              "error: through a file",
	".>/":                                                    "error: root must be a folder",
	"a>":                                                     "error: target must take",
	strings.Repeat("n", 256) + "=1":                          "error: a name may take 255",
	strings.Repeat("d/", 101):                                "error: may have 100 entries",
	strings.Repeat("same=1 ", 101):                           "error: may have 100 entries",
	"a=" + strings.Repeat("0", 1<<20+1):                      "error: unpacks to more than 1.0 MiB",
}

func TestLayers(t *testing.T) {
	for layers, want := range stories {
		tree := newTree(t)
		var err error
		for layer := range strings.SplitSeq(layers, "|") {
			err = errors.Join(err, tree.AddLayer(t.Context(), bytes.NewReader(archive(t, layer))))
		}
		if cause, refused := strings.CutPrefix(want, "error: "); refused != (err != nil) || refused && !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s: got %v, want %s", layers, err, want)
		} else if got := words(t, tree); !refused && got != want {
			t.Errorf("%.80s: got %s, want %s", layers, got, want)
		}
	}
}

func gzipped(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	check(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func TestPackedArchives(t *testing.T) {
	plain := archive(t, ".wh.kept=1")
	encoder, err := zstd.NewWriter(nil)
	check(t, err)
	for _, data := range [][]byte{plain, gzipped(t, plain), encoder.EncodeAll(plain, nil)} {
		tree := newTree(t)
		if check(t, tree.AddArchive(t.Context(), bytes.NewReader(data))); words(t, tree) != ".wh.kept=1" {
			t.Errorf("%.8q became %s", data, words(t, tree))
		}
	}
	wrongSum := gzipped(t, plain)
	wrongSum[len(wrongSum)-6]++
	for cause, data := range map[string][]byte{
		"is no tar": []byte("some text"), "cut short": plain[:512], "checksum": wrongSum, "xz -d": []byte("\xfd7zXZ\x00"),
		"unpacks to more": gzipped(t, make([]byte, 2<<20)),
	} {
		if err := newTree(t).AddArchive(t.Context(), bytes.NewReader(data)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestFolderFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	check(t, errors.Join(os.WriteFile(in("a"), []byte("1"), 0o644), os.Link(in("a"), in("b")), os.Symlink(outside, in("c")),
		syscall.Mkfifo(in("pipe"), 0o644), os.Mkdir(in("output"), 0o755), os.WriteFile(filepath.Join(outside, "x"), nil, 0o644)))
	tree := newTree(t)
	check(t, tree.AddFolder(t.Context(), dir, in("output")))
	if got := words(t, tree); got != "a=1 b&a c>"+outside {
		t.Errorf("got %s", got)
	}
}

// FuzzArchive adds arbitrary bytes as two layers. Whatever is accepted must come out as a safe tar, within the limits.
func FuzzArchive(f *testing.F) {
	for layers := range stories {
		if lower, upper, _ := strings.Cut(layers, "|"); len(layers) < 300 {
			f.Add(archive(f, lower), archive(f, upper))
		}
	}
	f.Add(gzipped(f, archive(f, "a=1")), []byte{})
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		tree := newTree(t)
		if tree.AddArchive(t.Context(), bytes.NewReader(lower)) == nil && tree.AddLayer(t.Context(), bytes.NewReader(upper)) == nil {
			words(t, tree)
		}
	})
}
