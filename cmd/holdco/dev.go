//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// settlePatience is how long a stopping dev waits for the sandboxes that are being deleted.
const settlePatience = 2 * time.Second

func init() { commands = append(commands, devCommand) }

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a server and an agent in one process, and keep their state",
		Long: `Run a server and an agent in one process, and keep their state.

It listens on loopback, and takes free ports where the default ones are in use.
Unlike a real agent, it runs a sandbox even if this host lacks the boundary or a
limit that the profile asks for; "holdco sandbox list" shows what is in force.`,
		Args: takes(),
	}
	flags := addNodeFlags(cmd, embeddedDefaults(), pki.Server, pki.Agent)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		given, err := flags.given()
		if err != nil {
			return err
		}
		var cluster embedded
		defer func() { err = errors.Join(err, cluster.close()) }()
		dir := cmp.Or(dataDir(cmd), node.DefaultDir("dev"))
		if err := cluster.start(cmd.Context(), embeddedConfig{dir: dir, given: given, hosts: []string{""}, log: flags.logger(cmd, slog.LevelWarn)}); err != nil {
			return err
		}
		cluster.describe(cmd)
		select {
		case err := <-cluster.server.failed:
			return err
		case <-cmd.Context().Done():
		}
		if left := cluster.settle(); left > 0 {
			note(cmd, "%d sandboxes live on, cut off, until `holdco dev` runs again. `holdco firm cancel` and `holdco sandbox rm` end them.", left)
		}
		return nil
	}
	return cmd
}

func (e *embedded) describe(cmd *cobra.Command) {
	s, flag := e.server, ""
	if s.folder.Dir != node.DefaultDir("dev") {
		flag = " --data-dir " + s.folder.Dir
	}
	offered, problems := e.agents[0].drivers.Report()
	var boundaries []string
	for _, d := range offered {
		boundaries = append(boundaries, describeDriver(d))
	}
	printFields(cmd.ErrOrStderr(), []field{
		e.signInLink(), {"Data", s.folder.Dir}, {"API", s.ports.HTTPURL() + "/v1/"}, {"Sites", "http://" + node.Local(s.ports.Site) + "/"},
		{"Boundary", strings.Join(boundaries, "; ")}, {"No Firecracker", problems["firecracker"]}, {"No QEMU", problems["qemu"]},
	})
	note(cmd, "Holdco is ready. In another terminal: holdco firm start FILE --wait%s", flag)
}

// settle gives the sandboxes that are being deleted a moment to go, and returns how many are left.
func (e *embedded) settle() (left int) {
	ctx, cancel := context.WithTimeout(context.Background(), settlePatience)
	defer cancel()
	for {
		reply, err := e.client.ListSandboxes(ctx, &emptypb.Empty{})
		if err != nil {
			return left
		}
		states := map[string]int{}
		for _, sandbox := range reply.GetSandboxes() {
			states[sandbox.GetState()]++
		}
		left = states[wire.Starting] + states[wire.Running] + states[wire.Paused] + states[wire.Deleting]
		if states[wire.Deleting] == 0 || pause(ctx, 50*time.Millisecond) != nil {
			return left
		}
	}
}
