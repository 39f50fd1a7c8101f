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

// maxShownProcesses is how many the text lists. The JSON has all that the guest gave.
const maxShownProcesses = 15

// usageOf returns nil for a sandbox that isn't running. A host that doesn't answer is no reason not to show the rest.
func usageOf(ctx context.Context, client *api.Client, box *api.Sandbox) *api.Usage {
	if box.State != "running" {
		return nil
	}
	usage, err := client.GetUsage(ctx, &api.Name{Name: box.Name})
	if err != nil {
		return &api.Usage{Problem: console.ErrorText(err)}
	}
	return usage
}

// sandboxInUse is a sandbox's JSON with one more key.
type sandboxInUse struct {
	sandbox *api.Sandbox
	usage   *api.Usage
}

func (s sandboxInUse) MarshalJSON() ([]byte, error) {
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
