//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"holdco/blobstore/bucket"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/termtext"
	"holdco/internal/token"
	"holdco/internal/usageerror"
	"holdco/server"
)

func init() { commands = append(commands, serverCommand, agentCommand) }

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

// nodeCommand is init, join or run, each of which then serves until it is stopped.
func nodeCommand(role, verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Args: takes(), Long: short + `.

The node remembers its flags in its data folder. Give one again to change it, or
give "` + unset + `" to forget --advertise, --driver, --label, --allow-private, --proxy,
--http-cert, --http-key or --http-name.
Stopping a node ends no sandbox.`}
	if verb == "join" {
		cmd.Use, cmd.Args = "join TOKEN", takes("TOKEN")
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
		var invitation *token.Token
		if verb == "join" {
			t, err := join.Parse(args[0], role)
			if err != nil {
				return err
			}
			invitation = &t
		}
		n, err := openNode(cmp.Or(dataDir(cmd), node.DefaultDir(role)), role, given, node.Defaults(role), flags.logger(cmd, slog.LevelInfo))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, n.close()) }()
		if err := n.useBucket(cmd, s3); err != nil {
			return err
		}
		if err := n.enrol(cmd, verb, invitation); err != nil {
			return err
		}
		if noServe {
			return n.handOver(cmd)
		}
		return n.serve(cmd)
	}
	return cmd
}

// enrol gets the node ready to serve, as a member of a cluster.
func (n *localNode) enrol(cmd *cobra.Command, verb string, invitation *token.Token) error {
	role, servers := n.folder.Role, n.folder.Servers
	if invitation != nil {
		servers = invitation.Servers
	} else if verb == "run" && !n.folder.Member() {
		start := map[string]string{pki.Server: "`holdco server init` or ", pki.Agent: ""}[role]
		return fmt.Errorf("%s belongs to no cluster; pass this %s's --data-dir, or start it the first time with %s`holdco %[2]s join TOKEN`", n.folder.Dir, role, start)
	}
	if invitation == nil && n.folder.Lapsed() {
		return errors.New("this host's certificate expired while it was away; run `holdco agent join TOKEN` on the same --data-dir, with a new token")
	}
	if err := n.bind(servers); err != nil {
		return err
	}
	if role == pki.Agent {
		if err := n.probe(cmd.Context(), false); err != nil {
			return err
		}
	}
	switch verb {
	case "init":
		return server.Init(n.folder, n.address)
	case "join":
		return join.Cluster(cmd.Context(), n.folder, *invitation)
	}
	return nil
}

// handOver leaves the node for `run` to start.
func (n *localNode) handOver(cmd *cobra.Command) error {
	if err := n.folder.Save(); err != nil {
		return err
	}
	role := n.folder.Role
	return show(cmd, map[string]string{"name": n.settings.Name, "data_dir": n.folder.Dir}, func(w io.Writer) {
		fmt.Fprintf(w, "Set up the %s %s in %s. Start it with `systemctl enable --now holdco-%[1]s`, or `holdco %[1]s run`.\n",
			role, n.settings.Name, termtext.Line(n.folder.Dir))
	})
}

// tellSystemd reports that the node has started. That can't wait for a leader, or else one server's boot would wait for another's.
func tellSystemd() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "READY=1")
	return errors.Join(err, conn.Close())
}

func (n *localNode) serve(cmd *cobra.Command) (err error) {
	if n.folder.Role == pki.Server {
		if err := n.saveServer(); err != nil { // commands find the ports there
			return err
		}
	}
	if err := tellSystemd(); err != nil {
		n.log.Warn("systemd was not told of the start", "cause", err)
	}
	ctx := cmd.Context()
	facts := []any{"listen", n.ports.TLS.Addr().String(), "advertise", n.address, "http", n.ports.HTTP.Addr().String(), "data_dir", n.folder.Dir}
	if n.folder.Role == pki.Server {
		facts = append(facts, "site", n.ports.Site.Addr().String())
		server.PaceCollector()
		err = n.runServer(ctx)
	} else {
		facts = append(facts, "drivers", n.driverList())
		err = n.runAgent(ctx, false)
	}
	if ctx.Err() == nil {
		if err != nil {
			return err
		}
		n.log.Info("ready", facts...)
	}
	select {
	case err := <-n.failed:
		return err
	case <-ctx.Done():
	}
	n.log.Info("stopping; if no leader answers, this takes some seconds")
	return nil
}

// driverList names the drivers that work so far, and logs why the others don't.
func (n *localNode) driverList() (names []string) {
	offered, problems := n.drivers.Report()
	for _, d := range offered {
		names = append(names, d.GetName())
	}
	for name, problem := range problems {
		n.log.Info("a driver is not on offer", "driver", name, "cause", problem)
	}
	return names
}

func addBucketFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "s3", "", "keep the cluster's blobs in the S3 bucket at this `URL`, such as https://s3.example.com/BUCKET")
}

// useBucket tries a new cluster's bucket, if it has one, before anything depends on it.
func (n *localNode) useBucket(cmd *cobra.Command, url string) error {
	if url == "" {
		return nil
	}
	remote, err := bucket.Open(url, "new-cluster")
	if err != nil {
		return usageerror.Errorf("--s3: %w", err)
	}
	n.folder.Bucket = url
	return remote.Check(cmd.Context())
}
