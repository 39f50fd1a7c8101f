// Package yamlfile reads the YAML and JSON files that users write. It takes a file however an
// editor saved it, and refuses what it doesn't understand with the file, the line and the cause.
// It never guesses at an ambiguous value and never ignores a key.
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

	"golang.org/x/text/encoding/unicode"
)

const (
	maxBytes  = 4 << 20
	maxDepth  = 64
	maxValues = 500_000 // counted with aliases expanded
)

// File remembers where each key of a parsed file was written.
type File struct {
	name string
	info fs.FileInfo // nil for one that was never on a disk
	keys map[string]place
	// writer is the file of the Override that is being decoded.
	writer string
}

type place struct {
	line  int
	empty bool
	// file is set for a key that an Override wrote.
	file string
}

// Load reads the file at path into a pointer to a struct with `yaml:"key"` tags. Fields that the
// file leaves out keep their values. Every failure is an *Error.
func Load(path string, into any) (*File, error) {
	data, info, err := readCapped(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, &Error{File: path, Msg: "can't read it: " + err.Error()}
	}
	f, err := Parse(path, data, into)
	if err == nil {
		f.info = info
	}
	return f, err
}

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

// Same reports whether two loaded files are one, whatever paths led to it.
func (f *File) Same(other *File) bool { return os.SameFile(f.info, other.info) }

// Parse is Load for a file that is already in memory; name appears in errors.
func Parse(name string, data []byte, into any) (*File, error) {
	f := &File{name: name, keys: map[string]place{}}
	root, err := parseTree(data)
	if err == nil {
		err = f.decode(root, reflect.ValueOf(into).Elem(), "")
	}
	if err != nil {
		err.File = name
		return nil, err
	}
	return f, nil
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

// utf16Order knows UTF-16 by its mark, or by the zero byte of a first character that is ASCII.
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

// Names reports whether the file has key, with a value or without.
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
	return filepath.Join(filepath.Dir(f.nearest(key).file), p)
}

// nearest finds where key was written, or else the nearest of its parents.
func (f *File) nearest(key string) place {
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
	at := f.nearest(key)
	return &Error{File: at.file, Line: at.line, Msg: fmt.Sprintf(format, a...)}
}

// Locate turns a *FieldError into an *Error at its key's line, and returns other errors unchanged.
func (f *File) Locate(err error) error {
	if field, ok := errors.AsType[*FieldError](err); ok {
		return f.Errorf(field.Key, "%s", field.Error())
	}
	return err
}
