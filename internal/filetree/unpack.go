package filetree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The limits of every copy.
const (
	maxEntries = 200_000
	maxDepth   = 100
	maxPath    = 2048
	// maxHeader limits the tar headers before each file. archive/tar's own limit would let a sender use far more memory.
	maxHeader = 16 << 10
)

// ErrTooLarge means that the files hold more than Options.MaxBytes.
var ErrTooLarge = errors.New("the copy is larger than its limit")

var errTruncated = errors.New("the copy broke off before its end")

// Options holds Unpack's limits and callbacks.
type Options struct {
	// MaxBytes bounds the sum of the files' sizes.
	MaxBytes int64
	// AnyLinks keeps links that lead out of the copy. Otherwise Skip is called for each.
	AnyLinks bool
	Skip     func(name, why string)
	// Replaced, if set, is called for each existing file or link that the copy replaces.
	Replaced func(path string)
}

// Unpack reads the output of Pack, and puts it at dest, or at dest/name if dest is a folder. It replaces files and links, and
// merges folders. Everything is staged in a temporary folder until r has ended without an error.
func Unpack(r io.Reader, dest, name string, o Options) (err error) {
	target, err := resolve(dest, name)
	if err != nil {
		return err
	}
	beside := filepath.Dir(target)
	if info, err := os.Lstat(target); err == nil && info.IsDir() {
		beside = target // Stage inside the target, since its parent may be read-only or on another file system.
	}
	stage, err := os.MkdirTemp(beside, ".holdco-cp-")
	if err != nil {
		return fmt.Errorf("can't write in %q: %w", beside, errors.Unwrap(err)) // The unwrapped error leaves out the temporary name.
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stage)) }()
	root, err := os.OpenRoot(stage)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{Options: o, root: root}
	if err := u.extract(r); err != nil {
		return err
	}
	staged := filepath.Join(stage, stagedName)
	// A dry run first finds any conflict, so that nothing is moved unless everything can be.
	if err := merge(staged, target, func(_, _ string) error { return nil }); err != nil {
		return err
	}
	return merge(staged, target, func(from, to string) error {
		_, statErr := os.Lstat(to)
		err := os.Rename(from, to)
		if err == nil && statErr == nil && o.Replaced != nil {
			o.Replaced(to)
		}
		return err
	})
}

// resolve returns the path at which the copy goes. It follows links only in dest, which the user named.
func resolve(dest, name string) (string, error) {
	if name != "." && (!filepath.IsLocal(name) || strings.Contains(name, "/")) {
		return "", fmt.Errorf("%q can't name a copy", name)
	}
	if info, err := os.Stat(dest); err == nil && info.IsDir() {
		folder, err := filepath.EvalSymlinks(dest)
		return filepath.Join(folder, name), err
	} else if strings.HasSuffix(dest, "/") {
		return "", fmt.Errorf("%q is not a folder; make it first, or leave out the last slash", dest)
	}
	return dest, nil
}

// merge moves the tree at from into the tree at to, by calling move. A folder that exists in both is merged entry by entry.
func merge(from, to string, move func(from, to string) error) error {
	incoming, err := os.Lstat(from)
	if err != nil {
		return err
	}
	switch existing, err := os.Lstat(to); {
	case errors.Is(err, fs.ErrNotExist):
		return move(from, to)
	case err != nil:
		return err
	case existing.IsDir() != incoming.IsDir() || existing.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return fmt.Errorf("%q is in the way: only a folder joins a folder, and only a file or a link is replaced; move it, or copy to another place", to)
	case !existing.IsDir():
		return move(from, to)
	}
	entries, err := os.ReadDir(from)
	for i := 0; err == nil && i < len(entries); i++ {
		err = merge(filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name()), move)
	}
	return err
}

// stagedName is the name of the first entry in the staging folder.
const stagedName = "copy"

type unpacker struct {
	Options
	root *os.Root
	// folder is the folder that was created last. An entry may go only into that folder or one of its parents, so no entry can be
	// written through a link.
	folder string
	bytes  int64
}

func (u *unpacker) extract(r io.Reader) error {
	budget := &io.LimitedReader{R: r}
	in := tar.NewReader(budget)
	for entries := 0; entries <= maxEntries; entries++ {
		budget.N = maxHeader
		header, err := in.Next()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errTruncated
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader && entries > 0:
			// Read to the end of the stream, since a failure of the sender shows only there.
			if _, err = io.Copy(io.Discard, budget); err == nil && budget.N == 0 {
				err = errors.New("the copy goes on after its end")
			}
			return err
		case header.Size < 0 || header.Size > u.MaxBytes-u.bytes:
			return ErrTooLarge
		}
		u.bytes, budget.N = u.bytes+header.Size, header.Size
		if err := u.add(header, in); err != nil {
			return err
		}
	}
	return fmt.Errorf("the copy has more than %d files and folders; copy it in parts, or as one archive", maxEntries)
}

func (u *unpacker) add(header *tar.Header, contents io.Reader) error {
	name := header.Name
	if len(name) > maxPath || strings.Count(name, "/") >= maxDepth {
		return fmt.Errorf("%.200q is longer than %d bytes or deeper than %d folders; copy it in an archive", name, maxPath, maxDepth)
	}
	staged := path.Join(stagedName, name)
	if name != path.Clean(name) || !filepath.IsLocal(name) || name != "." && !strings.HasPrefix(u.folder+"/", path.Dir(staged)+"/") {
		return fmt.Errorf("the sender named %.200q, which is not in a folder of the copy", name)
	}
	// Drop the setuid and setgid bits, and the write permission of all but the owner.
	mode := fs.FileMode(header.Mode) & 0o755
	switch {
	case header.Typeflag == tar.TypeDir:
		u.folder = staged
		return u.root.Mkdir(staged, mode|0o700)
	case header.Typeflag == tar.TypeReg:
		return u.addFile(staged, mode, header.ModTime, contents)
	case header.Typeflag != tar.TypeSymlink || name == ".":
		return fmt.Errorf("the sender gave %.200q a type that is never copied", name)
	case u.AnyLinks || staysInside(name, header.Linkname):
		return u.root.Symlink(header.Linkname, staged)
	}
	u.Skip(name, "it is a link that may lead out of the copy")
	return nil
}

func (u *unpacker) addFile(name string, mode fs.FileMode, changed time.Time, contents io.Reader) error {
	f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, contents); errors.Is(err, io.ErrUnexpectedEOF) {
		err = errTruncated
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return u.root.Chtimes(name, time.Time{}, changed)
}

// staysInside reports whether a link's target is within the copy. It allows ".." only at the start of the target, where it climbs
// real folders. A later ".." could come after another link, and climb from wherever that link leads.
func staysInside(name, link string) bool {
	parts := strings.Split(link, "/")
	for depth := strings.Count(name, "/"); depth > 0 && len(parts) > 0 && parts[0] == ".."; depth-- {
		parts = parts[1:]
	}
	return !path.IsAbs(link) && !slices.Contains(parts, "..")
}
