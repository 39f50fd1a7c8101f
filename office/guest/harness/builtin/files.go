package builtin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

const (
	readName, writeName, editName = "read_file", "write_file", "edit_file"

	maxFileBytes = 16 << 20
	// read_file adds no more lines once its result has maxReadBytes bytes, and clips each line to maxLineLength characters.
	maxReadBytes  = 32 << 10
	maxLineLength = 2000
)

var fileTools = []toolrpc.Tool{
	{Name: readName, Description: "Read a text file in your sandbox, with its lines numbered. A relative path starts in your workspace.",
		Schema: json.RawMessage(`{"type":"object","required":["path"],"properties":{"path":{"type":"string"},` +
			`"offset":{"type":"integer","description":"The first line, from 1"},"limit":{"type":"integer","description":"How many lines"}}}`)},
	{Name: writeName, Description: "Create or replace a file in your sandbox, and any folders that it needs.",
		Schema: json.RawMessage(`{"type":"object","required":["path","content"],"properties":{"path":{"type":"string"},"content":{"type":"string"}}}`)},
	{Name: editName, Description: "Replace exact text in a file in your sandbox. It must occur once, unless replace_all is true.",
		Schema: json.RawMessage(`{"type":"object","required":["path","old_text","new_text"],"properties":{"path":{"type":"string"},` +
			`"old_text":{"type":"string"},"new_text":{"type":"string"},"replace_all":{"type":"boolean"}}}`)},
}

// resolve makes a path absolute. It refuses anything but a regular or missing file, since opening a pipe would hang the turn.
func (w worker) resolve(path string) (string, error) {
	if path == "" {
		return "", errors.New("give the file's path")
	}
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		path = filepath.Join(w.Home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(w.Workspace, path)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is a folder or a special file; use the shell for it", path)
	}
	return path, nil
}

// load returns a file's resolved path and its text.
func (w worker) load(name string) (path, text string, err error) {
	if path, err = w.resolve(name); err != nil {
		return "", "", err
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return "", "", fmt.Errorf("%s is larger than %d MiB; use the shell for it", path, maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", fmt.Errorf("there is no file %s in your sandbox; if it is on the drive, get it with fetch_file", path)
	}
	text = string(data)
	if strings.ContainsRune(text, 0) {
		return "", "", fmt.Errorf("%s is not text; use the shell for it", path)
	}
	return path, text, err
}

type readArgs struct {
	Path   string `json:"path"`
	Offset number `json:"offset"`
	Limit  number `json:"limit"`
}

func (w worker) readFile(_ context.Context, args readArgs) (string, error) {
	_, text, err := w.load(args.Path)
	if err != nil {
		return "", err
	}
	var shown strings.Builder
	first, n := max(args.Offset, 1), 0
	for line := range strings.Lines(text) {
		n++
		if number(n) < first {
			continue
		}
		if shown.Len() >= maxReadBytes || args.Limit > 0 && number(n) >= first+args.Limit {
			fmt.Fprintf(&shown, "[There is more, from offset %d.]", n)
			break
		}
		fmt.Fprintf(&shown, "%d\t%s\n", n, prompt.Clip(strings.ToValidUTF8(strings.TrimRight(line, "\r\n"), "\uFFFD"), maxLineLength))
	}
	return cmp.Or(shown.String(), fmt.Sprintf("[The file has %d lines.]", n)), nil
}

type writeArgs struct {
	Path    string  `json:"path"`
	Content *string `json:"content"`
}

func (w worker) writeFile(_ context.Context, args writeArgs) (string, error) {
	path, err := w.resolve(args.Path)
	if err != nil {
		return "", err
	}
	if args.Content == nil {
		return "", errors.New("give the file's content; nothing was written")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return fmt.Sprintf("Wrote %d bytes to %s.", len(*args.Content), path), os.WriteFile(path, []byte(*args.Content), 0o644)
}

type editArgs struct {
	Path       string  `json:"path"`
	Old        string  `json:"old_text"`
	New        *string `json:"new_text"`
	ReplaceAll flag    `json:"replace_all"`
}

func (w worker) editFile(_ context.Context, args editArgs) (string, error) {
	if args.Old == "" || args.New == nil {
		return "", errors.New("give old_text, which can't be empty, and new_text; nothing was changed")
	}
	path, text, err := w.load(args.Path)
	if err != nil {
		return "", err
	}
	old, replacement := args.Old, *args.New
	if strings.Count(text, "\r\n") == strings.Count(text, "\n") && strings.Contains(text, "\r\n") { // The file uses CRLF line ends, which read_file hides from the model.
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = toCRLF.Replace(old), toCRLF.Replace(replacement)
	}
	count := strings.Count(text, old)
	switch {
	case count == 0:
		return "", fmt.Errorf("old_text is not in %s; read the file, and copy the text exactly, without its line numbers", path)
	case count > 1 && !bool(args.ReplaceAll):
		return "", fmt.Errorf("old_text is in %s %d times; add some of the text around it, or set replace_all", path, count)
	case len(text)+count*(len(replacement)-len(old)) > maxFileBytes:
		return "", fmt.Errorf("that would make %s larger than %d MiB; nothing was changed", path, maxFileBytes>>20)
	}
	return fmt.Sprintf("Replaced %d in %s.", count, path), os.WriteFile(path, []byte(strings.ReplaceAll(text, old, replacement)), 0o644)
}
