// Package sandboxcopy is the client's end of `holdco sandbox cp`. It runs on a user's machine, and streams a tar archive
// to or from a holdco-guest process in the sandbox, which it does not trust.
package sandboxcopy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/filetree"
)

const (
	// cleanupTimeout is how long a sandbox gets to remove the files of an interrupted copy.
	cleanupTimeout = 2 * time.Second
	// maxNotes limits the bytes of messages about skipped or replaced files, for this machine and for the sandbox separately.
	maxNotes = 8 << 10
)

// Copy is one copy between this machine and the sandbox that Attach names. Call either In or Out.
type Copy struct {
	Client       *api.Client
	Attach       *api.ExecAttach
	Source, Dest string

	// These hold messages about the files that were left out or replaced, on this machine and in the sandbox.
	localNotes, sandboxNotes noteBuffer
}

// name returns the name that the copy gets when Dest is a folder. The name comes from the command line, never from the sandbox.
func (c *Copy) name() string {
	if name := filepath.Base(c.Source); filepath.IsLocal(name) {
		return name
	}
	return "."
}

func (c *Copy) skip(name, why string) {
	fmt.Fprintf(&c.localNotes, "%.200q is left out: %s\n", name, why)
}

func (c *Copy) replaced(path string) { fmt.Fprintf(&c.localNotes, "%.200q is replaced\n", path) }

func (c *Copy) run(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	exit, err := api.Run(ctx, c.Client, api.Command{Attach: c.Attach, Stdin: stdin, Stdout: stdout, Stderr: &c.sandboxNotes})
	if err == nil && exit != 0 {
		return fmt.Errorf("in %s: %s", c.Attach.Sandbox, cmp.Or(strings.TrimSpace(c.sandboxNotes.String()), fmt.Sprint("the copy ended with status ", exit)))
	}
	return err
}

// In copies into the sandbox. After a failure or an interruption, it closes the tar stream early, which makes the process in the
// sandbox remove the partial copy. Killing that process at once would leave the partial copy behind.
func (c *Copy) In(ctx context.Context) error {
	c.Attach.Copy = &api.Copy{Path: c.Dest, Inward: true, Name: c.name()}
	r, w := io.Pipe()
	runCtx, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	defer context.AfterFunc(ctx, func() {
		w.Close()
		time.AfterFunc(cleanupTimeout, kill)
	})()
	packed := make(chan error, 1)
	go func() {
		defer w.Close()
		buffered := bufio.NewWriterSize(w, 32<<10)
		err := filetree.Pack(buffered, c.Source, c.skip)
		if err == nil {
			err = buffered.Flush()
		}
		packed <- err
	}()
	err := c.run(runCtx, r, nil)
	r.Close()
	if failure := <-packed; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return failure
	} else if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// Out copies up to limit bytes out of the sandbox.
func (c *Copy) Out(ctx context.Context, limit int64) error {
	c.Attach.Copy = &api.Copy{Path: c.Source}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, w := io.Pipe()
	defer r.Close()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.CloseWithError(c.run(ctx, nil, w))
	}()
	err := filetree.Unpack(r, c.Dest, c.name(), filetree.Options{MaxBytes: limit, Skip: c.skip, Replaced: c.replaced})
	cancel()
	<-ended
	if errors.Is(err, filetree.ErrTooLarge) {
		return fmt.Errorf("%w of %s, so nothing was copied; raise --max-size", err, console.ByteSize(limit))
	}
	return err
}

// Notes returns a line for each file that was left out or replaced, at either end.
func (c *Copy) Notes() []string {
	return append(c.localNotes.lines(""), c.sandboxNotes.lines("In "+c.Attach.Sandbox+", ")...)
}

// noteBuffer keeps the first maxNotes bytes that are written to it.
type noteBuffer struct {
	text []byte
	cut  bool
}

func (b *noteBuffer) Write(p []byte) (int, error) {
	n := min(len(p), maxNotes-len(b.text))
	b.text, b.cut = append(b.text, p[:n]...), b.cut || n < len(p)
	return len(p), nil
}

func (b *noteBuffer) String() string {
	if b.cut {
		return string(b.text) + "... and more"
	}
	return string(b.text)
}

func (b *noteBuffer) lines(prefix string) (all []string) {
	for line := range strings.Lines(b.String()) {
		all = append(all, prefix+strings.TrimSuffix(line, "\n"))
	}
	return all
}
