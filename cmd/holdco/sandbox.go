package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/internal/apijson"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
	"holdco/policy"
)

const (
	sandboxPollInterval = 50 * time.Millisecond
	// placementTimeout is long enough for a host that has just joined to finish probing its drivers.
	placementTimeout = 3 * time.Second
)

func sandboxCommand() *cobra.Command {
	return group("sandbox", "Make, use and remove sandboxes",
		createSandboxCommand(),
		listCommand("List sandboxes", callWithNoArgs((*api.Client).ListSandboxes, showSandboxes)),
		command("show NAME", "Show a sandbox, with its limits, its profile's rules and what it is doing", withClient(showSandbox)),
		execCommand(), shellCommand(), copyCommand(), recordingCommand(),
		command("pause NAME", "Stop all of a sandbox's processes, and keep its memory", callWithName((*api.Client).PauseSandbox, showSandboxState)),
		command("resume NAME", "Let a paused sandbox go on", callWithName((*api.Client).ResumeSandbox, showSandboxState)),
		removeCommand("NAME", "Delete a sandbox and its files", callWithName((*api.Client).DeleteSandbox, showRemoved)),
	)
}

func createSandboxCommand() *cobra.Command {
	request := &api.CreateSandboxRequest{Profile: &api.Profile{}}
	var profile string
	var noWait bool
	cmd := command("create NAME", "Make a sandbox, and wait until it runs",
		func(cmd *cobra.Command, args []string) (err error) {
			request.Name = args[0]
			if err := names.Check("sandbox", request.Name); err != nil {
				return usageerror.Errorf("%w", err)
			}
			if cmd.Flags().Changed("profile") {
				if request.Profile, err = findProfile(cmd, profile); err != nil {
					return err
				}
			}
			return connected(cmd, func(client *api.Client) error {
				sandbox, err := client.CreateSandbox(cmd.Context(), request)
				if err == nil && !noWait {
					sandbox, err = awaitSandbox(cmd, client, sandbox)
				}
				if err != nil {
					return err
				}
				return show(cmd, sandbox, func(w io.Writer) { printSandbox(w, sandbox) })
			})
		})
	cmd.Flags().StringVar(&profile, "profile", "", "the profile's `file`, or a stored one's name (default a VM that reaches nothing)")
	cmd.Flags().StringToStringVar(&request.Secrets, "secret", nil, "put a secret's placeholder in a variable, as `VARIABLE=SECRET`")
	cmd.Flags().StringVar(&request.Role, "role", "", "the `role` whose rules apply to it")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return as soon as it is queued")
	return cmd
}

// awaitSandbox waits until a sandbox runs. It gives up after placementTimeout if no host fits the sandbox.
func awaitSandbox(cmd *cobra.Command, client *api.Client, sandbox *api.Sandbox) (*api.Sandbox, error) {
	ctx, name, lastReason := cmd.Context(), sandbox.Name, ""
	for deadline := time.Now().Add(placementTimeout); ; {
		switch {
		case sandbox.State == "running" || sandbox.State == "paused":
			return sandbox, nil
		case sandbox.State == "failed":
			return nil, fmt.Errorf("%s failed: %s\nRemove it with `holdco sandbox rm %[1]s` before you try again", name, sandbox.Reason)
		case sandbox.State == "starting" && sandbox.Reason != "" && sandbox.Reason != lastReason:
			lastReason = sandbox.Reason
			note(cmd, "%s: %s", sandbox.Host, lastReason)
		case sandbox.State == "deleting":
			return nil, fmt.Errorf("%s was removed before it ran", name)
		case sandbox.State == "waiting" && sandbox.Reason != "" && time.Now().After(deadline):
			return nil, fmt.Errorf("%s is waiting: %s\nIt starts by itself once a host fits; `holdco sandbox rm %[1]s` withdraws it", name, sandbox.Reason)
		}
		if !rpc.Sleep(ctx, sandboxPollInterval) {
			return nil, ctx.Err()
		}
		var err error
		if sandbox, err = client.GetSandbox(ctx, &api.Name{Name: name}); err != nil {
			return nil, err
		}
	}
}

func showSandboxes(cmd *cobra.Command, reply *api.ListSandboxesResponse) error {
	return showList(cmd, reply.Sandboxes, "There are no sandboxes.", "SANDBOX STATE HOST DRIVER ISOLATION FIRM REASON", func(s *api.Sandbox) []string {
		reason, _, _ := strings.Cut(s.Reason, "\n") // The other lines are console output, which `sandbox show` prints.
		return []string{s.Name, s.State, s.Host, s.Driver, s.Isolation, s.Firm, reason}
	})
}

func showSandboxState(cmd *cobra.Command, sandbox *api.Sandbox) error {
	return showLine(cmd, sandbox, "%s is %s.", sandbox.Name, sandbox.State)
}

func showSandbox(cmd *cobra.Command, client *api.Client, args []string) error {
	sandbox, err := client.GetSandbox(cmd.Context(), &api.Name{Name: args[0]})
	if err != nil {
		return err
	}
	use := usageOf(cmd.Context(), client, sandbox)
	return show(cmd, sandboxWithUsage{sandbox, use}, func(w io.Writer) {
		printSandbox(w, sandbox)
		printUsage(w, use)
		for i, rule := range sandbox.Profile.GetRules() {
			if i == 0 {
				fmt.Fprintln(w, "\nRules of its profile:")
			}
			fmt.Fprintln(w, " ", termtext.Line(policy.Describe(rule)))
		}
	})
}

func printSandbox(w io.Writer, sandbox *api.Sandbox) {
	p := cmp.Or(sandbox.Profile, &api.Profile{})
	var limits []string
	for _, limit := range []struct {
		set  bool
		text string
	}{
		{p.Cpus > 0, fmt.Sprint("cpus ", p.Cpus)}, {p.Memory > 0, "memory " + console.ByteSize(p.Memory)},
		{p.Disk > 0, "disk " + console.ByteSize(p.Disk)}, {p.Pids > 0, fmt.Sprint("pids ", p.Pids)},
	} {
		if limit.set {
			limits = append(limits, limit.text)
		}
	}
	reason, console, _ := strings.Cut(sandbox.Reason, "\n")
	printFields(w, []field{
		{"Sandbox", sandbox.Name}, {"State", sandbox.State}, {"Firm", sandbox.Firm}, {"Host", sandbox.Host}, {"Driver", sandbox.Driver},
		{"Boundary", drivers.DescribeIsolation(sandbox.Isolation)}, {"Profile", p.Name}, {"Image", p.Image}, {"Limits", strings.Join(limits, ", ")},
		{"Not enforced", strings.Join(sandbox.Unenforced, ", ")}, {"Permits", strings.Join(p.Permit, ", ")},
		{"Created", dateTime(sandbox.CreatedAt)}, {"Reason", reason},
	})
	if console != "" {
		printQuoted(w, console)
	}
}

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
