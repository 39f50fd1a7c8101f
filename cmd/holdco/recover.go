//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/daemon"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/usageerror"
	"holdco/server"
)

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
