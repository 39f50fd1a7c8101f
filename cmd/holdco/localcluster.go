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

	"holdco/cmd/holdco/internal/demo"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/cmd/holdco/internal/localcluster"
	"holdco/internal/drivertable"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/office/spec"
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
	boundaries := textsOf(offered, drivers.Describe)
	printFields(cmd.ErrOrStderr(), []field{
		{"UI", cluster.SignInLink()}, {"Data", s.Folder.Dir}, {"API", s.Ports.HTTPURL() + "/v1/"}, {"Sites", "http://" + node.Local(s.Ports.Site) + "/"},
		{"Boundary", strings.Join(boundaries, "; ")}, {"No Firecracker", problems["firecracker"]}, {"No QEMU", problems["qemu"]},
	})
	note(cmd, "Holdco is ready. In another terminal: holdco firm start FILE --wait%s", flag)
}

func demoCommand() *cobra.Command {
	d := &demo.Demo{}
	var exit, verbose bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a scripted firm build and ship a news site, with no API key",
		Long: `Watch a scripted firm build and ship a news site, with no API key.

It starts a server and two agents on loopback. A playbook stands in for the
model; the sandboxes, the policy, the shell commands and git are real. The site
stays up until Ctrl-C, which deletes everything, unless --data-dir is given.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d.Stderr, d.Log = cmd.ErrOrStderr(), newLogger(cmd, slog.LevelWarn, verbose)
			return runDemo(cmd, d, exit)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&d.Firms, "firms", 1, "how many firms to run at once, up to 50")
	flags.StringVar(&d.Scenario, "scenario", "", "a scenario's `name`: "+strings.Join(spec.ScenarioNames(), ", "))
	flags.StringVar(&d.Settings.Driver, "driver", "namespace", "the `driver`: "+strings.Join(drivertable.Names, ", "))
	flags.StringVar(&d.Image, "image", "", "for firecracker and qemu, the `folder` that \"holdco image build debian --output\" made")
	flags.StringVar(&d.Settings.Site, "site", "", "the `address` for product sites (default 127.0.0.1:8080, or a free port)")
	flags.BoolVar(&exit, "exit", false, "stop when the firms have ended; the status is 0 only if each met its goal")
	flags.BoolVarP(&verbose, "verbose", "v", false, "log more")
	return cmd
}

func runDemo(cmd *cobra.Command, d *demo.Demo, exit bool) (err error) {
	ctx := cmd.Context()
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := d.Start(ctx, target(cmd)); err != nil {
		return err
	}
	var link string
	if !exit {
		link = d.SignInLink()
	}
	// With an image, the driver is a VM driver. The agent can't be asked, since it lists such a driver only after a trial boot.
	boundary := drivers.DescribeIsolation("vm")
	if d.Image == "" {
		offered, _ := d.Agents[0].Drivers.Report()
		boundary = drivers.Describe(offered[0])
	}
	printFields(d.Stderr, []field{
		{"Cluster", "one server, and agents a and b, all on this machine"}, {"Model", scriptedNotice}, {"Boundary", boundary}, {"UI", link},
	})
	note(cmd, "")
	firms, err := d.RunFirms(ctx)
	if err != nil {
		return err
	}
	err = show(cmd, map[string]any{"firms": firms}, func(w io.Writer) {
		for _, firm := range firms {
			fmt.Fprintln(w)
			printFirm(w, firm)
		}
	})
	if err == nil {
		err = d.Verify(ctx, firms)
	}
	if !exit && ctx.Err() == nil {
		note(cmd, "The UI plays the run back: %s", link)
		note(cmd, "The site stays up until Ctrl-C. Meanwhile, try: holdco firm mail %s --data-dir %s", firms[0].GetName(), d.Dir)
		<-ctx.Done()
	}
	return err
}
