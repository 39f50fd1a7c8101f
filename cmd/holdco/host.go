package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/level"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/internal/wire"
)

// drainPollInterval is how often `host drain --wait` asks what is left on the host.
const drainPollInterval = 250 * time.Millisecond

func hostCommand() *cobra.Command {
	return group("host", "Manage the machines that run sandboxes",
		listCommand("List hosts, with what is reserved of each and why it lacks a driver", callWithNoArgs((*api.Client).ListHosts, showHosts)),
		drainCommand(), removeHostCommand())
}

func drainCommand() *cobra.Command {
	request, wait := &api.DrainHostRequest{}, false
	cmd := command("drain NAME", "Give a host no more sandboxes, and move each of its workers at the end of a turn",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			request.Name = args[0]
			host, err := client.DrainHost(cmd.Context(), request)
			if err == nil && wait {
				host, err = awaitDrained(cmd, client, host)
			}
			if err != nil {
				return err
			}
			if host.DrainObstacle != "" {
				note(cmd, "%s", drainObstacleText(host))
			}
			return show(cmd, host, func(w io.Writer) { printHosts(w, []*api.Host{host}) })
		}))
	cmd.Flags().BoolVar(&request.Undo, "undo", false, "let it take sandboxes again")
	cmd.Flags().BoolVar(&wait, "wait", false, "return once no firm has a sandbox on it")
	cmd.MarkFlagsMutuallyExclusive("undo", "wait")
	return cmd
}

// drainObstacleText says why a draining host's sandboxes can't move.
func drainObstacleText(host *api.Host) string {
	return termtext.Line(fmt.Sprintf("Sandboxes on %s have nowhere to go, and work on there until they have: %s", host.Name, host.DrainObstacle))
}

// awaitDrained returns once no firm has a sandbox on the host.
func awaitDrained(cmd *cobra.Command, client *api.Client, host *api.Host) (*api.Host, error) {
	for lastObstacle := ""; ; {
		hosts, err := client.ListHosts(cmd.Context(), &emptypb.Empty{})
		if err != nil {
			return nil, err
		}
		for _, current := range hosts.Hosts {
			if current.Name == host.Name && current.DrainObstacle != "" && current.DrainObstacle != lastObstacle {
				lastObstacle = current.DrainObstacle
				note(cmd, "%s", drainObstacleText(current))
			}
		}
		reply, err := client.ListSandboxes(cmd.Context(), &emptypb.Empty{})
		if err != nil {
			return nil, err
		}
		here := slices.DeleteFunc(reply.Sandboxes, func(s *api.Sandbox) bool { return s.Host != host.Name })
		if !slices.ContainsFunc(here, func(s *api.Sandbox) bool { return s.Firm != "" }) {
			if len(here) > 0 {
				note(cmd, "Sandboxes of no firm, such as %s, can't move. That leaves %d on the host.", here[0].Name, len(here))
			}
			// Draining again changes nothing, and is a way to get the host's current state.
			return client.DrainHost(cmd.Context(), &api.DrainHostRequest{Name: host.Name})
		}
		if !rpc.Sleep(cmd.Context(), drainPollInterval) {
			return nil, cmd.Context().Err()
		}
	}
}

func removeHostCommand() *cobra.Command {
	request := &api.RemoveHostRequest{}
	cmd := &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm"},
		Short:   "Lock a host out at once, and replace its workers",
		Long: `Lock a host out at once, and replace its workers.

If it still holds sandboxes, this takes up to 20 s, until its lease is sure to
have ended, and their turns are repeated. To lose no work, drain it first.`,
		RunE: callWith((*api.Client).RemoveHost, request, showRemoved, &request.Name),
	}
	cmd.Flags().BoolVar(&request.Force, "force", false, "go ahead even though sandboxes that can't move are lost")
	return cmd
}

func showHosts(cmd *cobra.Command, reply *api.ListHostsResponse) error {
	return show(cmd, reply.Hosts, func(w io.Writer) {
		printHosts(w, reply.Hosts)
		printFaults(w, reply.Hosts)
		for _, host := range reply.Hosts {
			for _, driver := range slices.Sorted(maps.Keys(host.Problems)) {
				fmt.Fprintf(w, "\n%s\n", termtext.Line(fmt.Sprintf("%s has no %s driver: %s", host.Name, driver, host.Problems[driver])))
			}
		}
	})
}

// printFaults says, for each host that has a problem, why it takes no sandboxes or can't be drained.
func printFaults(w io.Writer, hosts []*api.Host) {
	for _, host := range hosts {
		if host.Fault != nil {
			fmt.Fprintf(w, "\n%s\n", termtext.Line(host.Name+" takes no sandboxes: "+host.Fault.Reason))
		}
		for _, driver := range host.Drivers {
			if driver.Failure != "" {
				fmt.Fprintf(w, "\n%s\n", termtext.Line(fmt.Sprintf("%s can't start sandboxes with its %s driver: %s", host.Name, driver.Name, driver.Failure)))
			}
		}
		if host.DrainObstacle != "" {
			fmt.Fprintf(w, "\n%s\n", drainObstacleText(host))
		}
		if host.RefusedCopy != "" {
			fmt.Fprintf(w, "\n%s\n", termtext.Line(host.Name+": "+remote.RefusedCopyText(host)))
		}
	}
}

func printHosts(w io.Writer, hosts []*api.Host) {
	if len(hosts) == 0 {
		fmt.Fprintln(w, "No host has joined. Run `holdco token create --role agent` here, and `holdco agent join TOKEN` on the host.")
		return
	}
	printTable(w, hosts, "HOST STATE DRIVERS SANDBOXES CPUS MEMORY DISK RELEASE", func(h *api.Host) []string {
		drivers := textsOf(h.Drivers, func(driver *api.Driver) string {
			if driver.Emulated {
				return driver.Name + "(emulated)"
			}
			return driver.Name
		})
		state := h.State
		if h.Draining && state != wire.Draining {
			state += ", draining"
		}
		if h.LowDisk {
			state += ", short of disk"
		}
		return []string{
			h.Name, state, strings.Join(drivers, ","), fmt.Sprint(h.Sandboxes),
			humanize.FtoaWithDigits(h.Reserved.GetCpus(), 2) + " of " + humanize.FtoaWithDigits(h.Capacity.GetCpus(), 2),
			console.ByteSize(h.Reserved.GetMemory()) + " of " + console.ByteSize(h.Capacity.GetMemory()),
			console.ByteSize(h.Reserved.GetDisk()) + " of " + console.ByteSize(h.Capacity.GetDisk()), cmp.Or(h.Release, level.FirstRelease),
		}
	})
}
