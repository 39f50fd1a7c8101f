package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/termtext"
	"holdco/internal/token"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
)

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
			return show(cmd, map[string]any{"role": t.Role, "servers": t.Servers}, func(w io.Writer) {
				fmt.Fprintf(w, "Logged in as %s.\n", termtext.Line(t.Role))
			})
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
		return show(cmd, map[string]bool{"logged_out": true}, func(w io.Writer) { fmt.Fprintln(w, "Logged out. The token itself works until `holdco token revoke`.") })
	})
}
