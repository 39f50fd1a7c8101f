package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"holdco/internal/usageerror"
	"holdco/internal/wire"
)

// Build makes an image in dir from one of Recipes. The folder may be missing or empty, or hold an older
// image, which is replaced only once the new one is whole.
func Build(ctx context.Context, recipe, dir string, progress io.Writer) (*Built, error) {
	r, err := loadRecipe(recipe)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkTarget(dir), checkHost(), r.checkInstallers()); err != nil {
		return nil, err
	}
	work, release, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	defer release()

	tree := filepath.Join(work, "tree.tar")
	if err := bootstrap(ctx, r, tree, progress); err != nil {
		return nil, err
	}
	fmt.Fprintln(progress, "Unpacking the kernel")
	version, err := extractBootFiles(tree, work)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(progress, "Packing the root file system")
	programs, err := pack(ctx, filepath.Join(work, rootFile), func(w io.Writer) error { return copyRoot(w, tree) })
	if err != nil {
		return nil, err
	}
	return publish(work, dir, manifest{Version: formatVersion, KernelVersion: version, Arch: runtime.GOARCH, Programs: programs})
}

const workFolder = ".building"

// lockFolder locks dir against other builds, and returns an empty folder to work in. release removes the folders that
// lockFolder created, unless the build has left an image there.
func lockFolder(dir string) (work string, release func(), err error) {
	var made []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	work = filepath.Join(dir, workFolder)
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another build is writing to %s; wait for it, or name another folder", dir)
	} else if err == nil {
		err = errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700))
	}
	if err != nil {
		lock.Close()
		return "", nil, err
	}
	return work, func() {
		os.RemoveAll(work)
		for _, path := range made {
			_ = syscall.Rmdir(path) // This fails, as intended, for a folder that is not empty.
		}
		lock.Close()
	}, nil
}

// checkTarget keeps a build from replacing a user's unrelated file that happens to be called root or kernel.
func checkTarget(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return usageerror.Errorf("an image can't be built there: %w; name a new or empty folder", err)
	}
	if _, err := open(dir); err == nil {
		return nil
	}
	for _, e := range entries {
		if e.Name() != workFolder {
			return usageerror.Errorf("%s holds %q and is not an image; name a new or empty folder", dir, e.Name())
		}
	}
	return nil
}

func checkHost() error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("images are built only on and for amd64, and this host is %s", runtime.GOARCH)
	}
	tools := [][2]string{{"mmdebstrap", "mmdebstrap"}, {"tar2sqfs", "squashfs-tools-ng"}}
	if os.Geteuid() != 0 {
		tools = append(tools, [2]string{"newuidmap", "uidmap"})
	}
	var programs, packages []string
	for _, tool := range tools {
		if _, err := exec.LookPath(tool[0]); err != nil {
			programs, packages = append(programs, tool[0]), append(packages, tool[1])
		}
	}
	if programs != nil {
		return fmt.Errorf("building an image needs %s on PATH; on Debian or Ubuntu, run `apt-get install %s`",
			strings.Join(programs, " and "), strings.Join(packages, " "))
	}
	return nil
}

// publish moves a finished image into dir, and opens it. It moves image.json last, so that a half-filled folder is never taken for an
// image.
func publish(work, dir string, m manifest) (*Built, error) {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(work, manifestFile), append(text, '\n'), 0o644); err != nil {
		return nil, err
	}
	if err := os.RemoveAll(filepath.Join(dir, manifestFile)); err != nil {
		return nil, err
	}
	for _, name := range []string{rootFile, kernelFile, modulesFile, manifestFile} {
		// Ignore the umask, since a VMM reads these files as another user.
		if err := os.Chmod(filepath.Join(work, name), 0o644); err != nil {
			return nil, err
		}
		if err := os.Rename(filepath.Join(work, name), filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return Open(dir)
}

// pack makes a SquashFS from the tar that write produces, and returns which of wire.NotedPrograms it holds. It uses LZ4, which
// compresses less than other formats but is the fastest for guests to read.
func pack(ctx context.Context, out string, write func(io.Writer) error) (programs []string, err error) {
	r, w := io.Pipe()
	copied, copies := io.Pipe()
	found := make(chan []string, 1)
	go func() { found <- notedPrograms(copied) }()
	go func() {
		w.CloseWithError(write(io.MultiWriter(w, copies)))
		copies.Close()
	}()
	cmd := exec.CommandContext(ctx, "tar2sqfs", "--quiet", "--no-skip", "--compressor", "lz4", "--block-size", "65536", "--", out)
	cmd.Stdin = r
	err = run(ctx, cmd, io.Discard)
	r.Close()
	return <-found, err
}

// notedPrograms reads a tar to its end, and returns which of wire.NotedPrograms it holds. Any folder whose name ends in "bin" counts,
// since an image may set its own PATH.
func notedPrograms(in io.Reader) (found []string) {
	for archive := tar.NewReader(in); ; {
		h, err := archive.Next()
		if err != nil { // This is the end, or a bad archive, which tar2sqfs reports.
			_, _ = io.Copy(io.Discard, in)
			slices.Sort(found)
			return slices.Compact(found)
		}
		if folder, name := filepath.Split(h.Name); strings.HasSuffix(folder, "bin/") && slices.Contains(wire.NotedPrograms, name) {
			found = append(found, name)
		}
	}
}

// copyRoot copies a root's tar file to w, without the kernel and the files that mmdebstrap copied from the building host.
func copyRoot(w io.Writer, tree string) error {
	out := tar.NewWriter(w)
	err := walk(tree, func(name string, h *tar.Header, body io.Reader) error {
		if strings.HasPrefix(name, "boot/") || slices.Contains([]string{"etc/hostname", "etc/resolv.conf"}, name) {
			return nil
		}
		if err := out.WriteHeader(h); err != nil {
			return err
		}
		_, err := io.Copy(out, body)
		return err
	})
	return errors.Join(err, out.Close())
}

// walk visits the entries of a tar file, under names that have no leading "./" or "/".
func walk(tree string, visit func(name string, h *tar.Header, body io.Reader) error) error {
	f, err := os.Open(tree)
	if err != nil {
		return err
	}
	defer f.Close()
	for in := tar.NewReader(f); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the root file system's archive: %w", err)
		}
		if err := visit(path.Clean("/" + h.Name)[1:], h, in); err != nil {
			return err
		}
	}
}

// run runs a tool, and ends its error with the tool's last lines. If ctx ends, it sends SIGINT to the tool's process group,
// so that mmdebstrap unmounts and removes what it made.
func run(ctx context.Context, cmd *exec.Cmd, progress io.Writer) error {
	var log strings.Builder
	cmd.Stderr = io.MultiWriter(&log, progress)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = time.Minute
	err := cmd.Run()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		return fmt.Errorf("%s failed (%w):\n%s", cmd.Args[0], err, strings.Join(lines[max(0, len(lines)-12):], "\n"))
	}
	return nil
}
