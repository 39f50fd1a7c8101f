//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/daemon"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/termtext"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
	"holdco/office/service"
	"holdco/server"
)

func restoreCommand() *cobra.Command {
	var keyFile, s3 string
	var withoutSecrets bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make an empty data folder the first server of a new cluster, from a backup",
		Long: `Make an empty data folder the first server of a new cluster, from a backup.

If the backup has secrets, it asks for their key, on standard input. Afterwards,
start the server with "holdco server run", and join hosts with new tokens.`,
	}
	flags := addNodeFlags(cmd, node.Defaults(pki.Server), pki.Server)
	addBucketFlag(cmd, &s3)
	cmd.Flags().StringVar(&keyFile, "key-file", "", "read the key from this `file`")
	cmd.Flags().BoolVar(&withoutSecrets, "without-secrets", false, "leave out the secrets, and so need no key")
	cmd.MarkFlagsMutuallyExclusive("key-file", "without-secrets")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given, err := flags.given()
		if err != nil {
			return err
		}
		file, err := unblock.Open(cmd.Context(), args[0])
		if errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			return usageerror.Errorf("%w; give a file that `holdco backup save` wrote", err)
		}
		defer file.Close()
		ask := func() ([]byte, error) {
			if withoutSecrets {
				return nil, nil
			}
			return readKey(cmd, keyFile)
		}
		return withStoppedServer(cmd, given, func(n *daemon.Node) error {
			if err := n.UseBucket(cmd.Context(), s3); err != nil {
				return err
			}
			if err := server.Restore(cmd.Context(), n.Folder, n.Address, bufio.NewReaderSize(file, 1<<20), ask, service.RenewPasswords); err != nil {
				// A signal cuts the reading short, which Restore would wrongly report as a damaged backup.
				return cmp.Or(cmd.Context().Err(), err)
			}
			return show(cmd, map[string]string{"data_dir": n.Folder.Dir, "cluster_id": n.Folder.Identity.ClusterID()}, func(w io.Writer) {
				fmt.Fprintf(w, "Restored. Start it with `holdco server run --data-dir %s`, and join hosts with new tokens.\n", termtext.Line(n.Folder.Dir))
				fmt.Fprintln(w, "It has a key of its own, so keep what `holdco backup key` prints for its backups.")
			})
		})
	}
	return cmd
}

func readKey(cmd *cobra.Command, path string) ([]byte, error) {
	var text []byte
	var err error
	if path != "" {
		text, err = unblock.Call(cmd.Context(), func() ([]byte, error) { return os.ReadFile(path) })
	} else {
		text, err = readHidden(cmd, "The key that `holdco backup key` printed: ", 4<<10)
	}
	digits, marked := strings.CutPrefix(strings.Trim(string(text), " \t\r\n\ufeff"), keyPrefix)
	key, malformed := hex.DecodeString(digits)
	if err == nil && (!marked || malformed != nil || len(key) == 0) {
		err = errors.New("the backup's secrets need the key that `holdco backup key` prints on a server of its cluster; " +
			"give that on standard input or with --key-file, or pass --without-secrets")
	}
	return key, err
}

func recoverCommand() *cobra.Command {
	var sure bool
	cmd := &cobra.Command{
		Use:   "recover --force",
		Short: "Make this stopped server the only one, after most are lost for good",
		Long: `Make this stopped server the only one, after most are lost for good.

Changes that never reached this server are lost, and the others are locked out.
They must never start again from their data folders, or there are two clusters.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !sure {
				return usageerror.Errorf("this can lose changes, and locks out every other server; copy the data folder, and then pass --force")
			}
			return withStoppedServer(cmd, node.Settings{}, func(n *daemon.Node) error {
				dropped, err := server.Recover(n.Folder, n.Address)
				if err != nil {
					return err
				}
				return show(cmd, map[string]any{"server": n.Settings.Name, "removed": dropped}, func(w io.Writer) {
					fmt.Fprintf(w, "%s is now the only server; locked out: %s.\nStart it with `holdco server run`, and then run `holdco blob check`.\n",
						n.Settings.Name, cmp.Or(strings.Join(dropped, ", "), "none"))
				})
			})
		},
	}
	cmd.Flags().BoolVar(&sure, "force", false, "go ahead")
	return cmd
}

// withStoppedServer locks the data folder of a server that is not running, and calls work.
func withStoppedServer(cmd *cobra.Command, given node.Settings, work func(*daemon.Node) error) (err error) {
	n, err := daemon.Open(cmp.Or(target(cmd).DataDir, node.DefaultDir(pki.Server)), pki.Server, given, node.Defaults(pki.Server), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	// No port is bound, so the address is a guess, which the server corrects when it starts.
	n.Address = cmp.Or(n.Folder.Local, "127.0.0.1:7400")
	return work(n)
}
