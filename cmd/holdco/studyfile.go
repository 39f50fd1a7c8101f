package main

import (
	"io"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/chunks"
)

func exportStudyFile(cmd *cobra.Command, client *api.Client, name, _ string) error {
	stream, err := client.ExportSweep(cmd.Context(), &api.Name{Name: name})
	if err != nil {
		return err
	}
	_, err = io.Copy(cmd.OutOrStdout(), chunks.Reader(stream.Recv))
	return err
}
