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
	// formMemory is how much of a form's files is kept off the disk.
	formMemory = 8 << 20
)

// An action takes a form, which forms.js sends. The form stays on the page, so a refusal loses nothing.
type action func(*visit) (result, error)

// result is what forms.js is to do.
type result struct {
	Error string `json:"error,omitempty"`
	// Field is the one that Error goes beside, if the form has it.
	Field    string `json:"field,omitempty"`
	Notice   string `json:"notice,omitempty"`
	Output   string `json:"output,omitempty"`
	Location string `json:"location,omitempty"`
}

// fieldFirst is how the API starts an error that is about one key.
var fieldFirst = regexp.MustCompile(`^([a-z_.]+?)(\.\d+)?: `)

func refusal(message string) result {
	r := result{Error: termtext.Block(message)}
	if match := fieldFirst.FindStringSubmatch(message); match != nil {
		r.Field = match[1]
	}
	return r
}

func badField(field, message string) error {
	return status.Error(codes.InvalidArgument, field+": "+message)
}

func answer(w http.ResponseWriter, code int, r result) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(r) // nobody is left to tell
}

func (act action) serve(v *visit) error {
	if !v.Acts() { // the API would refuse too, but only after an upload
		return status.Error(codes.PermissionDenied, "A viewer can change nothing. Sign in with a token from `holdco token create --role board`.")
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	err := v.r.ParseMultipartForm(formMemory)
	if _, over := errors.AsType[*http.MaxBytesError](err); over || errors.Is(err, multipart.ErrMessageTooLarge) {
		return badField("references", "the form is over the limit of "+humanize.IBytes(maxForm)+"; use `holdco firm start` for more")
	} else if err != nil {
		return status.Errorf(codes.InvalidArgument, "The form can't be read (%v). Reload the page, with scripts allowed.", err)
	}
	defer v.r.MultipartForm.RemoveAll() //nolint:errcheck // They are temporary files.
	r, err := act(v)
	if err == nil {
		r.Notice = termtext.Block(r.Notice)
		answer(v.w, http.StatusOK, r)
	}
	return err
}

// field is what was typed, without the line ends that a browser adds.
func (v *visit) field(name string) string {
	return strings.ToValidUTF8(strings.TrimSpace(strings.ReplaceAll(v.r.PostFormValue(name), "\r\n", "\n")), "\uFFFD")
}

// parse reads a field as a firm file would. An empty one leaves into as it is.
func (v *visit) parse(name string, into encoding.TextUnmarshaler) error {
	if typed := v.field(name); typed != "" {
		if err := into.UnmarshalText([]byte(typed)); err != nil {
			return badField(name, err.Error())
		}
	}
	return nil
}
