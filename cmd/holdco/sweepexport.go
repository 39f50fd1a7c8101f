package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/usageerror"
)

// sweepFormats holds, for each value of `sweep export --format`, the function that writes the named sweep to a path.
var sweepFormats = map[string]func(cmd *cobra.Command, client *api.Client, name, path string) error{
	"holdco":  exportStudyFile,
	"inspect": exportInspectLogs,
}

func exportSweepCommand() *cobra.Command {
	var format string
	formats := strings.Join(slices.Sorted(maps.Keys(sweepFormats)), " or ")
	cmd := &cobra.Command{
		Use:   "export SWEEP FILE",
		Short: "Write a sweep that has ended to one file, which another cluster can import",
		Long: `Write a sweep that has ended to one file, which another cluster can import.

The file has the sweep's inputs, runs and scores, and their part of the record.
It appears only once it is whole, and replaces no other file. With - as FILE, it
goes to standard output.

With --format inspect, FILE is a new folder. It gets a log for each cell, which
Inspect and Inspect Scout read, with the runs that have ended so far.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			write := sweepFormats[format]
			if write == nil {
				return usageerror.Errorf("--format is %s, not %.40q", formats, format)
			}
			return connected(cmd, func(client *api.Client) error { return write(cmd, client, args[0], args[1]) })
		},
	}
	cmd.Flags().StringVar(&format, "format", "holdco", "the `form` to write: "+formats)
	return cmd
}
