package main

import (
	"cmp"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/sandboxcopy"
	"holdco/internal/usageerror"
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
	}
	flags := addExecFlags(cmd)
	maxSize := cmd.Flags().String("max-size", "1GiB", "the most that may come out of the sandbox, as a `size`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, source := splitSandboxPath(args[0])
		to, dest := splitSandboxPath(args[1])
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
			c := &sandboxcopy.Copy{Client: client, Attach: attach, Source: source, Dest: dest}
			if from == "" {
				err = c.In(cmd.Context())
			} else {
				err = c.Out(cmd.Context(), int64(limit))
			}
			if err != nil {
				return err
			}
			return show(cmd, map[string]any{"source": args[0], "dest": args[1], "notes": c.Notes()}, func(io.Writer) {
				for _, line := range c.Notes() {
					note(cmd, "%s", line)
				}
			})
		})
	}
	return cmd
}

// splitSandboxPath splits an argument of the form NAME:PATH. The sandbox is "" for a local path.
func splitSandboxPath(arg string) (sandbox, path string) {
	if sandbox, path, found := strings.Cut(arg, ":"); found && sandbox != "" && !strings.Contains(sandbox, "/") {
		return sandbox, cmp.Or(path, ".")
	}
	return "", arg
}
