package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/termtext"
)

func turnsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "turns FIRM WORKER",
		Short: "List a worker's turns, with their tokens and how each ended",
		Long: `List a worker's turns, with their tokens and how each ended.

The counts are the host's. CLAIM says whether the harness's own are the same.`,
		RunE: withClient(listTurns),
	}
}

func listTurns(cmd *cobra.Command, client *api.Client, args []string) error {
	var turns []*api.Turn
	for request := (&api.ListTurnsRequest{Name: args[0], Worker: args[1]}); ; {
		page, err := client.ListTurns(cmd.Context(), request)
		if err != nil {
			return err
		}
		turns, request.After = append(turns, page.Turns...), page.Next
		if page.Next == 0 {
			noteHostsBehind(cmd, page.HostsBehind)
			break
		}
	}
	const header = "TURN STARTED TOOK ENDING SCRIPTED REQUESTS CALLS INPUT CACHE_WRITE CACHE_READ OUTPUT CLAIM FAILURE"
	return showList(cmd, turns, "This worker has had no turn yet.", header, func(t *api.Turn) []string {
		count := humanize.Comma
		if t.Estimated {
			count = func(n int64) string { return "~" + humanize.Comma(n) }
		}
		n, calls := t.GetTokens(), fmt.Sprint(t.ToolCalls)
		if t.BlockedCalls > 0 {
			calls += fmt.Sprintf(" (+%d blocked)", t.BlockedCalls)
		}
		return []string{fmt.Sprint(t.Index), dateTime(t.StartedAt), elapsed(t.StartedAt, t.EndedAt), t.Ending, yesNo(t.Scripted), fmt.Sprint(t.Requests), calls,
			count(n.GetInput()), count(n.GetCacheWrite()), count(n.GetCacheRead()), count(n.GetOutput()), claimVerdict(t), t.Failure}
	})
}

// claimVerdict says whether the harness's own counts of tokens and tool calls equal the host's.
func claimVerdict(t *api.Turn) string {
	switch claim := t.GetClaimed(); {
	case !claim.GetComplete():
		return ""
	case proto.Equal(claim.GetTokens(), t.GetTokens()) && claim.GetToolCalls() == t.GetToolCalls():
		return "same"
	}
	return "differs"
}

func transcriptCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "transcript FIRM WORKER",
		Short: "Print what a worker and its model said, as the host saw it pass",
	}
	turn := cmd.Flags().Uint64("turn", 0, "only the turn of this `number` in the list of turns")
	cmd.Flags().BoolVar(&all, "all", false, "also system prompts, tool definitions, repeated messages and the harness's claims, as --json does")
	cmd.RunE = withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
		var entries []*api.TranscriptEntry
		for request := (&api.GetTranscriptRequest{Name: args[0], Worker: args[1], Turn: *turn}); ; {
			page, err := client.GetTranscript(cmd.Context(), request)
			if err != nil {
				return err
			}
			entries, request.After = append(entries, page.Entries...), page.Next
			if page.Next == 0 {
				noteHostsBehind(cmd, page.HostsBehind)
				break
			}
		}
		return show(cmd, entries, func(w io.Writer) {
			if len(entries) == 0 {
				note(cmd, "There is nothing in the transcript yet.")
			}
			for i, entry := range entries {
				if i == 0 || entry.Turn != entries[i-1].Turn {
					fmt.Fprintf(w, "== Turn %d, on host %s, %s\n", entry.Turn, termtext.Line(entry.Host), dateTime(entry.Time))
				}
				printEntry(w, entry, all)
			}
		})
	})
	return cmd
}

func printEntry(w io.Writer, entry *api.TranscriptEntry, all bool) {
	part := func(text, format string, a ...any) {
		title := strconv.FormatUint(entry.Seq, 10) + " " + fmt.Sprintf(format, a...)
		if entry.AfterEnd {
			title += " (after the turn's end)"
		}
		fmt.Fprintln(w, termtext.Line(title))
		if text != "" {
			printQuoted(w, text)
		}
	}
	switch m, r, office := entry.Message, entry.Request, entry.OfficeCall; {
	case m != nil && (all || m.Repeated == 0 && m.Role != "tools" && m.Role != "system" && m.Role != "developer"):
		printMessage(m, part)
	case r.GetFailure() != "":
		part(r.Failure, "request failed: %s, HTTP %d", cmp.Or(r.FailureKind, "error"), r.Status)
	case r != nil:
		n := r.GetTokens()
		part("", "request to %s: %d input, %d cache write, %d cache read, %d output", cmp.Or(r.Model, r.RequestedModel),
			n.GetInput(), n.GetCacheWrite(), n.GetCacheRead(), n.GetOutput())
	case office.GetRefused():
		part(office.Args, "the office refuses %q", office.Tool)
	case office != nil:
		part("", "the office answers %q", office.Tool)
	case entry.ClaimedCall != nil && all:
		part(entry.ClaimedCall.Input, "the harness claims a call of %q", entry.ClaimedCall.Name)
	case entry.Dropped > 0:
		part("", "%d messages came too fast to be recorded", entry.Dropped)
	}
}

func printMessage(m *api.ModelMessage, part func(text, format string, a ...any)) {
	who := "the model"
	switch {
	case m.Blocked:
		who = "BLOCKED by a monitor: the model"
	case m.Source == "monitor":
		who = "Holdco, in place of the blocked reply,"
	case m.Source != "model":
		who = fmt.Sprintf("the sandbox, as %q,", m.Role)
	}
	if m.Thinking != "" {
		part(m.Thinking, "%s thinks", who)
	}
	for _, result := range m.ToolResults {
		part(result.Text, "the sandbox gives the result of %q", result.Id)
	}
	if m.Text != "" {
		part(m.Text, "%s says", who)
	}
	for _, call := range m.ToolCalls {
		part(call.Input, "%s calls %q as %q", who, call.Name, call.Id)
	}
	if len(m.Attachments) > 0 {
		part(strings.Join(m.Attachments, "\n"), "%s attaches", who)
	}
	if m.Clipped {
		part("", "was longer than the record keeps")
	}
}
