package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/names"
	"holdco/internal/termtext"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
)

// This file has the commands that write a sweep to a study file, and read one in.

func exportStudyFile(cmd *cobra.Command, client *api.Client, name, path string) error {
	if path == "-" {
		if out, ok := cmd.OutOrStdout().(interface{ Fd() uintptr }); ok && term.IsTerminal(int(out.Fd())) {
			return usageerror.Errorf("a study file is no text, and standard output is a terminal; name a file, or pipe it to a program")
		}
		_, err := api.ExportStudy(cmd.Context(), client, name, cmd.OutOrStdout())
		return explainOlderServers(err)
	}
	inTheWay := usageerror.Errorf("%s exists already; name a new file, or - for standard output, or remove that one", path)
	if info, err := os.Lstat(path); err == nil && !isEmptyFile(info) {
		return inTheWay
	}
	interrupt.ExpectCleanup()
	draft, err := os.CreateTemp(filepath.Dir(path), ".holdco-export-")
	if err != nil {
		return fmt.Errorf("can't write %s: %w; name a file in a folder that you may write to", path, cmp.Or(errors.Unwrap(err), err))
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	size, err := api.ExportStudy(cmd.Context(), client, name, draft)
	if err != nil {
		return explainOlderServers(err)
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	if err := moveToNewFile(draft.Name(), path); errors.Is(err, fs.ErrExist) {
		return inTheWay
	} else if err != nil {
		return fmt.Errorf("can't write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return showLine(cmd, map[string]any{"sweep": name, "file": path, "size": size}, "Wrote the sweep %s to %s (%s).", name, path, console.ByteSize(size))
}

// isEmptyFile reports whether a file may be replaced because it holds nothing, as one that mktemp has made.
func isEmptyFile(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Size() == 0 }

// moveToNewFile gives a draft the name path, unless a file with content has that name. The caller removes the draft's own name.
func moveToNewFile(draft, path string) error {
	if os.Link(draft, path) == nil { // Unlike a rename, this can't replace a file that has just appeared. But not every file system has links.
		return nil
	}
	if info, err := os.Lstat(path); err == nil && !isEmptyFile(info) {
		return fs.ErrExist
	}
	return os.Rename(draft, path)
}

func explainOlderServers(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errors.New("a server of this cluster runs a release that has no study files; upgrade every server, and try again")
	}
	return err
}

func importSweepCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Add the sweep of a file that `holdco sweep export` wrote",
		Long: `Add the sweep of a file that "holdco sweep export" wrote, to report, read and score it here.

It adds all of the file or nothing, and starts no worker and no scorer. With - as
FILE, it reads standard input.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("as") {
				if err := names.Check("sweep", name); err != nil {
					return usageerror.Errorf("--as: %w", err)
				}
			}
			file, err := openStudyFile(cmd, args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			return connected(cmd, func(client *api.Client) error {
				s, err := api.ImportStudy(cmd.Context(), client, name, file)
				if code := status.Code(err); code == codes.Unavailable || code == codes.Canceled {
					note(cmd, "The import was cut off, so the cluster has all of the sweep or none of it. `holdco sweep list` shows which.")
				}
				if err != nil {
					return explainOlderServers(err)
				}
				return showLine(cmd, s, "Imported the sweep %s from cluster %s. See it with: holdco sweep report %[1]s", s.Name, s.GetImported().GetClusterId())
			})
		},
	}
	cmd.Flags().StringVar(&name, "as", "", "give the sweep this `name`, in place of its own")
	return cmd
}

func openStudyFile(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	const fix = "give a file that `holdco sweep export` wrote"
	if path == "-" {
		if in, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
			return nil, usageerror.Errorf("standard input is a terminal; %s", fix)
		}
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, usageerror.Errorf("%s is a folder; %s", path, fix)
	}
	file, err := unblock.Open(cmd.Context(), path)
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, usageerror.Errorf("%w; %s", err, fix)
	}
	return file, err
}

// chainName tells a chain from every other. Several sweeps may each have brought a part of the same host's chain.
func chainName(chain *api.Chain) string {
	if sweep := chain.GetImported().GetSweep(); sweep != "" {
		return chain.Host + " (sweep " + sweep + ")"
	}
	return chain.Host
}

// printImportedChains says what `events verify` has proved of the chains that came with sweeps, and what they leave out.
func printImportedChains(w io.Writer, chains []*api.Chain) {
	proved := false
	for _, chain := range chains {
		if from := chain.Imported; from != nil && chain.Problem == "" {
			fmt.Fprintln(w, termtext.Line(fmt.Sprintf("%s came with the sweep %s: %s, the last being %d (%s). Left out, as not the sweep's: %s, in %s.",
				chain.Host, from.Sweep, english.Plural(int(chain.Events), "event", ""), from.LastSeq, from.LastHash,
				english.Plural(int(from.LeftOut), "event", ""), english.Plural(int(from.Stretches), "stretch", "stretches"))))
			proved = true
		}
	}
	if proved {
		fmt.Fprintln(w, "Proved of each intact HOST@CLUSTER: it has exactly the events that CLUSTER signed for at the export, byte for byte and in order.\n"+
			"Not proved: what the events that were left out hold, or that they lead to HEAD. For those you have only that cluster's word.")
	}
}
