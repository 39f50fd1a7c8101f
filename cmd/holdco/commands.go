package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
)

// This file holds the building blocks that commands are made from.

type runFunc = func(cmd *cobra.Command, args []string) error

// apiCall is a method of api.Client, such as (*api.Client).GetFirm.
type apiCall[Request, Reply any] func(*api.Client, context.Context, Request, ...grpc.CallOption) (Reply, error)

// command returns a command whose help needs only its usage line and one sentence.
func command(use, short string, run runFunc) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, RunE: run}
}

// group returns a command that only holds subcommands.
func group(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(subcommands...)
	return cmd
}

// listCommand returns the "list" command of a group.
func listCommand(short string, run runFunc) *cobra.Command {
	return &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: short, RunE: run}
}

// removeCommand returns the "rm" command of a group. kind names the thing that it deletes, such as "image".
func removeCommand(kind, argument, short string, call apiCall[*api.Name, *emptypb.Empty]) *cobra.Command {
	return &cobra.Command{Use: "rm " + argument, SuggestFor: []string{"delete", "remove"}, Short: short,
		RunE: callWithName(call, func(cmd *cobra.Command, _ *emptypb.Empty) error { return showRemoved(cmd, kind) })}
}

// callWithNoArgs makes an API call that takes no arguments, and passes the reply to showReply.
func callWithNoArgs[Reply any](call apiCall[*emptypb.Empty, Reply], showReply func(*cobra.Command, Reply) error) runFunc {
	return withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
		reply, err := call(client, cmd.Context(), &emptypb.Empty{})
		if err != nil {
			return err
		}
		return showReply(cmd, reply)
	})
}

// callWithName makes an API call with the command's first argument as the name, and passes the reply to showReply.
func callWithName[Reply any](call apiCall[*api.Name, Reply], showReply func(*cobra.Command, Reply) error) runFunc {
	return withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
		reply, err := call(client, cmd.Context(), &api.Name{Name: args[0]})
		if err != nil {
			return err
		}
		return showReply(cmd, reply)
	})
}

// argsFromUsage is the default check of a command's arguments. It requires the arguments that the usage line names
// before its first flag. An argument in brackets is optional.
func argsFromUsage(cmd *cobra.Command, args []string) error {
	var names []string
	for _, word := range strings.Fields(cmd.Use)[1:] {
		if word[0] == '-' || word[0] == '[' && len(args) <= len(names) {
			break
		}
		names = append(names, strings.Trim(word, "[]"))
	}
	return takes(names...)(cmd, args)
}

// takes requires exactly the named arguments. Its errors never quote an argument, which may be a secret.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > 0 && len(names) == 0:
			return errors.New("this command takes no arguments")
		case len(args) > len(names):
			return fmt.Errorf("this command takes only %s", strings.Join(names, " and "))
		}
		return nil
	}
}
