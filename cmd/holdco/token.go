package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/token"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
)

func tokenCommand() *cobra.Command {
	request := &api.CreateTokenRequest{}
	var ttl duration
	create := &cobra.Command{
		Use:   "create --role ROLE",
		Short: "Make a token, and print it alone",
		Long: `Make a token, and print it alone. It can't be shown again.

A server or agent token lets a node join. An admin, board or viewer token is for
HOLDCO_TOKEN, and for the JSON API.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if request.Role == "" {
				return usageerror.Errorf("--role is missing; give server, agent, admin, board or viewer")
			}
			if err := yamlfile.OneOf("--role", request.Role, "server", "agent", "admin", "board", "viewer"); err != nil {
				return usageerror.Errorf("%w", err)
			}
			if request.Uses < 0 {
				return usageerror.Errorf("--uses is %d; give 1 or more, or leave it out for any number", request.Uses)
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
	create.Flags().StringVar(&request.Firm, "firm", "", "limit a board token to the firm of this `name`")
	return group("token", "Let nodes join, and clients in", create,
		listCommand("List tokens, which can't be shown again, by their ids", callWithNoArgs((*api.Client).ListTokens, showTokens)),
		&cobra.Command{Use: "revoke ID|TOKEN", Aliases: []string{"rm"}, Short: "Make a token useless, and end its open calls", Args: takes("ID"), RunE: withClient(revokeToken)})
}

func showTokens(cmd *cobra.Command, reply *api.ListTokensResponse) error {
	return showList(cmd, reply.Tokens, "There are no tokens.", "ID ROLE FIRM CREATED EXPIRES JOINED REVOKED", func(t *api.Token) []string {
		joined := fmt.Sprint(t.Used)
		if t.Uses > 0 {
			joined += fmt.Sprint(" of ", t.Uses)
		}
		return []string{t.Id, t.Role, t.Firm, dateTime(t.CreatedAt), dateTime(t.ExpiresAt), joined, yesNo(t.Revoked)}
	})
}

func revokeToken(cmd *cobra.Command, client *api.Client, args []string) error {
	id := args[0]
	if t, err := token.Parse(id); err == nil {
		id = token.ID(t.Secret[:])[:token.ShortID]
	}
	if _, err := client.RevokeToken(cmd.Context(), &api.Name{Name: id}); err != nil {
		return err
	}
	return show(cmd, map[string]any{"id": id, "revoked": true}, func(w io.Writer) { fmt.Fprintf(w, "Revoked token %s.\n", id) })
}
