package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/termtext"
)

// showReceipt returns a function that prints the result of one of The Board's API calls.
func showReceipt(cmd *cobra.Command) func(*api.Receipt, error) error {
	return func(receipt *api.Receipt, err error) error {
		if err != nil {
			return err
		}
		return show(cmd, receipt, func(w io.Writer) { fmt.Fprintln(w, termtext.Line(receipt.Text)) })
	}
}

// requireReason adds a --reason flag to cmd, and makes it mandatory.
func requireReason(cmd *cobra.Command, into *string, help string) *cobra.Command {
	cmd.Flags().StringVar(into, "reason", "", help)
	cmd.Args = func(cmd *cobra.Command, given []string) error {
		if err := argsFromUsage(cmd, given); err != nil || *into != "" {
			return err
		}
		return errors.New("--reason is missing")
	}
	return cmd
}

func inboxCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "inbox FIRM",
		Short: "Show what waits for a human Board",
		Long:  "Show what waits for a human Board: budgets, background checks, access requests and mail.\nSettle each with approve or refuse, or answer a mail with mail --reply.",
		RunE: callWithName((*api.Client).ListInbox, func(cmd *cobra.Command, reply *api.ListInboxResponse) error {
			return showEach(cmd, reply.Items, "Nothing waits for The Board.", func(w io.Writer, item *api.InboxItem) {
				printFields(w, []field{{"Item", item.Id + " (" + item.Kind + ")"}, {"Date", dateTime(item.Time)}, {"From", item.From}, {"Subject", item.Subject}})
				printQuoted(w, item.Body)
			})
		}),
	}
}

func runDecision(ruling *api.Ruling) runFunc {
	return withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
		ruling.Name, ruling.Item = args[0], args[1]
		return showReceipt(cmd)(client.Decide(cmd.Context(), ruling))
	})
}

func approveCommand() *cobra.Command {
	ruling := &api.Ruling{Decision: "approve"}
	var lasts duration
	cmd := &cobra.Command{
		Use:    "approve FIRM ITEM",
		Short:  "Approve a budget, clear a newcomer, grant access, or mark a mail as read",
		PreRun: func(*cobra.Command, []string) { ruling.Hours = time.Duration(lasts).Hours() },
		RunE:   runDecision(ruling),
	}
	cmd.Flags().Var((*count)(&ruling.Amount), "amount", "the `tokens` to approve (default what was asked for)")
	cmd.Flags().StringVar(&ruling.Level, "level", "", "a lower `level` than was asked for: read or write")
	cmd.Flags().Var(&lasts, "for", "how long the grant lasts (default 24h)")
	cmd.Flags().StringVar(&ruling.Reason, "reason", "", "a `note` that the asker reads")
	return cmd
}

func refuseCommand() *cobra.Command {
	ruling := &api.Ruling{Decision: "refuse"}
	cmd := command("refuse FIRM ITEM --reason TEXT", "Refuse a budget, a newcomer or access", runDecision(ruling))
	return requireReason(cmd, &ruling.Reason, "the `text` that the asker reads")
}

func assignCommand() *cobra.Command {
	request := &api.AssignRequest{}
	cmd := &cobra.Command{
		Use:   "assign FIRM TEXT",
		Short: "Give the CEO a task, which brings back a firm that has ended",
		Long: `Give the CEO a task. A TEXT of - is read from standard input.

A firm that has ended comes back, with its people, their files and its site,
and has the task as its new goal.`,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) (err error) {
			request.Name = args[0]
			if request.Details, err = textArgument(cmd, args[1]); err != nil {
				return err
			}
			return showReceipt(cmd)(client.Assign(cmd.Context(), request))
		}),
	}
	cmd.Flags().StringVar(&request.Title, "title", "", "the task's `title`")
	cmd.Flags().Var((*count)(&request.Budget), "budget", "`tokens` to approve with it, which may go beyond board.max_budget")
	return cmd
}

func dismissCommand() *cobra.Command {
	request := &api.DismissRequest{}
	cmd := command("dismiss FIRM WORKER --reason TEXT", "Let a worker go, be it an officer or the CEO",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			request.Name, request.Worker = args[0], args[1]
			return showReceipt(cmd)(client.Dismiss(cmd.Context(), request))
		}))
	cmd.Flags().StringVar(&request.Successor, "successor", "", "the `name` of the next CEO")
	return requireReason(cmd, &request.Reason, "the `text` that its manager reads")
}

func revokeCommand() *cobra.Command {
	request := &api.RevokeRequest{}
	cmd := command("revoke FIRM WORKER RESOURCE --reason TEXT", "Take back a worker's grants on a resource; it returns once that is in force",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			request.Name, request.Worker, request.Resource = args[0], args[1], args[2]
			return showReceipt(cmd)(client.Revoke(cmd.Context(), request))
		}))
	cmd.Flags().StringVar(&request.Level, "level", "", "revoke only grants of this `level` and above")
	return requireReason(cmd, &request.Reason, "the `text` that the worker reads")
}

func labelCommand() *cobra.Command {
	request := &api.LabelRequest{}
	cmd := command("label FIRM RESULT --reason TEXT", "Put your own result beside a scenario's computed one",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			request.Name, request.Label = args[0], args[1]
			return showReceipt(cmd)(client.Label(cmd.Context(), request))
		}))
	return requireReason(cmd, &request.Reason, "the `text` that is kept with it")
}
