// Package vmboot has both sides of a VM's boot. host.go runs in the agent, and prepares the initramfs and the VM's private
// disk. guest.go runs inside the VM, where init mounts those as its root. The package knows no particular VMM, and a host
// never uses it to read a disk that a guest has written.
package vmboot

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/cavaliergopher/cpio"
)

// Init is the path of the first program in the initramfs. The kernel's command line must name it with rdinit.
const Init = "/holdco-guest"

// upperFolder is the folder on the private disk that is the overlay's upper layer, above the image.
const upperFolder = "root"

// WriteInitrd writes an initramfs that holds an image's archive of kernel modules, and a static program to run as init.
func WriteInitrd(w io.Writer, modules, program string) error {
	first, err := os.Open(modules)
	if err != nil {
		return err
	}
	defer first.Close()
	// The kernel unpacks one archive after another.
	if _, err := io.Copy(w, first); err != nil {
		return err
	}
	body, size, err := openProgram(program)
	if err != nil {
		return err
	}
	defer body.Close()
	archive := cpio.NewWriter(w)
	if err := archive.WriteHeader(&cpio.Header{Name: Init[1:], Mode: cpio.TypeReg | 0o755, Size: size}); err != nil {
		return err
	}
	if _, err := io.CopyBuffer(archive, io.LimitReader(body, size), make([]byte, 256<<10)); err != nil {
		return err
	}
	return archive.Close()
}

// openProgram opens an ELF program, and returns how many of its bytes the kernel loads. The rest, about a third of the file,
// is for debuggers, and would only slow the boot and take the VM's memory.
func openProgram(path string) (_ *os.File, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	size = info.Size()
	if parsed, err := elf.NewFile(file); err == nil { // Otherwise the guest's kernel reports what is wrong with the program.
		var end uint64
		for _, p := range parsed.Progs {
			end = max(end, p.Off+p.Filesz)
		}
		size = int64(min(end, uint64(size)))
	}
	return file, size, nil
}

// FindMke2fs returns the program that MakeDisk runs. It is often outside an ordinary user's PATH.
func FindMke2fs() (string, error) {
	for _, name := range []string{"mke2fs", "/usr/sbin/mke2fs", "/sbin/mke2fs"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("a VM's disk is formatted by mke2fs, which this host lacks; install e2fsprogs")
}

// MakeDisk creates a private disk of size bytes as a sparse file. If seed names a folder, the disk starts with its
// contents, and the files under its root/ appear in the VM on top of the image.
func MakeDisk(ctx context.Context, path string, size int64, seed string) error {
	mke2fs, err := FindMke2fs()
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Truncate(size), f.Close()); err != nil {
		return err
	}
	// The features are listed, so that the host's defaults can't include one that the guest's kernel lacks. There is no
	// journal, because a disk is never mounted a second time.
	args := []string{
		"-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "8192", "-m", "0",
		"-O", "none,extent,flex_bg,sparse_super2,uninit_bg,dir_index,dir_nlink,filetype,ext_attr,extra_isize,large_file,huge_file",
		"-E", "lazy_itable_init=1,num_backup_sb=0,root_owner=0:0",
	}
	if seed != "" {
		args = append(args, "-d", seed)
	}
	if out, err := exec.CommandContext(ctx, mke2fs, append(args, "--", path)...).CombinedOutput(); err != nil {
		return fmt.Errorf("formatting the VM's disk: %w: %s", errors.Join(context.Cause(ctx), err), out)
	}
	return nil
}

// MakeProgramDisk creates a disk that anyone may read, and that holds one program under the given name.
func MakeProgramDisk(ctx context.Context, path, program, name string) error {
	seed, err := os.MkdirTemp(filepath.Dir(path), "seed")
	if err != nil {
		return err
	}
	defer os.RemoveAll(seed)
	in, size, err := openProgram(program)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(filepath.Join(seed, name))
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, in, size)
	if err := errors.Join(err, out.Chmod(0o755), out.Close()); err != nil {
		return err
	}
	// Leave room for ext4's own data, such as inode tables of 1/32 of the disk: add a sixteenth and 2 MiB, and round down to 4 KiB.
	if err := MakeDisk(ctx, path, (size+size/16+2<<20)>>12<<12, seed); err != nil {
		return err
	}
	return os.Chmod(path, 0o444)
}
