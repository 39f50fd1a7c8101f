package guest

import (
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/pipe"
)

// pipes holds both ends of a command's standard input, output and error.
type pipes struct{ ours, theirs [3]*os.File }

func newPipes(user int) (*pipes, error) {
	s := &pipes{}
	for i := range s.ours {
		r, w, err := userPipe(user)
		if err != nil {
			s.close()
			return nil, err
		}
		s.ours[i], s.theirs[i] = r, w
		if i == 0 {
			s.ours[i], s.theirs[i] = w, r
		}
	}
	return s, nil
}

func (s *pipes) childFDs() []uintptr {
	return []uintptr{s.theirs[0].Fd(), s.theirs[1].Fd(), s.theirs[2].Fd()}
}

func (s *pipes) close() {
	for i := range s.ours {
		s.ours[i].Close()
		s.theirs[i].Close()
	}
}

// relay copies the streams of a command that has started. Call finish when the command has exited. finish returns once all of the
// command's output is passed on, without waiting for a child that still holds a pipe.
func (s *pipes) relay(cmd channel.Command) (finish func()) {
	for _, f := range s.theirs {
		f.Close()
	}
	stdin := s.ours[0]
	go func() {
		// Input that was cut short must not look complete, so after an error the pipe stays open until the command is killed.
		if _, err := io.Copy(stdin, cmd.Stdin); err == nil {
			stdin.Close()
		}
	}()
	var passed sync.WaitGroup
	for i, to := range []io.Writer{cmd.Stdout, cmd.Stderr} {
		from := s.ours[i+1]
		passed.Add(1)
		go func() {
			defer from.Close()
			passOutput(to, from)
			passed.Done()
			// Keep reading, or a background child of the command would get SIGPIPE.
			_ = from.SetReadDeadline(time.Time{})
			_, _ = io.Copy(io.Discard, from)
		}()
	}
	return func() {
		stdin.Close()
		for _, from := range s.ours[1:] {
			_ = from.SetReadDeadline(time.Now()) // This fails only if the pipe is already closed.
		}
		passed.Wait()
	}
}

// passOutput copies until the pipe ends or its read deadline passes. After a deadline it also copies what the pipe still
// holds. Write errors are ignored: they mean that the host has gone, which kills the command too.
func passOutput(to io.Writer, from *os.File) {
	if _, err := io.Copy(to, from); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	_ = pipe.Control(from, func(fd int) error {
		held, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
		buf := make([]byte, held)
		n, err := unix.Read(fd, buf)
		if n > 0 {
			_, err = to.Write(buf[:n])
		}
		return err
	})
}

// userPipe makes a pipe that the given user owns. Otherwise a command of that user could not reopen the pipe as /dev/stdout.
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
	// gVisor can't change a pipe's owner, so create the pipe as that user. The raw system call affects only this thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, uintptr(user), 0); errno != 0 {
		return nil, nil, errno
	}
	defer unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0) //nolint:errcheck // Going back to the real user can't fail.
	return os.Pipe()
}
