package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/doctor"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/termtext"
)

func doctorCommand() *cobra.Command {
	var fleet, quick bool
	var image string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this host can run, and how to fix what it can't",
		Long: `Say what this host can run, and how to fix what it can't.

Each driver is tried by starting a sandbox. KVM is tried by booting an image: that
of --image, or else the cluster's newest. The status is 0 if any driver works.

With --fleet it reports what the cluster's hosts found of themselves, and runs
a scripted firm on Kubernetes, which takes a minute or more. The status is 0 if
every server is healthy, every host can be reached and can run sandboxes, the
clocks agree, and no such firm failed.`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			interrupt.ExpectCleanup()
			report := doctor.NewReport(cmd.ErrOrStderr())
			if fleet {
				err = connected(cmd, func(client *api.Client) error { return report.CheckFleet(cmd.Context(), client, quick) })
			} else {
				err = report.CheckHost(cmd.Context(), target(cmd), image)
			}
			if err = cmp.Or(cmd.Context().Err(), err); err != nil {
				return err
			}
			if err := show(cmd, report, func(w io.Writer) { printDoctorReport(w, report) }); err != nil || report.OK {
				return err
			}
			return exitError{status: console.ExitFailed}
		},
	}
	cmd.Flags().BoolVar(&fleet, "fleet", false, "examine the cluster, in place of this host")
	cmd.Flags().StringVar(&image, "image", "", "boot this `image`: a folder, or a name in the cluster")
	cmd.Flags().BoolVar(&quick, "quick", false, "with --fleet, run no firm")
	cmd.MarkFlagsMutuallyExclusive("fleet", "image")
	return cmd
}

func printDoctorReport(w io.Writer, report *doctor.Report) {
	const stateWidth = len("unproved")
	width := 0
	for _, f := range report.Checks {
		width = max(width, len(f.Name))
	}
	margin := strings.Repeat(" ", stateWidth+width+4)
	for _, f := range report.Checks {
		fmt.Fprintf(w, "%-*s  %-*s  %s\n", stateWidth, f.State, width, termtext.Line(f.Name), indent(termtext.Block(f.Detail), margin+"| "))
		if f.Fix != "" {
			fmt.Fprintf(w, "%sFix: %s\n", margin, termtext.Line(f.Fix))
		}
	}
	fmt.Fprintf(w, "\nDrivers that work: %s.\n", termtext.Line(cmp.Or(strings.Join(report.Drivers, ", "), "none")))
}
