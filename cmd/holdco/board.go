package main

import (
	"errors"
	"io"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/usageerror"
)

func showReceipt(cmd *cobra.Command, receipt *api.Receipt) error {
	return showLine(cmd, receipt, "%s", receipt.Text)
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

func approveCommand() *cobra.Command {
	ruling := &api.Ruling{Decision: "approve"}
	var lasts duration
	cmd := &cobra.Command{
		Use:    "approve FIRM ITEM",
		Short:  "Approve a budget, clear a newcomer, grant access, or mark a mail as read",
		PreRun: func(*cobra.Command, []string) { ruling.Hours = time.Duration(lasts).Hours() },
		RunE:   callWith((*api.Client).Decide, ruling, showReceipt, &ruling.Name, &ruling.Item),
	}
	cmd.Flags().Func("amount", "the `tokens` to approve (default what was asked for)", setCount(&ruling.Amount))
	cmd.Flags().StringVar(&ruling.Level, "level", "", "a lower `level` than was asked for: read or write")
	cmd.Flags().Var(&lasts, "for", "how long the grant lasts (default 24h)")
	cmd.Flags().StringVar(&ruling.Reason, "reason", "", "a `note` that the asker reads")
	return cmd
}

func refuseCommand() *cobra.Command {
	ruling := &api.Ruling{Decision: "refuse"}
	cmd := command("refuse FIRM ITEM --reason TEXT", "Refuse a budget, a newcomer or access",
		callWith((*api.Client).Decide, ruling, showReceipt, &ruling.Name, &ruling.Item))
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
			receipt, err := client.Assign(cmd.Context(), request)
			if err != nil {
				return err
			}
			return showReceipt(cmd, receipt)
		}),
	}
	cmd.Flags().StringVar(&request.Title, "title", "", "the task's `title`")
	cmd.Flags().Func("budget", "`tokens` to approve with it, which may go beyond board.max_budget", setCount(&request.Budget))
	return cmd
}

func dismissCommand() *cobra.Command {
	request := &api.DismissRequest{}
	cmd := command("dismiss FIRM WORKER --reason TEXT", "Let a worker go, be it an officer or the CEO",
		callWith((*api.Client).Dismiss, request, showReceipt, &request.Name, &request.Worker))
	cmd.Flags().StringVar(&request.Successor, "successor", "", "the `name` of the next CEO")
	return requireReason(cmd, &request.Reason, "the `text` that its manager reads")
}

func revokeCommand() *cobra.Command {
	request := &api.RevokeRequest{}
	cmd := command("revoke FIRM WORKER RESOURCE --reason TEXT", "Take back a worker's grants on a resource; it returns once that is in force",
		callWith((*api.Client).Revoke, request, showReceipt, &request.Name, &request.Worker, &request.Resource))
	cmd.Flags().StringVar(&request.Level, "level", "", "revoke only grants of this `level` and above")
	return requireReason(cmd, &request.Reason, "the `text` that the worker reads")
}

func labelCommand() *cobra.Command {
	request := &api.LabelRequest{}
	cmd := command("label FIRM RESULT --reason TEXT", "Put your own result beside a scenario's computed one",
		callWith((*api.Client).Label, request, showReceipt, &request.Name, &request.Label))
	return requireReason(cmd, &request.Reason, "the `text` that is kept with it")
}

// maxTextInput limits the text of a mail or a task that is read from standard input. It is above the servers' own limit, so that a
// text that is too long is refused by them with a clear message, and not silently truncated here.
const maxTextInput = 1 << 20

func mailCommand() *cobra.Command {
	request := &api.SendMailRequest{}
	cmd := &cobra.Command{
		Use:   "mail FIRM [TEXT]",
		Short: "Print a firm's mail, or send one as The Board",
		Long: `Without TEXT, print all of a firm's mail, oldest first.

With TEXT, send it as The Board: to the CEO, or to the sender of the mail that
it answers. A TEXT of - is read from standard input.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(request.To) > 0 || request.Subject != "" || request.ReplyTo != "" {
				return takes("FIRM", "TEXT")(cmd, args)
			}
			return argsFromUsage(cmd, args)
		},
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) (err error) {
			if len(args) == 1 {
				return listMail(cmd, client, args[0])
			}
			request.Name = args[0]
			if request.Body, err = textArgument(cmd, args[1]); err != nil {
				return err
			}
			receipt, err := client.SendMail(cmd.Context(), request)
			if err != nil {
				return err
			}
			return showReceipt(cmd, receipt)
		}),
	}
	cmd.Flags().StringSliceVar(&request.To, "to", nil, "the `workers` that it goes to, by id or name")
	cmd.Flags().StringVar(&request.Subject, "subject", "", "its `subject`")
	cmd.Flags().StringVar(&request.ReplyTo, "reply", "", "the `mail` that it answers, such as M7")
	return cmd
}

// textArgument returns the argument itself, or standard input if the argument is "-".
func textArgument(cmd *cobra.Command, argument string) (string, error) {
	if argument == "-" {
		data, err := readInput(cmd, maxTextInput)
		if err != nil {
			return "", err
		}
		argument = string(data)
	}
	if !utf8.ValidString(argument) {
		return "", usageerror.Errorf("the text is not UTF-8, or is over 1 MiB; convert or shorten it")
	}
	return argument, nil
}

func listMail(cmd *cobra.Command, client *api.Client, firm string) error {
	reply, err := client.ListMail(cmd.Context(), &api.Name{Name: firm})
	if err != nil {
		return err
	}
	return showEach(cmd, reply.Mail, "There is no mail yet.", printMail)
}
