package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/apijson"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/office/analysis/detect"
)

func eventsCommand() *cobra.Command {
	request := &api.ListEventsRequest{}
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Print the record: what hosts saw and decided",
		Long:  "Print the record: what hosts saw and decided. With --json it prints JSON Lines.",
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			stream, err := client.ListEvents(cmd.Context(), request)
			if err != nil {
				return err
			}
			err = rpc.Each(stream.Recv, func(event *api.Event) error {
				if wantJSON(cmd) {
					return writeJSONLine(cmd.OutOrStdout(), event)
				}
				return printEvent(cmd.OutOrStdout(), event)
			})
			if err == nil {
				noteHostsBehind(cmd, stream.Trailer().Get(rpc.BehindKey))
			}
			if request.Follow && cmd.Context().Err() != nil {
				return nil //nolint:nilerr // Ctrl-C is the normal end of --follow.
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&request.Firm, "firm", "", "only those of the firm of this `name`")
	cmd.Flags().BoolVar(&request.WithDeleted, "with-deleted", false, "also those of deleted firms that had the same name")
	cmd.Flags().StringVar(&request.Sandbox, "sandbox", "", "only those of the sandbox of this `name`")
	cmd.Flags().StringVar(&request.Kind, "kind", "", "only those of this `kind`, such as dns, net, http or model")
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on printing new ones, until Ctrl-C")
	cmd.Flags().Var(&timeFlag{into: &request.Since}, "since", "only those from this `time` on: 2030-01-31T09:00:00Z, 2030-01-31, or 15m for so long ago")
	cmd.Flags().Var(&timeFlag{into: &request.Until}, "until", "only those before this `time`")
	cmd.MarkFlagsMutuallyExclusive("until", "follow")
	cmd.AddCommand(command("verify", "Check each host's hash chain, and list where events are missing", callWithNoArgs((*api.Client).VerifyEvents, showChains)))
	return cmd
}

// noteHostsBehind warns that the named hosts may have events that they have not yet sent to the servers.
func noteHostsBehind(cmd *cobra.Command, hosts []string) {
	if len(hosts) > 0 {
		note(cmd, "These hosts did not answer, so their latest events may be missing: %s", strings.Join(hosts, ", "))
	}
}

func showChains(cmd *cobra.Command, reply *api.VerifyEventsResponse) error {
	err := show(cmd, reply.Chains, func(w io.Writer) {
		printTable(w, reply.Chains, "HOST EVENTS INTACT GAPS HEAD", func(c *api.Chain) []string {
			return []string{chainName(c), fmt.Sprint(c.Events), yesNo(c.Problem == ""), fmt.Sprint(len(c.Gaps)), c.Head}
		})
		for _, chain := range reply.Chains {
			for _, gap := range chain.Gaps {
				fmt.Fprintln(w, termtext.Line("A gap on "+chainName(chain)+", "+gap))
			}
		}
		printImportedChains(w, reply.Chains)
	})
	for _, chain := range reply.Chains {
		if chain.Problem != "" {
			err = errors.Join(err, fmt.Errorf("the record of %s is not intact: %s", chainName(chain), chain.Problem))
		}
	}
	return err
}

func printEvent(w io.Writer, event *api.Event) error {
	host := event.Host
	if event.ImportedFrom != "" {
		host += "@" + event.ImportedFrom
	}
	words := []string{dateTime(event.Time), host, cmp.Or(event.Sandbox, "-"), event.Kind}
	detail := event.Detail.AsMap()
	for _, key := range slices.Sorted(maps.Keys(detail)) {
		if detail[key] != "" {
			words = append(words, key+"="+detailText(detail[key]))
		}
	}
	_, err := fmt.Fprintln(w, termtext.Line(strings.Join(words, " ")))
	return err
}

// detailText formats one value for an event's line of key=value pairs. A guest chooses values such as a URL's path, so text that
// could be mistaken for a further pair is quoted.
func detailText(value any) string {
	text, isText := value.(string)
	if !isText {
		encoded, _ := apijson.Marshal(value) // AsMap returns only values that JSON can encode.
		return string(encoded)
	}
	if strings.ContainsAny(text, ` ="\`) {
		return strconv.Quote(text)
	}
	return text
}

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
