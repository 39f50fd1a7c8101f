package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"holdco/api"
)

type sandboxCall func(*api.Client, context.Context, *api.Name, ...grpc.CallOption) (*api.Sandbox, error)

// pauseCommand is "sandbox pause" or "sandbox resume".
func pauseCommand(verb, short string, call sandboxCall) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " NAME",
		Short: short,
		Args:  takes("NAME"),
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			box, err := call(client, cmd.Context(), &api.Name{Name: args[0]})
			if err != nil {
				return err
			}
			return show(cmd, box, func(w io.Writer) { fmt.Fprintf(w, "%s is %s.\n", box.Name, box.State) })
		}),
	}
}
