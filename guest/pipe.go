package guest

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// userPipe makes a pipe that belongs to a user, since opening /dev/stdout checks that.
func userPipe(user int) (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if err = r.Chown(user, user); err == nil {
		return r, w, nil
	}
	r.Close()
	w.Close()
	if !errors.Is(err, unix.EPERM) || os.Getuid() != 0 {
		return nil, nil, err
	}
	// gVisor's pipes stay their maker's. The raw call changes the user of this thread alone.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, uintptr(user), 0); errno != 0 {
		return nil, nil, errno
	}
	defer unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0) //nolint:errcheck // a return to the real user can't fail
	return os.Pipe()
}
