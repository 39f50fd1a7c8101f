//go:build linux

package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/drivers"
	"holdco/cmd/holdco/internal/localcluster"
	"holdco/internal/node"
	"holdco/internal/pki"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a server and an agent in one process, and keep their state",
		Long: `Run a server and an agent in one process, and keep their state.

It listens on loopback, and takes free ports where the default ones are in use.
Unlike a real agent, it runs a sandbox even if this host lacks the boundary or a
limit that the profile asks for; "holdco sandbox list" shows what is in force.`,
	}
	flags := addNodeFlags(cmd, localcluster.Defaults(), pki.Server, pki.Agent)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		given, err := flags.given()
		if err != nil {
			return err
		}
		var cluster localcluster.Cluster
		defer func() { err = errors.Join(err, cluster.Close()) }()
		config := localcluster.Config{Dir: cmp.Or(target(cmd).DataDir, node.DefaultDir("dev")), Settings: given, Hosts: []string{""},
			Log: newLogger(cmd, slog.LevelWarn, flags.verbose)}
		if err := cluster.Start(cmd.Context(), config); err != nil {
			return err
		}
		printDevCluster(cmd, &cluster)
		select {
		case err := <-cluster.Server.Failed:
			return err
		case <-cmd.Context().Done():
		}
		if left := cluster.AwaitDeletions(); left > 0 {
			note(cmd, "%d sandboxes live on, cut off, until `holdco dev` runs again. `holdco firm cancel` and `holdco sandbox rm` end them.", left)
		}
		return nil
	}
	return cmd
}

func printDevCluster(cmd *cobra.Command, cluster *localcluster.Cluster) {
	s, flag := cluster.Server, ""
	if s.Folder.Dir != node.DefaultDir("dev") {
		flag = " --data-dir " + s.Folder.Dir
	}
	offered, problems := cluster.Agents[0].Drivers.Report()
	var boundaries []string
	for _, d := range offered {
		boundaries = append(boundaries, drivers.Describe(d))
	}
	printFields(cmd.ErrOrStderr(), []field{
		{"UI", cluster.SignInLink()}, {"Data", s.Folder.Dir}, {"API", s.Ports.HTTPURL() + "/v1/"}, {"Sites", "http://" + node.Local(s.Ports.Site) + "/"},
		{"Boundary", strings.Join(boundaries, "; ")}, {"No Firecracker", problems["firecracker"]}, {"No QEMU", problems["qemu"]},
	})
	note(cmd, "Holdco is ready. In another terminal: holdco firm start FILE --wait%s", flag)
}
