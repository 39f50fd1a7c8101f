package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/pipe"
)

// terminal is a pseudoterminal. ours is the master end, which init uses, and theirs is the slave end, which the command uses.
type terminal struct{ ours, theirs *os.File }

func openTerminal(user int, size channel.Size) (*terminal, error) {
	ours, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	t := &terminal{ours: ours}
	var number uint32
	err = pipe.Control(t.ours, func(fd int) (err error) {
		if number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN); err != nil {
			return err
		}
		return unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	})
	if err == nil {
		t.theirs, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY|unix.O_NOFOLLOW, 0)
	}
	if err == nil {
		err = errors.Join(t.theirs.Chown(user, user), t.theirs.Chmod(0o600), t.resize(size))
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *terminal) resize(size channel.Size) error {
	return pipe.Control(t.ours, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: size.Columns, Row: size.Rows})
	})
}

func (t *terminal) childFDs() []uintptr {
	fd := t.theirs.Fd()
	return []uintptr{fd, fd, fd}
}

func (t *terminal) close() {
	t.ours.Close()
	t.theirs.Close()
}

// relay is like pipes.relay, but its finish function hangs up on any process that still has the terminal. Init keeps the
// slave open until then, so that a command may close the terminal and open it again.
func (t *terminal) relay(cmd channel.Command) (finish func()) {
	shown := make(chan struct{})
	go t.copyInput(cmd.Stdin)
	go func() {
		defer close(shown)
		if _, err := io.Copy(cmd.Stdout, t.ours); errors.Is(err, os.ErrDeadlineExceeded) {
			t.drain(cmd.Stdout)
		}
	}()
	go func() {
		for {
			select {
			case size := <-cmd.Terminal.Resized:
				_ = t.resize(size) // fails only once the terminal is closed
			case <-shown:
				return
			}
		}
	}()
	return func() {
		_ = t.ours.SetReadDeadline(time.Now()) // fails only once the terminal is closed
		<-shown
		t.close()
	}
}

// copyInput copies input to the terminal, and then sends Ctrl-D repeatedly. Once is not enough: each Ctrl-D ends a single
// read, and is lost if a shell changes the terminal's mode before it reads.
func (t *terminal) copyInput(from io.Reader) {
	const endOfFile, again = 4, 200 * time.Millisecond
	for _, err := io.Copy(t.ours, from); err == nil; _, err = t.ours.Write([]byte{endOfFile}) {
		time.Sleep(again)
	}
}

// drain copies the output that the terminal still holds. It stops at a limit, in case a background child keeps writing.
func (t *terminal) drain(to io.Writer) {
	const mostHeld = 128 << 10
	buf := make([]byte, 4096)
	_ = pipe.Control(t.ours, func(fd int) error {
		for passed := 0; passed < mostHeld; {
			n, err := unix.Read(fd, buf)
			if n <= 0 {
				return err
			}
			if _, err := to.Write(buf[:n]); err != nil {
				return err
			}
			passed += n
		}
		return nil
	})
}
