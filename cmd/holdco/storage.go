package main

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/draftfile"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/chunks"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/token"
	"holdco/internal/usageerror"
)

const keyPrefix = "holdco-key1_"

func backupCommand() *cobra.Command {
	return group("backup", "Save a running cluster, and make a new one from that",
		command("save FILE", "Write the cluster's state and blobs to a file", withClient(saveBackup)),
		command("key", "Print the key that encrypts secrets, from a server's data folder", printKey),
		restoreCommand(),
	)
}

func saveBackup(cmd *cobra.Command, client *api.Client, args []string) error {
	cluster, err := client.GetStatus(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	file, err := draftfile.Create(args[0], draftfile.KeepUnlessBackupOf(cluster.GetClusterId()))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // Cleanup does nothing once the file is in place.
	stream, err := client.SaveBackup(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	size, err := io.Copy(file, chunks.Reader(stream.Recv))
	if err == nil {
		err = draftfile.Finish(file, args[0], cmd.ErrOrStderr())
	}
	if err != nil {
		return fmt.Errorf("no backup was written: %w", err)
	}
	return showLine(cmd, map[string]any{"file": args[0], "size": size},
		"Saved %s (%s). To restore its secrets you need what `holdco backup key` prints; keep that elsewhere.", args[0], console.ByteSize(size))
}

// printKey prints the key that encrypts a cluster's secrets. It never guesses between two clusters, because a wrong key would go
// unnoticed until the secrets had to be restored.
func printKey(cmd *cobra.Command, _ []string) error {
	dirs, tokenInUse := []string{node.DefaultDir("dev"), node.DefaultDir(pki.Server)}, os.Getenv("HOLDCO_TOKEN")
	if dir := target(cmd).DataDir; dir != "" {
		dirs = []string{dir}
	} else if saved, err := remote.SavedLogin(); err != nil {
		return err
	} else {
		tokenInUse = cmp.Or(tokenInUse, saved.Token)
	}
	t, tokenErr := token.Parse(tokenInUse)
	var found []string
	var identity *pki.Identity
	for _, dir := range dirs {
		state, err := node.Read(dir)
		if err != nil {
			return err
		}
		if state.Member() && state.Role == pki.Server && (tokenErr != nil || cmd.Flags().Changed("data-dir") || state.Identity.Pin() == t.CA) {
			found, identity = append(found, dir), state.Identity
		}
	}
	switch len(found) {
	case 0:
		return errors.New("the key is in the data folder of this cluster's servers, and no call returns it; run this on a server, with its --data-dir")
	case 2:
		return usageerror.Errorf("%s and %s both hold a cluster; name one with --data-dir", found[0], found[1])
	}
	note(cmd, "The key of cluster %s, from %s:", identity.ClusterID(), found[0])
	key := keyPrefix + hex.EncodeToString(identity.SealKey)
	return showLine(cmd, map[string]string{"key": key, "cluster_id": identity.ClusterID()}, "%s", key)
}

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
