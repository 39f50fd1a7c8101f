package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/termtext"
)

func init() { commands = append(commands, hostCommand) }

func hostCommand() *cobra.Command {
	return group("host", "Look at the machines that run sandboxes",
		listCommand("List hosts, with what is reserved of each and why it lacks a driver", listHosts))
}

func listHosts(cmd *cobra.Command, client *api.Client) error {
	reply, err := client.ListHosts(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	return show(cmd, reply.Hosts, func(w io.Writer) {
		printHosts(w, reply.Hosts)
		for _, host := range reply.Hosts {
			for _, driver := range slices.Sorted(maps.Keys(host.Problems)) {
				fmt.Fprintf(w, "\n%s\n", termtext.Line(fmt.Sprintf("%s has no %s driver: %s", host.Name, driver, host.Problems[driver])))
			}
		}
	})
}

func printHosts(w io.Writer, hosts []*api.Host) {
	if len(hosts) == 0 {
		fmt.Fprintln(w, "No host has joined. Run `holdco token create --role agent` here, and `holdco agent join TOKEN` on the host.")
		return
	}
	printTable(w, hosts, "HOST STATE DRIVERS SANDBOXES CPUS MEMORY DISK", func(h *api.Host) []string {
		var drivers []string
		for _, driver := range h.Drivers {
			drivers = append(drivers, driver.Name)
		}
		return []string{
			h.Name, h.State, strings.Join(drivers, ","), fmt.Sprint(h.Sandboxes),
			humanize.FtoaWithDigits(h.Reserved.GetCpus(), 2) + " of " + humanize.FtoaWithDigits(h.Capacity.GetCpus(), 2),
			byteSize(h.Reserved.GetMemory()) + " of " + byteSize(h.Capacity.GetMemory()),
			byteSize(h.Reserved.GetDisk()) + " of " + byteSize(h.Capacity.GetDisk()),
		}
	})
}
