// Package site serves a firm's static site: the zip of a release, or a placeholder until there is one. It is shared by servers,
// which serve outside visitors, and hosts, which serve workers and check releases. Workers wrote the zip, so it is never unpacked
// to a disk, its links are never followed, and no file in it is held whole in memory.
package site

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// MaxArchive is the most bytes that a release's zip may have.
const MaxArchive = 32 << 20

// MaxEntries is the most files and folders that a release may have.
const MaxEntries = 10_000

const (
	maxFileSize = 32 << 20
	maxSiteSize = 128 << 20

	indexPage    = "index.html"
	notFoundPage = "404.html"
)

// Check says why a zip can't be a site, in words for the worker who made it.
func Check(archive *zip.Reader) error {
	_, err := index(archive)
	return err
}

// index returns the files that are served, by path. It can trust the sizes that the zip declares,
// since archive/zip fails a read that goes past them.
func index(archive *zip.Reader) (map[string]*zip.File, error) {
	if len(archive.File) > MaxEntries {
		return nil, fmt.Errorf("there are %d files and folders, and the limit is %d", len(archive.File), MaxEntries)
	}
	files := map[string]*zip.File{}
	var total uint64
	for _, file := range archive.File {
		if !file.Mode().IsRegular() || !fs.ValidPath(file.Name) || strings.Contains(file.Name, `\`) {
			continue
		}
		if file.UncompressedSize64 > maxFileSize {
			return nil, fmt.Errorf("%.100q is larger than the limit of %d MiB for one file", file.Name, maxFileSize>>20)
		}
		if total += file.UncompressedSize64; total > maxSiteSize {
			return nil, fmt.Errorf("the files together are larger than the limit of %d MiB", maxSiteSize>>20)
		}
		files[file.Name] = file
	}
	switch front := files[indexPage]; {
	case front == nil:
		return nil, errors.New("there is no file index.html")
	case front.UncompressedSize64 == 0:
		return nil, errors.New("index.html is empty")
	}
	return files, nil
}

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
		// Redirect a folder's URL to end in a slash, or the relative links in its index.html would resolve to the wrong folder.
		http.Redirect(w, r, (&url.URL{Path: "/" + name + "/", RawQuery: r.URL.RawQuery}).String(), http.StatusFound)
	case name == "favicon.ico": // Browsers request the icon unasked, and log an error if it is not found.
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
		return "text/plain; charset=utf-8" // Files with no extension, such as LICENSE, are usually text.
	}
	return cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream")
}

// PlaceholderHeader is set on the placeholder's answers. A release can't forge it, since a release sets no headers.
const PlaceholderHeader = "Holdco-Placeholder"

const placeholderPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="refresh" content="5">
<title>%[1]s</title>
<style>
body { font: 1.1rem/1.5 system-ui, sans-serif; max-width: 36rem; margin: 30vh auto 0; padding: 0 1.5rem; overflow-wrap: anywhere }
</style>
<h1><bdi>%[1]s</bdi></h1>
<p>Nothing is released yet. The product takes this page's place with the firm's first release.</p>
`

// Placeholder serves the page of a firm that has released nothing.
func Placeholder(company string) http.Handler {
	page := fmt.Appendf(nil, placeholderPage, html.EscapeString(company))
	return staticHandler(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(PlaceholderHeader, "true")
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if r.URL.Path != "/" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(page) // A visitor who has gone needs no answer.
	})
}

// crossOriginHeaders are the headers with which a server can make a browser contact other sites, or affect their data.
var crossOriginHeaders = []string{"Alt-Svc", "Clear-Site-Data", "Content-Security-Policy-Report-Only", "Link", "Nel", "Refresh",
	"Report-To", "Reporting-Endpoints", "Speculation-Rules", "Strict-Transport-Security"}

// Confine edits the headers from a firm's own web server, so that its pages are as restricted as a static site's, and its cookies
// apply only to its own host.
func Confine(header http.Header) {
	for _, name := range crossOriginHeaders {
		header.Del(name)
	}
	cookies := header.Values("Set-Cookie")
	header.Del("Set-Cookie")
	for _, line := range cookies {
		if cookie, err := http.ParseSetCookie(line); err == nil {
			cookie.Domain = ""
			header.Add("Set-Cookie", cookie.String())
		}
	}
	setPolicy(header)
}

func setPolicy(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-DNS-Prefetch-Control", "off")
	header.Set("Referrer-Policy", "no-referrer")
}

// WithoutHints drops 103 Early Hints responses, which a proxy would pass on before Confine could see their headers.
func WithoutHints(w http.ResponseWriter) http.ResponseWriter { return hintless{w} }

type hintless struct{ http.ResponseWriter }

func (h hintless) WriteHeader(code int) {
	if code != http.StatusEarlyHints {
		h.ResponseWriter.WriteHeader(code)
	}
}

func (h hintless) Unwrap() http.ResponseWriter { return h.ResponseWriter }
