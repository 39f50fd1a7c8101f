package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/interrupt"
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

func exportFirm(cmd *cobra.Command, client *api.Client, name, folder string) (*export.Index, error) {
	if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
		// An empty folder, such as mktemp makes, may be replaced.
		if entries, err := os.ReadDir(folder); err != nil || len(entries) > 0 || folder == "." {
			return nil, fmt.Errorf("%s is in the way; name a new folder, or remove that", folder)
		}
	}
	interrupt.ExpectCleanup()
	draft, err := os.MkdirTemp(filepath.Dir(folder), ".holdco-export-")
	if err != nil {
		return nil, fmt.Errorf("%s can't be made: %w; name one in a folder that you may write to", folder, errors.Unwrap(err))
	}
	defer os.RemoveAll(draft)
	root, err := os.OpenRoot(draft)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	source, err := export.Fetch(cmd.Context(), client, name)
	if err != nil {
		return nil, err
	}
	index, err := export.WriteFolder(cmd.Context(), source, root)
	if err != nil {
		return nil, err
	}
	return index, syscall.Rename(draft, folder) // os.Rename refuses to replace even an empty folder.
}
