package scorer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"holdco/office/guestcmd"
)

// This file writes the scorer's own files and the export.

// maxScript is the size up to which a file may be a script that needs cleaning. A larger one is written as it is.
const maxScript = 8 << 20

// writeScorerFile reads one of the scorer's files from in. Every file is executable, so that the program can start its helpers, and
// read-only, so that the program can't be led to overwrite one through a link.
func writeScorerFile(folder string, file guestcmd.File, in io.Reader, isProgram bool) error {
	content := &io.LimitedReader{R: in, N: file.Size}
	start, err := io.ReadAll(io.LimitReader(content, maxScript))
	if err != nil {
		return err
	}
	if content.N == 0 {
		start = cleanScript(file.Name, start)
	}
	if isProgram {
		if err := checkProgram(file.Name, start); err != nil {
			return err
		}
	}
	return writeFile(folder, file.Name, 0o555, io.MultiReader(bytes.NewReader(start), content))
}

// cleanScript removes the byte order mark and the carriage returns that an editor on Windows adds to a script. Other files, such as
// a test's expected output, are left as they are.
func cleanScript(name string, content []byte) []byte {
	text := bytes.TrimPrefix(content, []byte("\ufeff"))
	if !bytes.HasPrefix(text, []byte("#!")) && !strings.HasSuffix(name, ".sh") {
		return content
	}
	if firstLine, _, _ := bytes.Cut(text, []byte("\n")); bytes.HasSuffix(firstLine, []byte("\r")) || bytes.IndexByte(text, 0) < 0 {
		return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	return text
}

func checkProgram(name string, content []byte) error {
	starts := func(prefix string) bool { return bytes.HasPrefix(content, []byte(prefix)) }
	switch {
	case starts("#!") || starts("\x7fELF"):
		return nil
	case starts("\xff\xfe") || starts("\xfe\xff") || starts("#\x00") || starts("\x00#"):
		return fmt.Errorf("%s is saved as UTF-16; save it as UTF-8", name)
	}
	return fmt.Errorf("%s doesn't start with a #! line; make its first line one, such as #!/bin/sh", name)
}

// unpack writes the folders and plain files of a tar archive.
func unpack(folder string, in io.Reader) error {
	for archive := tar.NewReader(in); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case header.Typeflag == tar.TypeReg:
			err = writeFile(folder, header.Name, 0o644, archive)
		case header.Typeflag == tar.TypeDir && filepath.IsLocal(header.Name):
			err = os.MkdirAll(filepath.Join(folder, header.Name), 0o755)
		default:
			err = fmt.Errorf("%q is not a file or a folder within it", header.Name)
		}
		if err != nil {
			return err
		}
	}
}

// writeFile creates a file, and the folders above it. folder must hold no symbolic links.
func writeFile(folder, name string, mode os.FileMode, content io.Reader) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a path within its folder", name)
	}
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
