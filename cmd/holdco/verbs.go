package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
)

// listCommand is the "list" of a group.
func listCommand(short string, run func(*cobra.Command, *api.Client) error) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   short,
		Args:    takes(),
		RunE:    withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error { return run(cmd, client) }),
	}
}

type deleteCall func(*api.Client, context.Context, *api.Name, ...grpc.CallOption) (*emptypb.Empty, error)

// removeCommand is the "rm" of a group.
func removeCommand(kind, argument, short string, call deleteCall) *cobra.Command {
	return &cobra.Command{
		Use:        "rm " + argument,
		SuggestFor: []string{"delete", "remove"},
		Short:      short,
		Args:       takes(argument),
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if _, err := call(client, cmd.Context(), &api.Name{Name: args[0]}); err != nil {
				return err
			}
			return showRemoved(cmd, kind, args[0])
		}),
	}
}
