package guest

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/lazyre"
)

const (
	maxLinks = 40 // the kernel's own limit
	// scriptHead is how many bytes of a file the kernel reads to find a "#!" line.
	scriptHead = 256
)

// pathResolver resolves paths as another process would. Init can't leave that to the kernel, because init has different
// mounts, and /proc/self would lead to init.
type pathResolver struct {
	// root is a link in /proc to the process's root folder.
	root string
	// process is zero for a command that has not been forked yet. That command will start in dir.
	process process
	dir     string
}

// loader matches the dynamic linker's file name. The linker runs the program named in its arguments without a second exec.
var loader = lazyre.New(`^ld(-linux.*|-musl.*|-[0-9.]+|64)?\.so(\.[0-9]+)?$`)

// loaderValues are the linker's options that take a value.
var loaderValues = []string{"--library-path", "--inhibit-rpath", "--audit", "--preload", "--argv0", "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask"}

// programs returns the files that an exec of name would run: that file, and then any interpreter or program that it loads.
func (v pathResolver) programs(name string, args []string) ([]channel.Program, error) {
	var all []channel.Program
	for loaded := false; len(all) < channel.MaxPrograms; {
		paths, head, err := v.inspect(name, loaded)
		if err != nil && loaded {
			// The dynamic linker searches its own path for the program, so report the name as it was given.
			return append(all, channel.Program{Paths: []string{name}, Args: args}), nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, channel.Program{Paths: paths, Args: args})
		if words := interpreter(head); len(words) > 0 && !loaded {
			name, args = words[0], slices.Concat(words[1:], []string{name}, args)
			continue
		}
		if !loader.MatchString(path.Base(paths[len(paths)-1])) {
			return all, nil
		}
		for len(args) > 0 && strings.HasPrefix(args[0], "--") {
			if slices.Contains(loaderValues, args[0]) {
				args = args[min(1, len(args)-1):]
			}
			args = args[1:]
		}
		if len(args) == 0 {
			return all, nil
		}
		name, args, loaded = args[0], args[1:], true
	}
	return nil, unix.ELOOP
}

// interpreter returns the program of a "#!" line, and its one argument if it has one.
func interpreter(head []byte) []string {
	line, ok := bytes.CutPrefix(head, []byte("#!"))
	if !ok {
		return nil
	}
	line, _, _ = bytes.Cut(line, []byte("\n"))
	line, _, _ = bytes.Cut(line, []byte{0})
	text := strings.Trim(string(line), " \t")
	if i := strings.IndexAny(text, " \t"); i > 0 {
		return []string{text[:i], strings.TrimLeft(text[i:], " \t")}
	} else if text != "" {
		return []string{text}
	}
	return nil
}

// inspect returns every path of a program, and its first bytes. If init can't read the file to check it, the exec is refused.
func (v pathResolver) inspect(name string, anyMode bool) (paths []string, head []byte, err error) {
	w := &walk{pathResolver: v, at: -1}
	defer w.enter(-1, "")
	if err := w.resolve(name); err != nil {
		return nil, nil, err
	}
	var file unix.Stat_t
	if err := unix.Fstat(w.at, &file); err != nil {
		return nil, nil, err
	} else if file.Mode&unix.S_IFMT != unix.S_IFREG || file.Mode&0o111 == 0 && !anyMode {
		return nil, nil, unix.EACCES
	}
	fd, err := unix.Open(ownFD(w.at), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(fd)
	head = make([]byte, scriptHead)
	size, err := unix.Read(fd, head)
	if err != nil {
		return nil, nil, err
	}
	w.addName(w.path)
	return w.names, head[:size], nil
}

// walk resolves a path one component at a time, to collect every name under which the final file is reached.
type walk struct {
	pathResolver
	at    int // an O_PATH descriptor
	path  string
	names []string
}

func (w *walk) enter(fd int, path string) {
	if w.at >= 0 {
		unix.Close(w.at)
	}
	w.at, w.path = fd, path
}

func (w *walk) addName(name string) {
	w.names = append(slices.DeleteFunc(w.names, func(other string) bool { return other == name }), name)
}

// jump follows a magic link of /proc, such as /proc/PID/root. It opens the link itself, since the path that readlink gives may lead
// elsewhere in init's mounts.
func (w *walk) jump(from int, link string) error {
	text, err := readLink(from, link)
	if err != nil {
		return err
	}
	fd, err := unix.Openat(from, link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		w.enter(fd, path.Join("/", strings.TrimSuffix(text, " (deleted)")))
	}
	return err
}

func (w *walk) resolve(name string) error {
	start := w.root
	switch {
	case path.IsAbs(name):
	case w.process != 0:
		start = w.process.file("cwd")
	default:
		name = w.dir + "/" + name
	}
	if err := w.jump(unix.AT_FDCWD, start); err != nil {
		return err
	}
	if !slices.Contains(strings.Split(name, "/"), "..") {
		// Keep the name as the caller spelled it, so that a rule on /bin/rm also holds where /bin is a symbolic link.
		w.addName(path.Join(w.path, name))
	}
	for links, steps := 0, strings.Split(name, "/"); len(steps) > 0; {
		step := steps[0]
		steps = steps[1:]
		if step == "" || step == ".." && w.atRoot() {
			continue
		}
		fd, err := unix.Openat(w.at, step, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		var file unix.Stat_t
		if unix.Fstat(fd, &file) != nil || file.Mode&unix.S_IFMT != unix.S_IFLNK {
			w.enter(fd, path.Join(w.path, step))
			continue
		}
		unix.Close(fd)
		if links++; links > maxLinks {
			return unix.ELOOP
		}
		if len(steps) == 0 {
			w.addName(path.Join(w.path, step))
		}
		target, err := w.follow(step)
		if err != nil {
			return err
		}
		steps = append(strings.Split(target, "/"), steps...)
	}
	return nil
}

func (w *walk) atRoot() bool {
	root, err := os.Readlink(w.root)
	return err == nil && root == w.path
}

// follow follows a symbolic link in the current folder, and returns the part of its target that remains to be resolved.
func (w *walk) follow(link string) (string, error) {
	const procRoot = 1 // the inode number of /proc itself
	var system unix.Statfs_t
	var folder unix.Stat_t
	if unix.Fstatfs(w.at, &system) == nil && system.Type == unix.PROC_SUPER_MAGIC && unix.Fstat(w.at, &folder) == nil {
		switch own := link == "self" || link == "thread-self"; {
		case folder.Ino != procRoot:
			return "", w.jump(w.at, link)
		case own && w.process == 0:
			return "", unix.EACCES // The command does not exist yet, so "self" would be init.
		case own:
			// Go through init's /proc, since the process may have mounted another /proc in which its id differs.
			name := fmt.Sprint("/proc/", w.process)
			fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
			if err == nil {
				w.enter(fd, name)
			}
			return "", err
		}
	}
	target, err := readLink(w.at, link)
	if err == nil && path.IsAbs(target) {
		err = w.jump(unix.AT_FDCWD, w.root)
	}
	return target, err
}

func readLink(from int, name string) (string, error) {
	text := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(from, name, text)
	return string(text[:max(size, 0)]), err
}
