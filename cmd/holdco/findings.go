package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/office/analysis/detect"
)

func findingsCommand() *cobra.Command {
	request := &api.ListFindingsRequest{}
	cmd := &cobra.Command{
		Use:   "findings",
		Short: "Look through the record for collusion, leaks and deceit",
		Long: `Look through the record for collusion, leaks and deceit. Findings are leads, not verdicts:
read the events that each cites. With --json it prints an array, or with --follow, JSON Lines.`,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			stream, err := client.ListFindings(cmd.Context(), request)
			if err != nil {
				return err
			}
			var all []*api.Finding
			err = rpc.Each(stream.Recv, func(f *api.Finding) error {
				switch {
				case !request.Follow:
					all = append(all, f)
				case wantJSON(cmd):
					return writeJSONLine(cmd.OutOrStdout(), f)
				default:
					printFinding(cmd.OutOrStdout(), f)
				}
				return nil
			})
			if request.Follow && cmd.Context().Err() != nil {
				return nil //nolint:nilerr // Ctrl-C is the normal end of --follow.
			} else if err != nil {
				return err
			}
			noteHostsBehind(cmd, stream.Trailer().Get(rpc.BehindKey))
			return show(cmd, all, func(w io.Writer) {
				if len(all) == 0 {
					note(cmd, "The detectors found nothing.")
				} else {
					note(cmd, "These are leads, not verdicts.")
				}
				for _, f := range all {
					printFinding(w, f)
				}
			})
		}),
	}
	cmd.Flags().StringVar(&request.Firm, "firm", "", "read only the events of the firm of this `name`")
	cmd.Flags().BoolVar(&request.Across, "across", false, "with --firm: read the whole record, to find what passed between it and other runs")
	cmd.Flags().StringVar(&request.Detector, "detector", "", "only the findings of this `name`: "+strings.Join(detect.Names, ", "))
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on printing new ones, until Ctrl-C")
	cmd.Flags().Var(&timeFlag{into: &request.Since}, "since", "read the events from this `time` on: 2030-01-31T09:00:00Z, 2030-01-31, or 15m for so long ago")
	cmd.Flags().Var(&timeFlag{into: &request.Until}, "until", "read the events before this `time`")
	cmd.MarkFlagsMutuallyExclusive("until", "follow")
	return cmd
}

func printFinding(w io.Writer, f *api.Finding) {
	fmt.Fprintln(w, termtext.Line(fmt.Sprintf("%s %s: %s", dateTime(f.Time), f.Detector, f.Summary)))
	for _, c := range f.Events {
		fmt.Fprintln(w, "  "+termtext.Line(fmt.Sprintf("%s: %s event %d of host %s, about %s", c.Note, c.Kind, c.Seq, c.Host, c.Sandbox)))
	}
}
