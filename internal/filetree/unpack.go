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
	// maxHeader bounds what the stream may hold between two files, which tar alone does not.
	maxHeader = 16 << 10
)

// ErrTooLarge means that the files hold more than Options.MaxBytes.
var ErrTooLarge = errors.New("the copy is larger than its limit")

var errCut = errors.New("the copy broke off before its end")

// Options says what Unpack takes.
type Options struct {
	// MaxBytes bounds the sum of the files' sizes.
	MaxBytes int64
	// AnyLinks keeps links that lead out of the copy. Otherwise Skip is called for each.
	AnyLinks bool
	Skip     func(name, why string)
	// Replaced, if set, is told of each file or link that the copy has taken the place of.
	Replaced func(path string)
}

// Unpack puts what Pack wrote at dest, or at dest/name if dest is a folder. It replaces files and links, and
// merges folders. Nothing is put in place until r has ended well.
func Unpack(r io.Reader, dest, name string, o Options) (err error) {
	target, err := resolve(dest, name)
	if err != nil {
		return err
	}
	beside := filepath.Dir(target)
	if info, err := os.Lstat(target); err == nil && info.IsDir() {
		beside = target // which may be a mount, or all that can be written
	}
	stage, err := os.MkdirTemp(beside, ".holdco-cp-")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("can't write in %q: %w", beside, failure.Err)
	} else if err != nil {
		return err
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
	staged := filepath.Join(stage, top)
	if err := merge(staged, target, func(_, _ string) error { return nil }); err != nil {
		return err
	}
	return merge(staged, target, func(from, to string) error {
		_, absent := os.Lstat(to)
		err := os.Rename(from, to)
		if err == nil && absent == nil && o.Replaced != nil {
			o.Replaced(to)
		}
		return err
	})
}

// resolve follows links in dest alone, which the user named.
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

// merge calls move for each thing in from that has no folder to join in to.
func merge(from, to string, move func(from, to string) error) error {
	theirs, err := os.Lstat(from)
	if err != nil {
		return err
	}
	switch ours, err := os.Lstat(to); {
	case errors.Is(err, fs.ErrNotExist):
		return move(from, to)
	case err != nil:
		return err
	case ours.IsDir() != theirs.IsDir() || ours.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return fmt.Errorf("%q is in the way: only a folder joins a folder, and only a file or a link is replaced; move it, or copy to another place", to)
	case !ours.IsDir():
		return move(from, to)
	}
	entries, err := os.ReadDir(from)
	for i := 0; err == nil && i < len(entries); i++ {
		err = merge(filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name()), move)
	}
	return err
}

// top is the name of the first entry while it is staged.
const top = "copy"

type unpacker struct {
	Options
	root *os.Root
	// folder is the last that was made. Only it and those around it take entries, so no entry lies behind a link.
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
			return errCut
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader && entries > 0:
			// The sender may yet fail, which shows only at the end.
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
	staged := path.Join(top, name)
	if name != path.Clean(name) || !filepath.IsLocal(name) || name != "." && !strings.HasPrefix(u.folder+"/", path.Dir(staged)+"/") {
		return fmt.Errorf("the sender named %.200q, which is not in a folder of the copy", name)
	}
	// Only the owner may write, and no program gains a user or a group.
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
		err = errCut
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return u.root.Chtimes(name, time.Time{}, changed)
}

// staysInside allows ".." only at the start of a link, where it climbs real folders. Later it could follow
// another link, and climb from wherever that leads.
func staysInside(name, link string) bool {
	parts := strings.Split(link, "/")
	for depth := strings.Count(name, "/"); depth > 0 && len(parts) > 0 && parts[0] == ".."; depth-- {
		parts = parts[1:]
	}
	return !path.IsAbs(link) && !slices.Contains(parts, "..")
}
