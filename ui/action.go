package ui

import (
	"encoding"
	"encoding/json"
	"errors"
	"mime/multipart"
	"net/http"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/internal/termtext"
)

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
