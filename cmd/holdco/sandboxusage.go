package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/apijson"
	"holdco/internal/termtext"
)

// maxShownProcesses limits the table of processes. --json prints every process that the guest reported.
const maxShownProcesses = 15

// usageOf returns nil for a sandbox that isn't running. If the host doesn't answer, the error goes in the result's Problem, so
// that the rest of the sandbox can still be shown.
func usageOf(ctx context.Context, client *api.Client, sandbox *api.Sandbox) *api.Usage {
	if sandbox.State != "running" {
		return nil
	}
	usage, err := client.GetUsage(ctx, &api.Name{Name: sandbox.Name})
	if err != nil {
		return &api.Usage{Problem: console.ErrorText(err)}
	}
	return usage
}

// sandboxWithUsage is encoded as the sandbox's JSON plus the key "usage".
type sandboxWithUsage struct {
	sandbox *api.Sandbox
	usage   *api.Usage
}

func (s sandboxWithUsage) MarshalJSON() ([]byte, error) {
	sandbox, err := apijson.Marshal(s.sandbox)
	if err != nil {
		return nil, err
	}
	usage, err := apijson.Marshal(s.usage)
	return slices.Concat(bytes.TrimSuffix(sandbox, []byte("}")), []byte(`,"usage":`), usage, []byte("}")), err
}

func printUsage(w io.Writer, usage *api.Usage) {
	since := " since " + dateTime(usage.GetSince())
	if host := usage.GetSeenByHost(); host != nil {
		fmt.Fprintln(w, "\nSeen by its host:")
		printFields(w, []field{{"  Connections started", fmt.Sprint(host.Connections, since)}})
	}
	if problem := usage.GetProblem(); problem != "" {
		fmt.Fprintf(w, "\nIts usage is not known: %s\n", termtext.Line(problem))
	}
	guest := usage.GetReportedByGuest()
	if guest == nil {
		return
	}
	programs := "not counted by this driver"
	if guest.Programs != nil {
		programs = fmt.Sprint(*guest.Programs, since)
	}
	fmt.Fprintln(w, "\nReported by the guest, and not checked:")
	printFields(w, []field{
		{"  Load", fmt.Sprintf("%.2f CPUs", guest.Load)}, {"  Memory", console.ByteSize(int64(guest.Memory))},
		{"  Programs started", programs}, {"  Processes", fmt.Sprint(guest.Processes)},
	})
	if len(guest.Busiest) == 0 {
		return
	}
	var table bytes.Buffer
	printTable(&table, guest.Busiest[:min(len(guest.Busiest), maxShownProcesses)], "PID UID LOAD MEMORY COMMAND", func(p *api.Process) []string {
		return []string{fmt.Sprint(p.Pid), fmt.Sprint(p.Uid), fmt.Sprintf("%.2f", p.Load), console.ByteSize(int64(p.Memory)), p.Command}
	})
	fmt.Fprintf(w, "\n  %s\n", indent(table.String(), "  "))
}
