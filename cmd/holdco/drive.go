package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
)

func driveCommand() *cobra.Command {
	var version int32
	cmd := &cobra.Command{
		Use:   "drive FIRM [SPACE/NAME]",
		Short: "List a firm's drive, or print one of its files",
		Long: `List every version of every file on a firm's drive, or print one file.

A file or a pipe gets the bytes as they are. On a terminal, control characters
are spelled out. With --json, it prints the file's entry instead of its content.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && version != 0 {
				return errors.New("--version goes with a file's SPACE/NAME")
			}
			return argsFromUsage(cmd, args)
		},
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			reply, err := client.ListDrive(cmd.Context(), &api.Name{Name: args[0]})
			if err != nil {
				return err
			}
			if len(args) == 1 {
				return showList(cmd, reply.Files, "The drive is empty.", "FILE VERSION SIZE AUTHOR PUBLISHED NOTE", func(f *api.DriveFile) []string {
					return []string{f.Path, fmt.Sprint(f.Version), console.ByteSize(f.Blob.GetSize()), f.Author, dateTime(f.Time), f.Note}
				})
			}
			file, err := pickFile(reply.Files, args[1], version)
			if err != nil {
				return fmt.Errorf("%w; `holdco firm drive %s` lists what there is", err, args[0])
			}
			return printFile(cmd, client, file)
		}),
	}
	cmd.Flags().Int32Var(&version, "version", 0, "the `number` of the version to print (default the newest)")
	return cmd
}

func pickFile(files []*api.DriveFile, path string, version int32) (*api.DriveFile, error) {
	var newest *api.DriveFile
	for _, file := range files {
		if file.Path == path && file.Version == version {
			return file, nil
		} else if file.Path == path && file.Version > newest.GetVersion() {
			newest = file
		}
	}
	switch {
	case newest == nil:
		return nil, fmt.Errorf("the drive has no file %.200q", path)
	case version != 0:
		return nil, fmt.Errorf("%q has no version %d", path, version)
	}
	return newest, nil
}

func printFile(cmd *cobra.Command, client *api.Client, file *api.DriveFile) error {
	if wantJSON(cmd) {
		return writeJSON(cmd.OutOrStdout(), file)
	}
	content, err := api.Download(cmd.Context(), client, file.Blob)
	if err != nil {
		return err
	}
	out, flush := untrusted(cmd.OutOrStdout())
	_, err = io.Copy(out, content)
	return cmp.Or(err, flush())
}
