package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/internal/token"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
)

const loginFormat = 1

func init() { commands = append(commands, loginCommand, logoutCommand) }

// login is the cluster that a user's commands go to. The token pins its CA.
type login struct {
	Format int    `json:"format"`
	Token  string `json:"token"`
	Addr   string `json:"addr,omitempty"`
}

func loginPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "holdco", "login.json"), err
}

// savedLogin returns the zero login if there is none.
func savedLogin() (l login, err error) {
	path, err := loginPath()
	if err != nil {
		path = "" // with no home there is no such file
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err == nil && (json.Unmarshal(data, &l) != nil || l.Format != loginFormat) {
		err = fmt.Errorf("%s can't be read by this version of holdco; run `holdco login` again", path)
	}
	return l, err
}

func loginCommand() *cobra.Command {
	l := login{Format: loginFormat}
	cmd := &cobra.Command{
		Use:   "login [TOKEN]",
		Short: "Send this user's commands to the cluster of a token",
		Long: `Send this user's commands to the cluster of a token, which names its servers
and pins its CA. With no argument, the token comes from standard input.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if l.Token = strings.Join(args, ""); l.Token == "" {
				if isTerminal(cmd.InOrStdin()) {
					note(cmd, "Paste the token, and press Enter.")
				}
				word, err := unblock.Call(cmd.Context(), func() (word []byte, _ error) {
					_, _ = fmt.Fscanln(io.LimitReader(cmd.InOrStdin(), 64<<10), &word) // what is missing is no token
					return word, nil
				})
				if err != nil {
					return err
				}
				l.Token = string(word)
			}
			t, err := token.Parse(l.Token)
			if err != nil {
				return usageerror.Errorf("%w", err)
			}
			earlier, _ := savedLogin() // One that can't be read is what this command mends.
			if err := l.save(cmd); err != nil {
				return err
			}
			if was, err := token.Parse(earlier.Token); err == nil && earlier.Token != l.Token {
				note(cmd, "This replaces your login as %s at %s. That token works until `holdco token revoke`.", was.Role, strings.Join(was.Servers, ", "))
			}
			return show(cmd, map[string]any{"role": t.Role, "servers": t.Servers}, func(w io.Writer) {
				fmt.Fprintf(w, "Logged in as %s.\n", termtext.Line(t.Role))
			})
		},
	}
	cmd.Flags().StringVar(&l.Addr, "addr", os.Getenv("HOLDCO_ADDR"), "reach the servers at these `addresses`, and not at the token's")
	return cmd
}

// save keeps the login only if it works.
func (l login) save(cmd *cobra.Command) error {
	client, err := api.Dial(cmd.Context(), api.Config{Token: l.Token, Addr: l.Addr})
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.ListFirms(cmd.Context(), &emptypb.Empty{}); err != nil { // which every role may
		return err
	}
	path, err := loginPath()
	if err != nil {
		return err
	}
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}

func logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Forget the token of `holdco login`",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := loginPath()
			if err == nil {
				err = os.RemoveAll(path)
			}
			if err != nil {
				return err
			}
			return show(cmd, map[string]bool{"logged_out": true}, func(w io.Writer) { fmt.Fprintln(w, "Logged out. The token itself works until `holdco token revoke`.") })
		},
	}
}
