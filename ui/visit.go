package ui

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
)

const (
	// pageSize is how many rows a list shows at once.
	pageSize = 50
	// firstPaint is how long a browser is kept waiting for the record.
	firstPaint = 500 * time.Millisecond
)

// visit is one request from somebody who has signed in.
type visit struct {
	*UI
	view
	w http.ResponseWriter
	r *http.Request
	// ctx carries the visitor's token, and ends with the session.
	ctx context.Context
}

// signedIn finds the caller, and the firm if the path names one.
func (u *UI) signedIn(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{UI: u, w: w, r: r, view: view{url: r.URL, asked: u.now()}}
		s, ok := u.sessionOf(r)
		if !ok {
			v.fail(status.Error(codes.Unauthenticated, "You are signed out. Sign in again in another tab, and then repeat this."))
			return
		}
		var cancel context.CancelFunc
		v.ctx, cancel = context.WithTimeout(withToken(r.Context(), s.token), s.ends.Sub(v.asked))
		defer cancel()
		var err error
		if v.Caller, err = u.GetCaller(v.ctx, nil); err == nil && r.PathValue("firm") != "" {
			v.Firm, err = u.GetFirm(v.ctx, &api.Name{Name: r.PathValue("firm")})
		}
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

func (v *visit) fail(err error) {
	problem := status.Convert(err)
	code := runtime.HTTPStatusFromCode(problem.Code())
	switch {
	case v.r.Method == http.MethodPost:
		answer(v.w, code, refusal(problem.Message()))
	case problem.Code() == codes.Unauthenticated:
		http.Redirect(v.w, v.r, "/sign-in?next="+url.QueryEscape(v.r.URL.RequestURI()), http.StatusSeeOther)
	default:
		v.Title, v.Data, v.Poll = http.StatusText(code), problem.Message(), problem.Code() == codes.Unavailable
		v.Part = ""
		render(v.w, code, "problem", &v.view)
	}
}

func notFound(message string) error { return status.Error(codes.NotFound, message) }

// name picks the visit's firm.
func (v *visit) name() *api.Name { return &api.Name{Name: v.Firm.GetName()} }

// number is a count in the query, or 0.
func (v *visit) number(key string) uint32 {
	n, _ := strconv.ParseUint(v.Query(key), 10, 31) // anything else starts at the start
	return uint32(n)
}

// facts is what a page has read, by the names that its template uses.
type facts = map[string]any

type page struct {
	section, template string
	read              func(*visit) (facts, error)
}

func (p page) serve(v *visit) (err error) {
	v.Section, v.Title = p.section, p.section
	if v.Data, err = p.read(v); err == nil {
		render(v.w, http.StatusOK, p.template, &v.view)
	}
	return err
}

// scanning is for a page that may read all of a firm's record. If that takes long, the browser gets the frame
// first, and the page's own refresh waits for the rest.
func scanning(read func(*visit) (facts, error)) func(*visit) (facts, error) {
	return func(v *visit) (facts, error) {
		if !strings.Contains(v.r.Header.Get("Accept"), "text/html") {
			return read(v)
		}
		var cancel context.CancelFunc
		v.ctx, cancel = context.WithTimeout(v.ctx, firstPaint)
		defer cancel()
		f, err := read(v)
		if status.Code(err) == codes.DeadlineExceeded {
			v.Pending = true
			return nil, nil
		}
		return f, err
	}
}

// each passes on a stream's messages until it ends, or use returns false.
func each[T any](recv func() (T, error), use func(T) bool) error {
	for {
		message, err := recv()
		if errors.Is(err, io.EOF) || err == nil && !use(message) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// view is what a template is given.
type view struct {
	Caller         *api.Token
	Firm           *api.Firm
	Section, Title string
	// Poll is for a page that shows what no change announces, such as the record. Still is for one that must
	// not be redrawn.
	Poll, Still bool
	// Pending is set if the content is yet to come.
	Pending bool
	// Part names the one template to render, in place of the page.
	Part string
	Data any
	url  *url.URL
	// asked is the cluster's time when the page was asked for.
	asked time.Time
}

// Query returns a value of the page's query.
func (v *view) Query(key string) string { return strings.ToValidUTF8(v.url.Query().Get(key), "") }

// Path is the page's.
func (v *view) Path() string { return v.url.Path }

// With links to this page with some of its query changed. An empty value drops its key.
func (v *view) With(pairs ...any) string {
	query := v.url.Query()
	for i := 0; i+1 < len(pairs); i += 2 {
		key, value := text(pairs[i]), text(pairs[i+1])
		if query.Set(key, value); value == "" || value == "0" {
			query.Del(key)
		}
	}
	return (&url.URL{Path: v.url.Path, RawQuery: query.Encode()}).String()
}

// At links to a page of the firm.
func (v *view) At(parts ...any) string {
	link := url.URL{Path: "/firms/" + v.Firm.GetName()}
	for _, part := range parts {
		link.Path += "/" + text(part)
	}
	return link.EscapedPath()
}

// Admin and Acts only choose the controls to show. The API decides.
func (v *view) Admin() bool { return v.Caller.GetRole() == "admin" }
func (v *view) Acts() bool  { return v.Admin() || v.Caller.GetRole() == "board" }

// Worker finds a worker of the firm by its id, or returns nil.
func (v *view) Worker(id string) *api.Worker {
	for _, w := range v.Firm.GetWorkers() {
		if w.GetId() == id {
			return w
		}
	}
	return nil
}

// Who names whoever has an id, or a sandbox, in the firm.
func (v *view) Who(id string) string {
	id = v.Place(id)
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

// Place is a sandbox's name without its firm's.
func (v *view) Place(sandbox string) string { return strings.TrimPrefix(sandbox, v.Firm.GetName()+".") }

// pager is the foot of a list. An empty link leads nowhere.
type pager struct{ Where, Back, On string }

// byOffset pages a list of a known length.
func (v *visit) byOffset(key string, shown, total int) pager {
	offset, p := int(v.number(key)), pager{}
	if offset > 0 {
		p.Back = v.With(key, max(offset-pageSize, 0))
	}
	if offset+shown < total {
		p.On = v.With(key, offset+shown)
	}
	if shown > 0 {
		p.Where = count(offset+1) + "–" + count(offset+shown) + " of " + count(total)
	}
	return p
}

// byCursor pages a list that can only be read onward, so that back leads to its start.
func (v *visit) byCursor(key string, next any) (p pager) {
	if v.Query(key) != "" {
		p.Back = v.With(key, "")
	}
	if cursor := text(next); cursor != "" && cursor != "0" {
		p.On = v.With(key, cursor)
	}
	return p
}
