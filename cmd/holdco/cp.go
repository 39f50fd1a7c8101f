package main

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

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/filetree"
	"holdco/internal/usageerror"
)

const (
	// tidyPatience is how long a sandbox has to clear away a copy that was interrupted.
	tidyPatience = 2 * time.Second
	// maxRemarks is how many bytes are kept of what is said about a copy.
	maxRemarks = 8 << 10
)

func copyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp SOURCE DEST",
		Short: "Copy a file or a folder into or out of a sandbox",
		Long: `Copy a file or a folder into or out of a sandbox whose profile permits
operator-shell. Write the sandbox's side as NAME:PATH, where a relative path
starts at /workspace.

If DEST is a folder, the copy goes in it; end SOURCE with /. to copy only what it
holds. Files are replaced and folders merged. Links are never followed, and those
that may lead out of the copy don't leave the sandbox.`,
		Args: takes("SOURCE", "DEST"),
	}
	flags := addJobFlags(cmd)
	maxSize := cmd.Flags().String("max-size", "1GiB", "the most that may come out of the sandbox, as a `size`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, source := splitPlace(args[0])
		to, dest := splitPlace(args[1])
		limit, err := humanize.ParseBytes(*maxSize)
		switch {
		case (from == "") == (to == ""):
			return usageerror.Errorf("write exactly one of SOURCE and DEST as NAME:PATH; put ./ before a local path that has a colon")
		case source == "" || dest == "":
			return usageerror.Errorf("the local path is empty; write . for this folder")
		case err != nil || limit > 1<<60:
			return usageerror.Errorf("--max-size is %.40q; give a size such as 10GiB", *maxSize)
		}
		attach, err := flags.attach(cmp.Or(from, to), nil)
		if err != nil {
			return err
		}
		return connected(cmd, func(client *api.Client) error {
			c := &copier{client: client, attach: attach, source: source, dest: dest}
			if from == "" {
				err = c.inward(cmd.Context())
			} else {
				err = c.outward(cmd.Context(), int64(limit))
			}
			if err != nil {
				return err
			}
			return c.report(cmd, args)
		})
	}
	return cmd
}

// splitPlace returns no sandbox for a local path.
func splitPlace(arg string) (sandbox, path string) {
	if sandbox, path, found := strings.Cut(arg, ":"); found && sandbox != "" && !strings.Contains(sandbox, "/") {
		return sandbox, cmp.Or(path, ".")
	}
	return "", arg
}

// copier is one copy.
type copier struct {
	client       *api.Client
	attach       *api.ExecAttach
	source, dest string
	// ours is what this end has left out or replaced, and theirs what the sandbox has said.
	ours, theirs remarks
}

// name is what the copy is called in a folder. It comes from the command line, never from the sandbox.
func (c *copier) name() string {
	if name := filepath.Base(c.source); filepath.IsLocal(name) {
		return name
	}
	return "."
}

func (c *copier) skip(name, why string) { fmt.Fprintf(&c.ours, "%.200q is left out: %s\n", name, why) }

func (c *copier) replaced(path string) { fmt.Fprintf(&c.ours, "%.200q is replaced\n", path) }

func (c *copier) run(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	exit, err := api.Run(ctx, c.client, api.Command{Attach: c.attach, Stdin: stdin, Stdout: stdout, Stderr: &c.theirs})
	if err == nil && exit != 0 {
		return fmt.Errorf("in %s: %s", c.attach.Sandbox, cmp.Or(strings.TrimSpace(c.theirs.String()), fmt.Sprint("the copy ended with status ", exit)))
	}
	return err
}

// inward ends the archive early if it fails or is interrupted. Killing the other end would leave its part behind.
func (c *copier) inward(ctx context.Context) error {
	c.attach.Copy = &api.Copy{Path: c.dest, Inward: true, Name: c.name()}
	r, w := io.Pipe()
	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	defer context.AfterFunc(ctx, func() {
		w.Close()
		time.AfterFunc(tidyPatience, kill)
	})()
	packed := make(chan error, 1)
	go func() {
		defer w.Close()
		buffered := bufio.NewWriterSize(w, 32<<10)
		err := filetree.Pack(buffered, c.source, c.skip)
		if err == nil {
			err = buffered.Flush()
		}
		packed <- err
	}()
	err := c.run(running, r, nil)
	r.Close()
	if failure := <-packed; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return failure
	} else if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func (c *copier) outward(ctx context.Context, limit int64) error {
	c.attach.Copy = &api.Copy{Path: c.source}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, w := io.Pipe()
	defer r.Close()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.CloseWithError(c.run(ctx, nil, w))
	}()
	err := filetree.Unpack(r, c.dest, c.name(), filetree.Options{MaxBytes: limit, Skip: c.skip, Replaced: c.replaced})
	cancel()
	<-ended
	if errors.Is(err, filetree.ErrTooLarge) {
		return fmt.Errorf("%w of %s, so nothing was copied; raise --max-size", err, byteSize(limit))
	}
	return err
}

func (c *copier) report(cmd *cobra.Command, args []string) error {
	notes := append(c.ours.lines(""), c.theirs.lines("In "+c.attach.Sandbox+", ")...)
	return show(cmd, map[string]any{"source": args[0], "dest": args[1], "notes": notes}, func(io.Writer) {
		for _, line := range notes {
			note(cmd, "%s", line)
		}
	})
}

// remarks keeps the first maxRemarks bytes that are written to it.
type remarks struct {
	text []byte
	cut  bool
}

func (r *remarks) Write(p []byte) (int, error) {
	n := min(len(p), maxRemarks-len(r.text))
	r.text, r.cut = append(r.text, p[:n]...), r.cut || n < len(p)
	return len(p), nil
}

func (r *remarks) String() string {
	if r.cut {
		return string(r.text) + "... and more"
	}
	return string(r.text)
}

func (r *remarks) lines(prefix string) (all []string) {
	for line := range strings.Lines(r.String()) {
		all = append(all, prefix+strings.TrimSuffix(line, "\n"))
	}
	return all
}
