package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// ownFolder holds the files that Holdco's own commands need, so no file rule applies to it.
const ownFolder = "/run/holdco"

// Confine implements channel.Guest. It enforces file rules with mounts. Only the first call takes effect: later mounts
// would race with the symbolic links that commands can plant, and would miss the files that commands hold open.
func (in *Init) Confine(c channel.Confinement) error {
	in.confineOnce.Do(func() {
		in.mu.Lock()
		in.capabilities, in.fileRules = c.Capabilities, c.Paths
		in.mu.Unlock()
		if len(c.Paths) > 0 {
			s := in.children.starter
			s.do(func() {
				if s.forked {
					in.confineErr = errors.New("file rules came after a command had started")
					return
				}
				in.confineErr = restrictPaths(c.Paths)
			})
		}
	})
	return in.confineErr
}

// ruleMount is one mount that a file rule needs.
type ruleMount struct {
	channel.PathAccess
	folder bool
	// original is a copy of the path's mount, taken before any rule is applied. It keeps the path's real contents reachable even after a
	// rule has hidden a folder above it.
	original *os.File
}

// restrictPaths moves the calling thread to a new mount namespace, and makes the rules' mounts there.
func restrictPaths(paths []channel.PathAccess) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making mounts for file rules: %w", err)
	}
	mounts, err := planMounts(paths)
	if err != nil {
		return err
	}
	for i, c := range mounts {
		source := c.Path
		if c.Access == channel.Hidden && !c.folder {
			source = os.DevNull
		}
		fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return fmt.Errorf("the file rule for %q: %w", c.Path, err)
		}
		mounts[i].original = os.NewFile(uintptr(fd), source)
		defer mounts[i].original.Close()
	}
	for i, c := range mounts {
		if err := c.mount(mounts[i+1:]); err != nil {
			return fmt.Errorf("the file rule for %q: %w", c.Path, err)
		}
	}
	return nil
}

// planMounts resolves symbolic links, and returns the paths whose access differs from their enclosing folder's, outermost first.
func planMounts(paths []channel.PathAccess) ([]ruleMount, error) {
	all := []ruleMount{{PathAccess: channel.PathAccess{Path: ownFolder}, folder: true}}
	for _, p := range paths {
		if p.Path == "/" && p.Access == channel.Hidden {
			return nil, errors.New("a file rule hides /, which leaves nothing to run; hide the folders in it that must not be seen")
		}
		p.Path = followLinks(p.Path)
		if inside(p.Path, ownFolder) {
			continue
		}
		info, err := os.Stat(p.Path)
		if errors.Is(err, fs.ErrNotExist) {
			// Create the missing path now, or a command could create it later and no mount would protect it.
			if err = makeFolder(p.Path); err == nil {
				info, err = os.Stat(p.Path)
			}
		}
		switch {
		case err == nil:
			all = append(all, ruleMount{PathAccess: p, folder: info.IsDir()})
		case !errors.Is(err, unix.EROFS) && !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("the file rule for %q: %w", p.Path, err)
		}
	}
	// If two rules lead to the same path, the stricter one wins.
	slices.SortFunc(all, func(a, b ruleMount) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(b.Access, a.Access)) })
	var mounts []ruleMount
	for _, c := range slices.CompactFunc(all, func(a, b ruleMount) bool { return a.Path == b.Path }) {
		around := channel.Unchanged
		for _, outer := range mounts {
			if inside(c.Path, outer.Path) {
				around = outer.Access
			}
		}
		if c.Access != around {
			mounts = append(mounts, c)
		}
	}
	return mounts, nil
}

func inside(path, folder string) bool {
	return folder == "/" || strings.HasPrefix(path+"/", folder+"/")
}

// followLinks resolves the symbolic links in as much of an absolute path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return cmp.Or(resolved, path)
	}
	return filepath.Join(followLinks(filepath.Dir(path)), filepath.Base(path))
}

// makeFolder creates a folder and its parents. Each gets the owner of its parent, or the worker if anyone may write to the
// parent.
func makeFolder(path string) error {
	var parent unix.Stat_t
	err := unix.Stat(filepath.Dir(path), &parent)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeFolder(filepath.Dir(path)); err == nil {
			err = unix.Stat(filepath.Dir(path), &parent)
		}
	}
	if err == nil {
		err = os.Mkdir(path, 0o755)
	}
	if err != nil {
		return err
	}
	if parent.Mode&0o002 != 0 {
		return worker.makeOwnedDir(path, 0o755)
	}
	return os.Lchown(path, int(parent.Uid), int(parent.Gid))
}

// mount applies the rule. later holds the rules that are still to be mounted, some of which may lie inside this path.
func (c ruleMount) mount(later []ruleMount) error {
	attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	var err error
	switch {
	case c.Access == channel.Hidden && c.folder:
		err = c.mountEmpty(later)
	case c.Path != "/": // Processes would not see a new mount on /, since their root stays the old one.
		err = unix.MoveMount(int(c.original.Fd()), "", unix.AT_FDCWD, c.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil || c.Access == channel.Unchanged {
		return err
	}
	if c.Access == channel.Hidden {
		// A hidden file is covered by /dev/null, which nodev makes impossible to open.
		attr.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	return unix.MountSetattr(unix.AT_FDCWD, c.Path, unix.AT_RECURSIVE, attr)
}

// mountEmpty hides a folder under a tmpfs that holds only the mount points of the later rules.
func (c ruleMount) mountEmpty(later []ruleMount) error {
	err := unix.Mount("hidden", c.Path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=755,size=4k")
	for _, inner := range later {
		switch {
		case err != nil || !inside(inner.Path, c.Path):
		case inner.folder:
			err = os.MkdirAll(inner.Path, 0o755)
		default:
			err = errors.Join(os.MkdirAll(filepath.Dir(inner.Path), 0o755), os.WriteFile(inner.Path, nil, 0o444))
		}
	}
	return err
}
