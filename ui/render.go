package ui

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"holdco/internal/termtext"
)

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed static
	staticFiles embed.FS
)

// templates holds each page's template, combined with the shared frame. They are parsed at first use, since most runs of holdco
// never serve a page.
var templates = sync.OnceValue(func() map[string]*template.Template {
	frame := template.Must(template.New("").Funcs(functions).ParseFS(templateFiles, "templates/frame/*.html"))
	files, _ := fs.Glob(templateFiles, "templates/*.html") // Glob fails only for a malformed pattern.
	pages := map[string]*template.Template{}
	for _, file := range files {
		pages[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(frame.Clone()).ParseFS(templateFiles, file))
	}
	return pages
})

// render writes a page. It escapes the characters that would hide or reorder other text in the whole output, so that no template
// can forget to.
func render(w http.ResponseWriter, code int, name string, v *view) {
	var page strings.Builder
	if err := templates()[name].ExecuteTemplate(&page, cmp.Or(v.Part, "layout"), v); err != nil {
		http.Error(w, "This page has a fault: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, termtext.Block(page.String())) // A write fails only if the browser has gone.
}

// assetRoot is the URL prefix of the static files. It holds a hash of their contents, so browsers can cache them forever.
var assetRoot = sync.OnceValue(func() string {
	sum := sha256.New()
	_ = fs.WalkDir(staticFiles, ".", func(name string, _ fs.DirEntry, _ error) error { // Reading embedded files can't fail.
		data, _ := staticFiles.ReadFile(name)
		sum.Write(data)
		return nil
	})
	return fmt.Sprintf("/static/%.6x/", sum.Sum(nil))
})

func assets() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, current := strings.CutPrefix(r.URL.Path, assetRoot())
		if !current || strings.HasSuffix("/"+name, "/") {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		http.ServeFileFS(w, r, staticFiles, "static/"+name)
	})
}
