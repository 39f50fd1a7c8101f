package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/termtext"
)

func statusCommand() *cobra.Command {
	return command("status", "Show the cluster's leader, servers and hosts", withClient(showStatus))
}

func showStatus(cmd *cobra.Command, client *api.Client, _ []string) error {
	status, wrongClocks, err := remote.Status(cmd.Context(), client)
	if err != nil {
		return err
	}
	return show(cmd, status, func(w io.Writer) {
		printStatus(w, status)
		for _, clock := range wrongClocks {
			fmt.Fprintf(w, "\nThe clock of %s is %s; %s.\n", clock.Machine, clock.Skew, remote.SkewFix)
		}
	})
}

func printStatus(w io.Writer, status *api.Status) {
	printFields(w, []field{
		{"Cluster", status.ClusterId},
		{"Leader", cmp.Or(status.Leader, "none; work is halted until a majority of the servers are up")},
		{"Upgrade", status.Upgrade},
	})
	fmt.Fprintln(w)
	printTable(w, status.Servers, "SERVER ADDRESS VOTER HEALTHY CAUGHT-UP RELEASE", func(s *api.Server) []string {
		caughtUp := "unknown"
		if s.CaughtUp != nil {
			caughtUp = yesNo(s.GetCaughtUp())
		}
		return []string{s.Name, s.Address, yesNo(s.Voter), yesNo(s.Healthy), caughtUp, cmp.Or(s.Release, "unknown")}
	})
	for _, s := range status.Servers {
		if s.Problem != "" {
			fmt.Fprintf(w, "\n%s\n", termtext.Line(s.Name+": "+s.Problem))
		}
	}
	fmt.Fprintln(w)
	printHosts(w, status.Hosts)
	printFaults(w, status.Hosts)
}

func removeServerCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{Use: "remove NAME", Aliases: []string{"rm"}, Short: "Take a server, dead or alive, out of the cluster"}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		remove := (*api.Client).RemoveServer
		if force {
			remove = (*api.Client).ForceRemoveServer
		}
		return callWithName(remove, showRemoved)(cmd, args)
	}
	cmd.Flags().BoolVar(&force, "force", false, "go ahead even though it may hold the only copy of a blob")
	return cmd
}
