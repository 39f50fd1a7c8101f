//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/daemon"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/termtext"
	"holdco/internal/token"
)

// platformCommands returns the commands that need Linux. clientonly.go has their stubs for other systems.
func platformCommands() []*cobra.Command {
	return []*cobra.Command{serverCommand(), agentCommand(), devCommand(), demoCommand(), runCommand(), mcpCommand()}
}

func serverCommand() *cobra.Command {
	return group("server", "Run one of the servers that hold the cluster's state",
		nodeCommand(pki.Server, "init", "Create a cluster, and serve as its first server"),
		nodeCommand(pki.Server, "join", "Join a cluster as a server, and serve"),
		nodeCommand(pki.Server, "run", "Start a server again"),
		removeServerCommand(),
		recoverCommand(),
	)
}

func agentCommand() *cobra.Command {
	return group("agent", "Run the daemon that gives a host its sandboxes",
		nodeCommand(pki.Agent, "join", "Join a cluster as a host, and serve"),
		nodeCommand(pki.Agent, "run", "Start an agent again"),
	)
}

// nodeCommand returns the init, join or run command of a server or an agent. Each serves until it is stopped.
func nodeCommand(role, verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Long: short + `.

The node remembers its flags in its data folder. Give one again to change it, or
give "` + daemon.Unset + `" to forget --advertise, --driver, --label, --allow-private, --proxy,
--http-cert, --http-key or --http-name.
Stopping a node ends no sandbox.`}
	if verb == "join" {
		cmd.Use = "join TOKEN"
	}
	flags := addNodeFlags(cmd, node.Defaults(role), role)
	var s3 string
	var noServe bool
	if verb != "run" {
		cmd.Flags().BoolVar(&noServe, "no-serve", false, "set the node up and exit, for a service to run it")
	}
	if verb == "init" {
		addBucketFlag(cmd, &s3)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		given, err := flags.given()
		if err != nil {
			return err
		}
		var joinToken token.Token
		if verb == "join" {
			if joinToken, err = join.Parse(args[0], role); err != nil {
				return err
			}
		}
		n, err := daemon.Open(cmp.Or(target(cmd).DataDir, node.DefaultDir(role)), role, given, node.Defaults(role), newLogger(cmd, slog.LevelInfo, flags.verbose))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, n.Close()) }()
		if err := n.UseBucket(cmd.Context(), s3); err != nil {
			return err
		}
		if err := n.Enrol(cmd.Context(), verb, joinToken); err != nil {
			return err
		}
		if noServe {
			return saveWithoutServing(cmd, n)
		}
		return n.Serve(cmd.Context())
	}
	return cmd
}

// saveWithoutServing saves an enrolled node's folder, for `server run` or `agent run` to start it later.
func saveWithoutServing(cmd *cobra.Command, n *daemon.Node) error {
	if err := n.Folder.Save(); err != nil {
		return err
	}
	role := n.Folder.Role
	return show(cmd, map[string]string{"name": n.Settings.Name, "data_dir": n.Folder.Dir}, func(w io.Writer) {
		fmt.Fprintf(w, "Set up the %s %s in %s. Start it with `systemctl enable --now holdco-%[1]s`, or `holdco %[1]s run`.\n",
			role, n.Settings.Name, termtext.Line(n.Folder.Dir))
	})
}

func addBucketFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "s3", "", "keep the cluster's blobs in the S3 bucket at this `URL`, such as https://s3.example.com/BUCKET")
}
