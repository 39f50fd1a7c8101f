package ui

import (
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/termtext"
)

const (
	// pageSize is how many rows a list shows at once.
	pageSize = 50
	// firstPaintTimeout is how long a page may spend reading a firm's record before deferIfSlow sends it without that content.
	firstPaintTimeout = 500 * time.Millisecond
)

// visit is one HTTP request from a signed-in user, with the API clients and the view that its page will be rendered from.
type visit struct {
	*UI
	view
	w http.ResponseWriter
	r *http.Request
	// ctx carries the visitor's token to the API, and ends when the session expires.
	ctx context.Context
}

// signedIn wraps a handler that needs a session. It first looks up the caller, and the firm if the path names a firm.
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
		writeResult(v.w, code, errorResult(problem.Message()))
	case problem.Code() == codes.Unauthenticated:
		http.Redirect(v.w, v.r, "/sign-in?next="+url.QueryEscape(v.r.URL.RequestURI()), http.StatusSeeOther)
	default:
		v.Title, v.Data, v.Poll = http.StatusText(code), problem.Message(), problem.Code() == codes.Unavailable
		v.Part = ""
		render(v.w, code, "problem", &v.view)
	}
}

func notFound(message string) error { return status.Error(codes.NotFound, message) }

// name returns the name of the visit's firm, as API calls take it.
func (v *visit) name() *api.Name { return &api.Name{Name: v.Firm.GetName()} }

// number returns a number from the URL's query, or 0 if it is missing or malformed.
func (v *visit) number(key string) uint32 {
	n, _ := strconv.ParseUint(v.Query(key), 10, 31)
	return uint32(n)
}

// pageData holds the values that a page's template reads from .Data.
type pageData = map[string]any

type page struct {
	section, template string
	read              func(*visit) (pageData, error)
}

func (p page) serve(v *visit) (err error) {
	v.Section, v.Title = p.section, p.section
	if v.Data, err = p.read(v); err == nil {
		render(v.w, http.StatusOK, p.template, &v.view)
	}
	return err
}

// deferIfSlow wraps a page that may read a firm's whole record. If that takes long, the browser first gets the page without its
// content, and static/live.js then fetches the page again with no time limit.
func deferIfSlow(read func(*visit) (pageData, error)) func(*visit) (pageData, error) {
	return func(v *visit) (pageData, error) {
		if !strings.Contains(v.r.Header.Get("Accept"), "text/html") {
			return read(v)
		}
		var cancel context.CancelFunc
		v.ctx, cancel = context.WithTimeout(v.ctx, firstPaintTimeout)
		defer cancel()
		f, err := read(v)
		if status.Code(err) == codes.DeadlineExceeded {
			v.Pending = true
			return nil, nil
		}
		return f, err
	}
}

const (
	maxForm = 256 << 20
	// formMemory is how many bytes of a form's files are kept in memory. The rest go to temporary files.
	formMemory = 8 << 20
)

// An action handles a form that static/forms.js has posted. The form stays on the page, so an error loses nothing that was typed.
type action func(*visit) (result, error)

// result is the JSON reply to a form, which tells forms.js what to show or where to go.
type result struct {
	Error string `json:"error,omitempty"`
	// Field names the input beside which Error is shown, if the form has that input.
	Field    string `json:"field,omitempty"`
	Notice   string `json:"notice,omitempty"`
	Output   string `json:"output,omitempty"`
	Location string `json:"location,omitempty"`
}

// fieldPrefix matches the start of an API error that is about one key, such as "budget: ".
var fieldPrefix = regexp.MustCompile(`^([a-z_.]+?)(\.\d+)?: `)

func errorResult(message string) result {
	r := result{Error: termtext.Block(message)}
	if match := fieldPrefix.FindStringSubmatch(message); match != nil {
		r.Field = match[1]
	}
	return r
}

func badField(field, message string) error {
	return status.Error(codes.InvalidArgument, field+": "+message)
}

func writeResult(w http.ResponseWriter, code int, r result) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(r) // A write fails only if the browser has gone.
}

func (act action) serve(v *visit) error {
	if !v.CanAct() { // The API would refuse too, but only after the upload.
		return status.Error(codes.PermissionDenied, "A viewer can change nothing. Sign in with a token from `holdco token create --role board`.")
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	err := v.r.ParseMultipartForm(formMemory)
	if _, over := errors.AsType[*http.MaxBytesError](err); over || errors.Is(err, multipart.ErrMessageTooLarge) {
		return badField("references", "the form is over the limit of "+humanize.IBytes(maxForm)+"; use `holdco firm start` for more")
	} else if err != nil {
		return status.Errorf(codes.InvalidArgument, "The form can't be read (%v). Reload the page, with scripts allowed.", err)
	}
	defer v.r.MultipartForm.RemoveAll() //nolint:errcheck // The reply does not depend on removing temporary files.
	r, err := act(v)
	if err == nil {
		r.Notice = termtext.Block(r.Notice)
		writeResult(v.w, http.StatusOK, r)
	}
	return err
}

// field returns a form field's value, trimmed, and with a browser's CRLF line ends turned into LF.
func (v *visit) field(name string) string {
	return strings.ToValidUTF8(strings.TrimSpace(strings.ReplaceAll(v.r.PostFormValue(name), "\r\n", "\n")), "\uFFFD")
}

// parse reads a form field in the syntax of a firm file. An empty field leaves into unchanged.
func (v *visit) parse(name string, into encoding.TextUnmarshaler) error {
	if typed := v.field(name); typed != "" {
		if err := into.UnmarshalText([]byte(typed)); err != nil {
			return badField(name, err.Error())
		}
	}
	return nil
}
