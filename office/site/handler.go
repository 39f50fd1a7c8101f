package site

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// contentPolicy lets a page run its own scripts, but load and send nothing elsewhere. Without it, the
// browser of whoever looks at the product would be a way around the firm's network rules.
const contentPolicy = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; form-action 'self'; " +
	"base-uri 'self'; object-src 'none'; worker-src 'none'; sandbox allow-scripts allow-same-origin allow-forms"

// Handler serves a release. If Check refuses the release, every request is answered with 502 and the reason.
func Handler(archive *zip.Reader) http.Handler {
	files, err := index(archive)
	return staticHandler(func(w http.ResponseWriter, r *http.Request) {
		if err != nil {
			http.Error(w, "This release can't be served: "+err.Error()+".", http.StatusBadGateway)
			return
		}
		serve(w, r, files)
	})
}

// staticHandler wraps next with what all static pages share: the security headers, no caching, and only GET and HEAD.
func staticHandler(next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		setPolicy(header)
		header.Set("Cache-Control", "no-cache") // The next release has the same URLs.
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "This site is static: it answers GET and HEAD.", http.StatusMethodNotAllowed)
			return
		}
		next(w, r)
	})
}

func serve(w http.ResponseWriter, r *http.Request, files map[string]*zip.File) {
	name := strings.TrimPrefix(path.Clean("/"+r.URL.Path), "/")
	front := files[path.Join(name, indexPage)]
	switch inFolder := name == "" || strings.HasSuffix(r.URL.Path, "/"); {
	case inFolder && front != nil:
		send(w, r, front, http.StatusOK)
	case !inFolder && files[name] != nil:
		send(w, r, files[name], http.StatusOK)
	case front != nil:
		// The page's relative links need the slash.
		http.Redirect(w, r, (&url.URL{Path: "/" + name + "/", RawQuery: r.URL.RawQuery}).String(), http.StatusFound)
	case name == "favicon.ico": // Browsers ask for it by themselves, and log an error if it is not found.
		w.WriteHeader(http.StatusNoContent)
	case files[notFoundPage] != nil:
		send(w, r, files[notFoundPage], http.StatusNotFound)
	default:
		http.NotFound(w, r)
	}
}

// send writes a file as the response. It ignores ranges, because each range would unpack the file again from its start.
func send(w http.ResponseWriter, r *http.Request, file *zip.File, status int) {
	content, err := file.Open()
	if err != nil {
		http.Error(w, "This file of the release is damaged.", http.StatusBadGateway)
		return
	}
	defer content.Close()
	if status == http.StatusOK {
		tag := fmt.Sprintf(`"%08x-%x"`, file.CRC32, file.UncompressedSize64)
		w.Header().Set("ETag", tag)
		if r.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	w.Header().Set("Content-Type", contentType(file.Name))
	w.Header().Set("Content-Length", strconv.FormatUint(file.UncompressedSize64, 10))
	w.WriteHeader(status)
	if r.Method == http.MethodHead {
		return
	}
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // The status has been sent, so only this tells the client that the response is incomplete.
	}
}

func contentType(name string) string {
	if path.Ext(name) == "" {
		return "text/plain; charset=utf-8" // LICENSE, CNAME
	}
	return cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream")
}
