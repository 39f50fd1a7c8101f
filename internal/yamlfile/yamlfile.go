// Package yamlfile reads the YAML and JSON files that users write, mostly in the holdco command. Servers, hosts and guests also
// use it, chiefly for its errors about fields. It accepts any common encoding and line ending, and its errors give the file, the
// line and the cause. It never guesses at an ambiguous value and never ignores a key.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
)

// Document is a file that has been parsed, and can be decoded any number of times.
type Document struct {
	name   string
	info   fs.FileInfo
	root   *yaml.Node
	weight int
}

// File remembers where each key of a parsed file was written.
type File struct {
	name   string
	info   fs.FileInfo // nil for a file that was parsed from memory
	keys   map[string]location
	fields map[reflect.Type]map[string][]int // the cache of fieldsOf
	// weight is the cost of decoding the Document and any overrides (see Weight).
	weight int
	// verbatim is set while a field whose tag has the option "verbatim" is being decoded.
	verbatim bool
	// overrideFile is the name of the file that the Override being decoded came from.
	overrideFile string
}

type location struct {
	line  int
	empty bool
	// file names the other file that the key's value came from, if an Override set the key.
	file string
}

// Load reads the file at path into a pointer to a struct with `yaml:"key"` tags. Fields that the
// file leaves out keep their values. Every failure is an *Error.
//
// A one-line YAML block scalar ("|" or ">") is trimmed of its final line break, unless its field's tag has the option "verbatim".
func Load(path string, into any) (*File, error) {
	doc, err := Read(path)
	if err != nil {
		return nil, err
	}
	return doc.Decode(into)
}

// Read reads and parses a file without decoding it. Load is Read followed by Decode.
func Read(path string) (*Document, error) {
	data, info, err := readCapped(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, &Error{File: path, Msg: "can't read it: " + err.Error()}
	}
	return parseDocument(path, data, info)
}

func parseDocument(name string, data []byte, info fs.FileInfo) (*Document, error) {
	root, weight, err := parseTree(data)
	if err != nil {
		err.File = name
		return nil, err
	}
	return &Document{name: name, info: info, root: root, weight: weight}, nil
}

// Decode decodes the document into a struct, as Load describes.
func (d *Document) Decode(into any) (*File, error) {
	f := &File{name: d.name, info: d.info, weight: d.weight, keys: map[string]location{}, fields: map[reflect.Type]map[string][]int{}}
	if err := f.decode(d.root, reflect.ValueOf(into).Elem(), ""); err != nil {
		err.File = d.name
		return nil, err
	}
	return f, nil
}

// Weight measures the cost of decoding the file: the bytes of its text with aliases expanded, plus a fixed amount for each value.
func (f *File) Weight() int { return f.weight }

func readCapped(path string) ([]byte, fs.FileInfo, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	return data, info, err
}

// SameAs returns a function that reports whether a loaded file is the file at path, even if it was reached by another path.
func SameAs(path string) func(*File) bool {
	info, _ := os.Stat(path) // A missing file matches nothing.
	return func(f *File) bool { return os.SameFile(f.info, info) }
}

// Parse is Load for a file that is already in memory; name appears in errors.
func Parse(name string, data []byte, into any) (*File, error) {
	doc, err := parseDocument(name, data, nil)
	if err != nil {
		return nil, err
	}
	return doc.Decode(into)
}

// Text returns the contents of any text file as UTF-8 with LF line ends, as a YAML file's are read. name is only used in errors.
func Text(name string, data []byte) (string, error) {
	text, err := plainText(data)
	if err != nil {
		err.File = name
		return "", err
	}
	return string(text), nil
}

// plainText returns data as UTF-8 with LF line ends.
func plainText(data []byte) ([]byte, *Error) {
	if len(data) > maxBytes {
		return nil, errorAt(0, "the file is larger than the limit of %d MiB", maxBytes>>20)
	}
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, errorAt(0, "the file starts as UTF-16 but is cut short; save it as UTF-8")
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return nil, errorAt(number, "this line is not UTF-8 text; save the file as UTF-8")
		}
		if i := bytes.IndexFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }); i >= 0 {
			return nil, errorAt(number, "this line has the control character %U; remove it", line[i])
		}
	}
	return data, nil
}

// utf16Order detects UTF-16 by its byte order mark, or by the zero byte in a first character that is ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 {
		return unicode.BigEndian, false
	}
	a, b := data[0], data[1]
	if a == 0xff && b == 0xfe || a != 0 && b == 0 {
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, a == 0xfe && b == 0xff || a == 0 && b != 0
}

// Has reports whether the file gives a value for key, a dotted path like "rules.2.net".
func (f *File) Has(key string) bool {
	at, ok := f.keys[key]
	return ok && !at.empty
}

// Names reports whether the file contains key, even with an empty value.
func (f *File) Names(key string) bool {
	_, ok := f.keys[key]
	return ok
}

// Path resolves a path that the file mentions, which is relative to the file.
func (f *File) Path(p string) string { return f.PathAt("", p) }

// PathAt is Path for the value of a key, which an Override may have brought from another file.
func (f *File) PathAt(key, p string) string {
	if p == "" || filepath.IsAbs(p) {
		return p
	}
	return filepath.Join(filepath.Dir(f.locationOf(key).file), p)
}

// locationOf returns where key was written or, if the file lacks it, where its nearest parent was.
func (f *File) locationOf(key string) location {
	at, ok := f.keys[key]
	for !ok && key != "" {
		key = key[:max(0, strings.LastIndexByte(key, '.'))]
		at, ok = f.keys[key]
	}
	at.file = cmp.Or(at.file, f.name)
	return at
}

// Errorf returns an *Error at the line of key, or of its nearest parent that the file has.
func (f *File) Errorf(key string, format string, a ...any) error {
	at := f.locationOf(key)
	return &Error{File: at.file, Line: at.line, Msg: fmt.Sprintf(format, a...)}
}

// Locate turns a *FieldError into an *Error at its key's line, and returns other errors unchanged.
func (f *File) Locate(err error) error {
	if field, ok := errors.AsType[*FieldError](err); ok {
		return f.Errorf(field.Key, "%s", field.Error())
	}
	return err
}
