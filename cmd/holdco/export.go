package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/usageerror"
	"holdco/office/analysis/export"
)

func exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export FIRM [FOLDER]",
		Short: "Write a firm's record, mail, git, drive, trajectories and manifest to a new folder",
		Long: `Write a firm to a new folder, by default FIRM-export: the record as JSON Lines,
mail as mbox, a git bundle, pull requests with their patches, the drive, an ATIF
trajectory for each worker, and the manifest.

The folder appears only once it is whole. It holds what workers wrote, so treat it as untrusted.`,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			folder := filepath.Clean(append(args, args[0]+"-export")[1])
			index, err := exportFirm(cmd, client, args[0], folder)
			if err != nil {
				return err
			}
			for _, caveat := range index.Caveats {
				note(cmd, "%s.", caveat)
			}
			return showLine(cmd, index, "Wrote %d files to %s.", len(index.Files)+1, folder)
		}),
	}
}

func exportFirm(cmd *cobra.Command, client *api.Client, name, folder string) (index *export.Index, err error) {
	err = fillNewFolder(folder, func(root *os.Root) error {
		source, err := export.Fetch(cmd.Context(), client, name)
		if err == nil {
			index, err = export.WriteFolder(cmd.Context(), source, root)
		}
		return err
	})
	return index, err
}

// exportInspectLogs writes a sweep to a new folder, as a log of Inspect's for each cell.
func exportInspectLogs(cmd *cobra.Command, client *api.Client, name, folder string) error {
	if folder == "-" {
		return usageerror.Errorf("Inspect logs are several files, so they can't go to standard output; name a new folder")
	}
	var index *export.InspectIndex
	err := fillNewFolder(filepath.Clean(folder), func(root *os.Root) error {
		sweep, err := export.FetchSweep(cmd.Context(), client, name)
		if err == nil {
			index, err = export.WriteInspect(cmd.Context(), sweep, root)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, caveat := range index.Caveats {
		note(cmd, "%s.", caveat)
	}
	samples := 0
	for _, log := range index.Logs {
		samples += log.Samples
	}
	text := fmt.Sprintf("Wrote %s with %s to %s.", english.Plural(len(index.Logs), "Inspect log", ""), english.Plural(samples, "sample", ""), folder)
	if index.Scripted {
		text += " Those in which a playbook stood in for a model have the tag scripted."
	}
	return showLine(cmd, index, "%s", text)
}

// fillNewFolder makes a folder with what fill writes. The folder appears only once it is whole.
func fillNewFolder(folder string, fill func(*os.Root) error) error {
	if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
		// An empty folder, such as mktemp makes, may be replaced.
		if entries, err := os.ReadDir(folder); err != nil || len(entries) > 0 || folder == "." {
			return fmt.Errorf("%s is in the way; name a new folder, or remove that", folder)
		}
	}
	interrupt.ExpectCleanup()
	draft, err := os.MkdirTemp(filepath.Dir(folder), ".holdco-export-")
	if err != nil {
		return fmt.Errorf("%s can't be made: %w; name one in a folder that you may write to", folder, errors.Unwrap(err))
	}
	defer os.RemoveAll(draft)
	root, err := os.OpenRoot(draft)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := fill(root); err != nil {
		return err
	}
	return syscall.Rename(draft, folder) // os.Rename refuses to replace even an empty folder.
}
