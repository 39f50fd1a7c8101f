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
// image, which is replaced only once the new one is whole. Progress may be nil.
func Build(ctx context.Context, recipe, dir string, progress io.Writer) (*Built, error) {
	r, err := loadRecipe(recipe)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkTarget(dir), checkHost(), r.checkInstallers()); err != nil {
		return nil, err
	}
	if progress == nil {
		progress = io.Discard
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
	if err := publish(work, dir, manifest{Version: formatVersion, KernelVersion: version, Arch: runtime.GOARCH, Programs: programs}); err != nil {
		return nil, err
	}
	return Open(dir)
}

const workFolder = ".building"

// lockFolder locks dir against other builds, and returns a folder to work in, cleared of any build that was killed.
// release removes the folders that claim made, unless the build has left an image there.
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
			_ = syscall.Rmdir(path) // which spares one that holds anything
		}
		lock.Close()
	}, nil
}

// checkTarget keeps a build from replacing someone's own file that happens to be called root or kernel.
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

// publish moves the manifest last, so that a folder caught halfway is never taken for an image.
func publish(work, dir string, m manifest) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, manifestFile), append(text, '\n'), 0o644); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(dir, manifestFile)); err != nil {
		return err
	}
	for _, name := range []string{rootFile, kernelFile, modulesFile, manifestFile} {
		// Whatever the umask, a VMM reads these as a user of its own.
		if err := os.Chmod(filepath.Join(work, name), 0o644); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(work, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// pack makes a SquashFS of the tar that write gives, and returns the noted programs in it. It chooses LZ4 because each
// guest pays for decompression, and the image is made once.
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

// notedPrograms reads a tar to its end. Any folder named bin counts, since an image may have a PATH of its own.
func notedPrograms(in io.Reader) (found []string) {
	for archive := tar.NewReader(in); ; {
		h, err := archive.Next()
		if err != nil { // tar2sqfs reports a bad one.
			_, _ = io.Copy(io.Discard, in)
			slices.Sort(found)
			return slices.Compact(found)
		}
		if folder, name := filepath.Split(h.Name); strings.HasSuffix(folder, "bin/") && slices.Contains(wire.NotedPrograms, name) {
			found = append(found, name)
		}
	}
}

// copyRoot leaves out the kernel, and the files that mmdebstrap copies from the host that builds.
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

// run stops a tool by signalling its whole group, as Ctrl-C would: mmdebstrap then unmounts and removes
// what it made. An error ends with the tool's last lines.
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
