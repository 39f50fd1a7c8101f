package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/token"
	"holdco/internal/unblock"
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
				return showLine(cmd, reply, "%s", reply.Token)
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
	return showLine(cmd, map[string]any{"id": id, "revoked": true}, "Revoked token %s.", id)
}

func loginCommand() *cobra.Command {
	var addr string
	cmd := &cobra.Command{
		Use:   "login [TOKEN]",
		Short: "Send this user's commands to the cluster of a token",
		Long: `Send this user's commands to the cluster of a token, which names its servers
and pins its CA. With no argument, the token comes from standard input.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := readToken(cmd, args)
			if err != nil {
				return err
			}
			t, err := token.Parse(text)
			if err != nil {
				return usageerror.Errorf("%w", err)
			}
			earlier, _ := remote.SavedLogin() // A login that can't be read is simply replaced.
			if err := remote.LogIn(cmd.Context(), text, addr); err != nil {
				return err
			}
			if was, err := token.Parse(earlier.Token); err == nil && earlier.Token != text {
				note(cmd, "This replaces your login as %s at %s. That token works until `holdco token revoke`.", was.Role, strings.Join(was.Servers, ", "))
			}
			return showLine(cmd, map[string]any{"role": t.Role, "servers": t.Servers}, "Logged in as %s.", t.Role)
		},
	}
	cmd.Flags().StringVar(&addr, "addr", os.Getenv("HOLDCO_ADDR"), "reach the servers at these `addresses`, and not at the token's")
	return cmd
}

// readToken returns the command's argument, or else the first word of standard input.
func readToken(cmd *cobra.Command, args []string) (string, error) {
	if len(args) > 0 && args[0] != "" {
		return args[0], nil
	}
	if isTerminal(cmd.InOrStdin()) {
		note(cmd, "Paste the token, and press Enter.")
	}
	return unblock.Call(cmd.Context(), func() (word string, _ error) {
		_, _ = fmt.Fscanln(io.LimitReader(cmd.InOrStdin(), 64<<10), &word) // Empty input is reported later, as an invalid token.
		return word, nil
	})
}

func logoutCommand() *cobra.Command {
	return command("logout", "Forget the token of `holdco login`", func(cmd *cobra.Command, _ []string) error {
		if err := remote.LogOut(); err != nil {
			return err
		}
		return showLine(cmd, map[string]bool{"logged_out": true}, "Logged out. The token itself works until `holdco token revoke`.")
	})
}
