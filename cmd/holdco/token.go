package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/usage"
	"holdco/internal/yamlfile"
)

func init() { commands = append(commands, tokenCommand) }

func tokenCommand() *cobra.Command {
	request := &api.CreateTokenRequest{}
	var ttl duration
	create := &cobra.Command{
		Use:   "create --role ROLE",
		Short: "Make a token, and print it alone",
		Long: `Make a token, and print it alone. It can't be shown again.

A server or agent token lets a node join. An admin, board or viewer token is for
HOLDCO_TOKEN, and for the JSON API.`,
		Example: "  holdco token create --role agent --ttl 1h --uses 2",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if request.Role == "" {
				return usage.Errorf("--role is missing; give server, agent, admin, board or viewer")
			}
			if err := yamlfile.OneOf("--role", request.Role, "server", "agent", "admin", "board", "viewer"); err != nil {
				return usage.Errorf("%w", err)
			}
			if request.Uses < 0 {
				return usage.Errorf("--uses is %d; give 1 or more, or leave it out for any number", request.Uses)
			}
			if ttl != 0 {
				request.Ttl = durationpb.New(time.Duration(ttl))
			}
			return connected(cmd, func(client *api.Client) error {
				reply, err := client.CreateToken(cmd.Context(), request)
				if err != nil {
					return err
				}
				return show(cmd, reply, func(w io.Writer) { fmt.Fprintln(w, reply.Token) })
			})
		},
	}
	create.Flags().StringVar(&request.Role, "role", "", "the `role`: server, agent, admin, board or viewer")
	create.Flags().Var(&ttl, "ttl", "how long it lasts, like 1h or 30d")
	create.Flags().Int32Var(&request.Uses, "uses", 0, "how many nodes may join with it (default any `number`)")
	return group("token", "Let nodes join, and clients in", create)
}
