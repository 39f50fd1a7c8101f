package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
)

func init() { commands = append(commands, statusCommand) }

func statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's leader, servers and hosts",
		Args:  takes(),
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			status, err := client.GetStatus(cmd.Context(), &emptypb.Empty{})
			if err != nil {
				return err
			}
			return show(cmd, status, func(w io.Writer) { printStatus(w, status) })
		}),
	}
}

func printStatus(w io.Writer, status *api.Status) {
	printFields(w, []field{
		{"Cluster", status.ClusterId},
		{"Leader", cmp.Or(status.Leader, "none; work is halted until a majority of the servers are up")},
	})
	fmt.Fprintln(w)
	printTable(w, status.Servers, "SERVER ADDRESS VOTER HEALTHY", func(s *api.Server) []string {
		return []string{s.Name, s.Address, yesNo(s.Voter), yesNo(s.Healthy)}
	})
	fmt.Fprintln(w)
	printHosts(w, status.Hosts)
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func removeServerCommand() *cobra.Command {
	cmd := removeCommand("server", "NAME", "Take a server, dead or alive, out of the cluster", (*api.Client).RemoveServer)
	cmd.Use, cmd.Aliases, cmd.SuggestFor = "remove NAME", []string{"rm"}, nil
	return cmd
}
