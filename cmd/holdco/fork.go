package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/remote"
	"holdco/office/specfile"
)

func checkpointCommand() *cobra.Command {
	request := &api.TakeCheckpointRequest{}
	cmd := command("checkpoint FIRM", "Checkpoint a whole firm, once the turns under way have ended",
		callWith((*api.Client).TakeCheckpoint, request, showCheckpoint, &request.Name))
	cmd.Flags().StringVar(&request.Label, "label", "", "a `name` to fork it by")
	return cmd
}

func showCheckpoint(cmd *cobra.Command, c *api.Checkpoint) error {
	return show(cmd, c, func(w io.Writer) { printTable(w, []*api.Checkpoint{c}, checkpointHeader, checkpointRow) })
}

func showCheckpoints(cmd *cobra.Command, reply *api.ListCheckpointsResponse) error {
	const none = "There are no checkpoints. Take one with `holdco firm checkpoint FIRM`, or set checkpoint_before in the firm file."
	return showList(cmd, reply.Checkpoints, none, checkpointHeader, checkpointRow)
}

const checkpointHeader = "CHECKPOINT NAMES TAKEN SPENT WHEN CAVEATS"

func checkpointRow(c *api.Checkpoint) []string {
	var names, texts []string
	for _, cause := range c.Causes {
		names, texts = append(names, cause.Name, cause.Worker), append(texts, cause.Text)
	}
	return []string{c.Id, joinDistinct(names, ", "), dateTime(c.Time), humanize.Comma(c.TokensSpent), joinDistinct(texts, "; "), strings.Join(c.Caveats, "; ")}
}

func forkCommand() *cobra.Command {
	request, wait := &api.ForkFirmRequest{}, false
	cmd := &cobra.Command{
		Use:   "fork FIRM --at CHECKPOINT",
		Short: "Start a new firm from one of a firm's checkpoints",
		Long: `Start a new firm from one of a firm's checkpoints, with fresh credentials and
whatever --set changes. Parent and fork share nothing writable.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := specfile.Attach(request)
			if err != nil {
				return exitError{console.ExitUsage, err}
			}
			return connected(cmd, func(client *api.Client) error {
				if err := remote.UploadFiles(cmd.Context(), client, files); err != nil {
					return err
				}
				request.Name = args[0]
				firm, err := client.ForkFirm(cmd.Context(), request)
				if err != nil {
					return err
				}
				return showNewFirm(cmd, client, firm, "Forked", wait)
			})
		},
	}
	cmd.Flags().StringVar(&request.At, "at", "", "the `checkpoint`: its id, one of its names, or last")
	cmd.Flags().StringArrayVar(&request.Set, "set", nil, "change a key of the firm file, as `KEY=VALUE`; may be repeated")
	cmd.Flags().StringVar(&request.Fork, "name", "", "the new firm's `name` (default FIRM-fork-N)")
	cmd.Flags().BoolVar(&wait, "wait", false, "show its steps until it ends, and then the firm")
	return cmd
}

func originText(o *api.Origin) string {
	if o == nil {
		return ""
	}
	text := fmt.Sprintf("%s at %s, with %s tokens spent", o.Firm, o.Checkpoint, humanize.Comma(o.TokensSpent))
	return strings.Join(append([]string{text}, o.Set...), "; ")
}
