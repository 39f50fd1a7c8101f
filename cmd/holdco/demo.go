//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/demo"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/internal/drivertable"
	"holdco/office/spec"
)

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
	boundary := drivers.DescribeIsolation("vm") // A VM driver is not on offer until it has booted the image.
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
