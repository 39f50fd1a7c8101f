package keeper

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// mountView mounts an overlay with no writable layer. A read-only bind would not do: through one, a program
// can still connect to a socket of the host's, or write to its pipe.
func (cfg *config) mountView(e Entry, target, name string) error {
	// Such an overlay needs a second layer. The top one also gives the folder itself its owner and mode.
	empty := "empty-" + name
	if err := errors.Join(cfg.makeDirs(empty), cfg.makeDirs(target)); err != nil {
		return err
	}
	// By descriptor, since a colon or a comma in the path would be read as the end of it.
	source, err := os.OpenFile(e.Source, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	layers := fmt.Sprintf("lowerdir=%s:/proc/self/fd/%d", empty, source.Fd())
	switch err := unix.Mount("view", target, "overlay", noSuidNoDev|unix.MS_RDONLY, layers); {
	case errors.Is(err, unix.ENODEV):
		return errors.New("the kernel has no overlay file system; as root, run `modprobe overlay`")
	case errors.Is(err, unix.EINVAL):
		return errors.New("another file system is mounted below it, or its own can't be overlaid; name the folders in it, or a copy")
	default:
		return os.NewSyscallError("mounting an overlay", err)
	}
}
