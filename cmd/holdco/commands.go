package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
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

// removeCommand returns the "rm" command of a group.
func removeCommand(argument, short string, run runFunc) *cobra.Command {
	return &cobra.Command{Use: "rm " + argument, SuggestFor: []string{"delete", "remove"}, Short: short, RunE: run}
}

// callWith returns a RunE that makes one API call, and passes the reply to showReply. It first stores the command's arguments,
// in order, in argFields, which point into request.
func callWith[Request, Reply any](call apiCall[Request, Reply], request Request, showReply func(*cobra.Command, Reply) error, argFields ...*string) runFunc {
	return withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
		for i, field := range argFields {
			*field = args[i]
		}
		reply, err := call(client, cmd.Context(), request)
		if err != nil {
			return err
		}
		return showReply(cmd, reply)
	})
}

// callWithNoArgs is callWith for an API call that takes no arguments.
func callWithNoArgs[Reply any](call apiCall[*emptypb.Empty, Reply], showReply func(*cobra.Command, Reply) error) runFunc {
	return callWith(call, &emptypb.Empty{}, showReply)
}

// callWithName is callWith for an API call that takes a name, which is the command's first argument.
func callWithName[Reply any](call apiCall[*api.Name, Reply], showReply func(*cobra.Command, Reply) error) runFunc {
	request := &api.Name{}
	return callWith(call, request, showReply, &request.Name)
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

// target returns the data folder that the user named, by flag or in the environment.
func target(cmd *cobra.Command) remote.Target {
	flag, _ := cmd.Flags().GetString("data-dir") // The root command defines this flag for every command.
	return remote.Target{DataDir: cmp.Or(flag, os.Getenv("HOLDCO_DATA_DIR")), FromFlag: cmd.Flags().Changed("data-dir")}
}

// connected connects to the cluster and calls run. A command checks its flags and files before it calls connected, so that a
// usage error is reported whether or not a cluster is up.
func connected(cmd *cobra.Command, run func(*api.Client) error) error {
	client, err := target(cmd).Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer client.Close()
	countFromClusterTime(cmd, client)
	return run(client)
}

// withClient returns a RunE that connects to the cluster and then calls run.
func withClient(run func(cmd *cobra.Command, client *api.Client, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		return connected(cmd, func(client *api.Client) error { return run(cmd, client, args) })
	}
}
