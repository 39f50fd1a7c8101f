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
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"holdco/api"
	"holdco/internal/termtext"
)

// view is the value that every template is executed with.
type view struct {
	Caller         *api.Token
	Firm           *api.Firm
	Section, Title string
	// Poll makes the browser refetch the page every few seconds, for content whose changes the live socket does not announce,
	// such as the record. NoRedraw keeps the browser from redrawing the page's content.
	Poll, NoRedraw bool
	// Pending is true if the content took too long to read, so the page is sent without it and the browser fetches it again.
	Pending bool
	// Part, if set, names a template to render instead of the whole page.
	Part string
	Data any
	url  *url.URL
	// asked is the cluster's time when the request arrived.
	asked time.Time
}

// Query returns a value of the page's query.
func (v *view) Query(key string) string { return strings.ToValidUTF8(v.url.Query().Get(key), "") }

// Path returns the path of the page's URL.
func (v *view) Path() string { return v.url.Path }

// With returns a link to this page with some keys of its query changed. A value that is empty or 0 removes its key.
func (v *view) With(pairs ...any) string {
	query := v.url.Query()
	for i := 0; i+1 < len(pairs); i += 2 {
		key, value := text(pairs[i]), text(pairs[i+1])
		query.Set(key, value)
		if value == "" || value == "0" {
			query.Del(key)
		}
	}
	return (&url.URL{Path: v.url.Path, RawQuery: query.Encode()}).String()
}

// At returns a link to a page of the firm, given the parts of its path.
func (v *view) At(parts ...any) string {
	link := url.URL{Path: "/firms/" + v.Firm.GetName()}
	for _, part := range parts {
		link.Path += "/" + text(part)
	}
	return link.EscapedPath()
}

// Admin and CanAct choose which controls are shown, and CanAct also lets a viewer's form be refused before it is read. The API still
// decides what the visitor may do.
func (v *view) Admin() bool  { return v.Caller.GetRole() == "admin" }
func (v *view) CanAct() bool { return v.Admin() || v.Caller.GetRole() == "board" }

// Worker finds a worker of the firm by its id, or returns nil.
func (v *view) Worker(id string) *api.Worker {
	for _, w := range v.Firm.GetWorkers() {
		if w.GetId() == id {
			return w
		}
	}
	return nil
}

// Who returns the display name for a worker's id, a sandbox's name, "board" or "office".
func (v *view) Who(id string) string {
	id = v.ShortName(id)
	switch w := v.Worker(id); {
	case w != nil:
		return w.GetName()
	case id == "board":
		return "The Board"
	case id == "office":
		return "The Office"
	}
	return id
}

// ShortName returns a sandbox's name without the "FIRM." prefix. For a worker's sandbox, that is the worker's id.
func (v *view) ShortName(sandbox string) string {
	return strings.TrimPrefix(sandbox, v.Firm.GetName()+".")
}

// pager is the navigation below a list. Range reads like "1–50 of 120". Back and Next are links, or empty if there is no such
// page.
type pager struct{ Range, Back, Next string }

// byOffset returns the pager of a list whose length is known. The query's key holds the offset.
func (v *visit) byOffset(key string, shown, total int) pager {
	offset, p := int(v.number(key)), pager{}
	if offset > 0 {
		p.Back = v.With(key, max(offset-pageSize, 0))
	}
	if offset+shown < total {
		p.Next = v.With(key, offset+shown)
	}
	if shown > 0 {
		p.Range = count(offset+1) + "–" + count(offset+shown) + " of " + count(total)
	}
	return p
}

// byCursor returns the pager of a list that can only be read forward, so Back leads to the first page. The query's key holds the
// cursor.
func (v *visit) byCursor(key string, next any) (p pager) {
	if v.Query(key) != "" {
		p.Back = v.With(key, "")
	}
	if cursor := text(next); cursor != "" && cursor != "0" {
		p.Next = v.With(key, cursor)
	}
	return p
}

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

// render writes a page. It escapes control and invisible characters, with which a worker could hide or reorder text. That is done
// here, on the whole output, so that no template can forget it.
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

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name, current := strings.CutPrefix(r.URL.Path, assetRoot())
	if !current || strings.HasSuffix("/"+name, "/") {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	http.ServeFileFS(w, r, staticFiles, "static/"+name)
}
