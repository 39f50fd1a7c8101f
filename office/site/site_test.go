package site

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// entry is a file in a zip. If size is set, the zip declares that size in place of the real one.
type entry struct {
	name, content string
	mode          fs.FileMode
	size          uint64
}

var front = entry{name: "index.html", content: "front"}

func pack(t *testing.T, entries ...entry) *zip.Reader {
	t.Helper()
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, e := range entries {
		header, create := &zip.FileHeader{Name: e.name}, archive.CreateHeader
		header.SetMode(e.mode | 0o644)
		if e.size != 0 {
			header.UncompressedSize64, header.CompressedSize64, create = e.size, uint64(len(e.content)), archive.CreateRaw
		}
		w, err := create(header)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, e.content)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	r, err := zip.NewReader(bytes.NewReader(data.Bytes()), int64(data.Len()))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func ask(h http.Handler, method, target string, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
	if len(header) == 2 {
		r.Header.Set(header[0], header[1])
	}
	h.ServeHTTP(w, r)
	return w
}

func TestPaths(t *testing.T) {
	h := Handler(pack(t, front,
		entry{name: "404.html", content: "lost"},
		entry{name: "news/", mode: fs.ModeDir},
		entry{name: "news/index.html", content: "news"},
		entry{name: "css/site.css", content: "p {}"},
		entry{name: "año nuevo?.html", content: "año"},
		entry{name: "LICENSE", content: "<script>"},
		entry{name: "x.unheard-of", content: "<script>"},
		entry{name: "link", content: "index.html", mode: fs.ModeSymlink},
		entry{name: "../outside", content: "outside"},
		entry{name: `\example.com/index.html`, content: "elsewhere"},
	))
	for _, c := range []struct {
		target        string
		status        int
		kind, content string
	}{
		{"/", 200, "text/html", "front"},
		{"/index.html?v=2", 200, "text/html", "front"},
		{"/news/", 200, "text/html", "news"},
		{"/css/site.css", 200, "text/css", "p {}"},
		{"/a%C3%B1o%20nuevo%3F.html", 200, "text/html", "año"},
		{"/LICENSE", 200, "text/plain", "<script>"},
		{"/x.unheard-of", 200, "application/octet-stream", "<script>"},
		{"/news/../../../index.html", 200, "text/html", "front"},
		{"/favicon.ico", 204, "", ""},
		{"/css/", 404, "text/html", "lost"},
		{"/index.html/", 404, "text/html", "lost"},
		{"/link", 404, "text/html", "lost"},
		{"/../outside", 404, "text/html", "lost"},
		{"/%5Cexample.com", 404, "text/html", "lost"},
	} {
		w := ask(h, "GET", c.target)
		if kind := w.Header().Get("Content-Type"); w.Code != c.status || !strings.HasPrefix(kind, c.kind) || w.Body.String() != c.content {
			t.Errorf("%s: %d %s %q, want %d %s %q", c.target, w.Code, kind, w.Body, c.status, c.kind, c.content)
		}
	}
	for target, want := range map[string]string{"/news?page=2": "/news/?page=2", "//news": "/news/"} {
		if w := ask(h, "GET", target); w.Code != http.StatusFound || w.Header().Get("Location") != want {
			t.Errorf("%s: %d to %q, want %q", target, w.Code, w.Header().Get("Location"), want)
		}
	}
}

func TestHeadAndRevalidation(t *testing.T) {
	h := Handler(pack(t, front))
	w := ask(h, "HEAD", "/")
	if w.Body.Len() != 0 || w.Header().Get("Content-Length") != "5" {
		t.Errorf("HEAD: %v %q", w.Header(), w.Body)
	}
	tag := w.Header().Get("ETag")
	if w := ask(h, "GET", "/", "If-None-Match", tag); w.Code != http.StatusNotModified {
		t.Errorf("the same release: %d", w.Code)
	}
	next := Handler(pack(t, entry{name: "index.html", content: "FRONT"}))
	if w := ask(next, "GET", "/", "If-None-Match", tag); w.Body.String() != "FRONT" {
		t.Errorf("the next release: %d %q", w.Code, w.Body)
	}
}

func TestEveryAnswerIsConfined(t *testing.T) {
	for _, h := range []http.Handler{Handler(pack(t, front)), Handler(pack(t)), Placeholder("Acme")} {
		for _, target := range []string{"/", "/missing"} {
			header := ask(h, "GET", target).Header()
			if !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'self'") || header.Get("X-Content-Type-Options") != "nosniff" {
				t.Errorf("%s: %v", target, header)
			}
		}
		if w := ask(h, "POST", "/"); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("POST: %d", w.Code)
		}
	}
}

func TestLimits(t *testing.T) {
	many := func(n int, size uint64) []entry {
		entries := []entry{front}
		for i := range n {
			entries = append(entries, entry{name: fmt.Sprint(i), size: size})
		}
		return entries
	}
	for want, entries := range map[string][]entry{
		"no file index.html":   {{name: "index.html", content: "/etc/passwd", mode: fs.ModeSymlink}},
		"index.html is empty":  {{name: "index.html"}},
		"the limit is 10000":   many(MaxEntries, 0),
		"32 MiB for one file":  many(1, maxFileSize+1),
		"the limit of 128 MiB": many(4, maxFileSize),
		`"0" is larger`:        many(2, 1<<63),
	} {
		archive := pack(t, entries...)
		if err := Check(archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if w := ask(Handler(archive), "GET", "/"); w.Code != http.StatusBadGateway || !strings.Contains(w.Body.String(), want) {
			t.Errorf("got %d %q, want %q", w.Code, w.Body, want)
		}
	}
	if err := Check(pack(t, many(MaxEntries-1, 0)...)); err != nil {
		t.Error(err)
	}
}

func TestAFileThatLiesAboutItsSizeIsNotServedWhole(t *testing.T) {
	server := httptest.NewServer(Handler(pack(t, front, entry{name: "bomb", content: strings.Repeat("x", 1<<20), size: 100 << 10})))
	defer server.Close()
	reply, err := server.Client().Get(server.URL + "/bomb")
	if err != nil {
		return
	}
	defer reply.Body.Close()
	if n, err := io.Copy(io.Discard, reply.Body); err == nil || n > 100<<10 {
		t.Errorf("read %d bytes, with the error %v", n, err)
	}
}

func TestThePlaceholderKeepsTheCompanysNameText(t *testing.T) {
	h := Placeholder(`</title><script>100% "A&B"`)
	w := ask(h, "GET", "/")
	if page := w.Body.String(); w.Code != http.StatusOK || strings.Contains(page, "<script>") || !strings.Contains(page, "100% &#34;A&amp;B&#34;") {
		t.Errorf("%d %s", w.Code, page)
	}
	if w.Header().Get(PlaceholderHeader) == "" || ask(Handler(pack(t, front)), "GET", "/").Header().Get(PlaceholderHeader) != "" {
		t.Error("the header does not tell the placeholder from a release")
	}
	if w := ask(h, "GET", "/news"); w.Code != http.StatusNotFound {
		t.Errorf("/news: %d", w.Code)
	}
}
