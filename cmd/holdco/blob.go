package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
)

func blobCommand() *cobra.Command {
	return group("blob", "Look after stored files, images, checkpoints and events",
		command("check", "Have each server read its blobs, mend its copies, and delete those that nothing needs",
			callWithNoArgs((*api.Client).CheckBlobs, showBlobReports)))
}

func showBlobReports(cmd *cobra.Command, reply *api.CheckBlobsResponse) error {
	err := show(cmd, reply.Servers, func(w io.Writer) {
		printTable(w, reply.Servers, "SERVER BLOBS SIZE REPAIRED REMOVED LOST", func(r *api.BlobReport) []string {
			return []string{r.Server, fmt.Sprint(r.Blobs), console.ByteSize(r.Bytes), fmt.Sprint(r.Repaired), fmt.Sprint(r.Removed), fmt.Sprint(len(r.Lost))}
		})
	})
	for _, r := range reply.Servers {
		if len(r.Lost) > 0 {
			err = errors.Join(err, fmt.Errorf("server %s can get no good copy of %s; put it back from a backup, as docs/recovery.md shows", r.Server, r.Lost[0]))
		} else if r.Problem != "" {
			err = errors.Join(err, fmt.Errorf("server %s was not checked: %s", r.Server, r.Problem))
		}
	}
	return err
}
