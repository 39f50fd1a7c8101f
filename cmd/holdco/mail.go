package main

import (
	"unicode/utf8"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/usageerror"
)

// maxTextInput is above the servers' limit on a mail or a task, so that users get the servers' message about the limit.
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
			return showReceipt(cmd)(client.SendMail(cmd.Context(), request))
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
