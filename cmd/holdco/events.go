package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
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
			return []string{c.Host, fmt.Sprint(c.Events), yesNo(c.Problem == ""), fmt.Sprint(len(c.Gaps)), c.Head}
		})
		for _, chain := range reply.Chains {
			for _, gap := range chain.Gaps {
				fmt.Fprintln(w, termtext.Line("A gap on "+chain.Host+", "+gap))
			}
		}
	})
	for _, chain := range reply.Chains {
		if chain.Problem != "" {
			err = errors.Join(err, fmt.Errorf("the record of %s is not intact: %s", chain.Host, chain.Problem))
		}
	}
	return err
}

func printEvent(w io.Writer, event *api.Event) error {
	words := []string{dateTime(event.Time), event.Host, cmp.Or(event.Sandbox, "-"), event.Kind}
	detail := event.Detail.AsMap()
	for _, key := range slices.Sorted(maps.Keys(detail)) {
		if detail[key] != "" {
			words = append(words, key+"="+detailText(detail[key]))
		}
	}
	_, err := fmt.Fprintln(w, termtext.Line(strings.Join(words, " ")))
	return err
}

// detailText formats one value of an event. It quotes text that could pass for another key=value pair, because a guest chooses
// values such as a URL's path.
func detailText(value any) string {
	text, isText := value.(string)
	if !isText {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // AsMap returns only values that JSON can encode.
		return strings.TrimSuffix(encoded.String(), "\n")
	}
	if strings.ContainsAny(text, ` ="\`) {
		return strconv.Quote(text)
	}
	return text
}
