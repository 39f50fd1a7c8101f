package scorer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/pipe"
)

// streams connects the standard input, output and error of `untrusted` to those of its command.
//
// The command gets pipes, and never the caller's files. Through /proc/self/fd, it could open a file for writing that it was given for
// reading, or read back all that the scorer's program prints.
type streams struct {
	// passed holds the descriptors for the server: the command's three, and the reading ends of its two outputs. The server empties
	// those after `untrusted` has exited, so that a daemon which the command left behind is not killed by SIGPIPE.
	passed [passedCount]int
	// input is nil if the caller's standard input is a pipe, a socket or a device, which is passed as it is.
	input *os.File
	// outputs maps the reading end of a pipe to the file that it is copied to.
	outputs map[*os.File]*os.File
}

const passedCount = 5

func openStreams() (*streams, error) {
	s := &streams{outputs: map[*os.File]*os.File{}}
	var about [3]os.FileInfo
	for i, file := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		var err error
		if about[i], err = file.Stat(); err != nil {
			return nil, err
		}
	}
	if about[0].Mode().IsRegular() || about[0].IsDir() {
		ends, err := newPipe(1)
		if err != nil {
			return nil, err
		}
		s.passed[0], s.input = ends[0], os.NewFile(uintptr(ends[1]), "input")
	}
	for i, to := range []*os.File{os.Stdout, os.Stderr} {
		if to == os.Stderr && os.SameFile(about[1], about[2]) { // One pipe for both keeps their lines in order.
			s.passed[2], s.passed[4] = s.passed[1], s.passed[3]
			break
		}
		ends, err := newPipe(0)
		if err != nil {
			return nil, err
		}
		s.passed[1+i], s.passed[3+i] = ends[1], ends[0]
		s.outputs[os.NewFile(uintptr(ends[0]), "output")] = to
	}
	return s, nil
}

// newPipe returns the reading and the writing end of a pipe. The end with the index ours is non-blocking, so it takes deadlines.
func newPipe(ours int) (ends [2]int, err error) {
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return ends, os.NewSyscallError("pipe", err)
	}
	return ends, unix.SetNonblock(ends[ours], true)
}

// relay starts to copy the streams. Call finish once the command has exited. It passes on the rest of the command's output, without
// waiting for a process that still holds a pipe.
func (s *streams) relay() (finish func() error) {
	done := make(chan error)
	for from, to := range s.outputs {
		go func() { done <- copyOutput(to, from) }()
	}
	finishInput := s.relayInput()
	return func() (err error) {
		finishInput()
		for from := range s.outputs {
			_ = from.SetReadDeadline(time.Now()) // This can't fail on an open pipe.
		}
		for range s.outputs {
			err = errors.Join(err, <-done)
		}
		return err
	}
}

// relayInput copies a file to the command's input. finish then moves the file's offset past just what the command has read.
func (s *streams) relayInput() (finish func()) {
	if s.input == nil {
		return func() {}
	}
	start, _ := os.Stdin.Seek(0, io.SeekCurrent)
	sent := make(chan int64, 1)
	go func() {
		n, _ := io.Copy(s.input, io.NewSectionReader(os.Stdin, start, math.MaxInt64-start)) // The command may stop reading at any time.
		s.input.Close()
		sent <- n
	}()
	return func() {
		_ = s.input.SetWriteDeadline(time.Now()) // This fails if all has been sent.
		n := <-sent
		unread, _ := unix.IoctlGetInt(s.passed[0], unix.TIOCINQ)
		_, _ = os.Stdin.Seek(start+max(0, n-int64(unread)), io.SeekStart)
	}
}

// copyOutput copies until the pipe's deadline, and then what the pipe still holds. If to is a broken pipe, this process dies of SIGPIPE
// as the command would have, and the server then kills the command.
func copyOutput(to io.Writer, from *os.File) error {
	// The wrappers keep io.Copy from using splice, with which Go raises no SIGPIPE.
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		_, _ = io.Copy(io.Discard, from) // Don't leave the command blocked.
		return fmt.Errorf("passing on the command's output: %w", err)
	}
	return pipe.Control(from, func(fd int) error {
		held, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
		rest := make([]byte, held)
		if n, _ := unix.Read(fd, rest); n > 0 {
			_, err := to.Write(rest[:n])
			return err
		}
		return nil
	})
}
