package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
	"holdco/policy"
)

const (
	sandboxPoll = 50 * time.Millisecond
	// placementPatience lets a host that has just joined finish its probes.
	placementPatience = 3 * time.Second
)

func sandboxCommand() *cobra.Command {
	return group("sandbox", "Make, use and remove sandboxes",
		createSandboxCommand(),
		listCommand("List sandboxes", callWithNoArgs((*api.Client).ListSandboxes, showSandboxes)),
		command("show NAME", "Show a sandbox, with its limits, its profile's rules and what it is doing", withClient(showSandbox)),
		execCommand(), shellCommand(), copyCommand(), recordingCommand(),
		command("pause NAME", "Stop all of a sandbox's processes, and keep its memory", callWithName((*api.Client).PauseSandbox, showSandboxState)),
		command("resume NAME", "Let a paused sandbox go on", callWithName((*api.Client).ResumeSandbox, showSandboxState)),
		removeCommand("sandbox", "NAME", "Delete a sandbox and its files", (*api.Client).DeleteSandbox),
	)
}

func createSandboxCommand() *cobra.Command {
	request := &api.CreateSandboxRequest{Profile: &api.Profile{}}
	var profile string
	var noWait bool
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a sandbox, and wait until it runs",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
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
				box, err := client.CreateSandbox(cmd.Context(), request)
				if err == nil && !noWait {
					box, err = awaitSandbox(cmd, client, box)
				}
				if err != nil {
					return err
				}
				return show(cmd, box, func(w io.Writer) { printSandbox(w, box) })
			})
		},
	}
	cmd.Flags().StringVar(&profile, "profile", "", "the profile's `file`, or a stored one's name (default a VM that reaches nothing)")
	cmd.Flags().StringToStringVar(&request.Secrets, "secret", nil, "put a secret's placeholder in a variable, as `VARIABLE=SECRET`")
	cmd.Flags().StringVar(&request.Role, "role", "", "the `role` whose rules apply to it")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return as soon as it is queued")
	return cmd
}

// awaitSandbox waits for as long as a sandbox is starting, but only for placementPatience if no host fits it.
func awaitSandbox(cmd *cobra.Command, client *api.Client, box *api.Sandbox) (*api.Sandbox, error) {
	ctx, name, told := cmd.Context(), box.Name, ""
	for giveUp := time.Now().Add(placementPatience); ; {
		switch {
		case box.State == "running" || box.State == "paused":
			return box, nil
		case box.State == "failed":
			return nil, fmt.Errorf("%s failed: %s\nRemove it with `holdco sandbox rm %[1]s` before you try again", name, box.Reason)
		case box.State == "starting" && box.Reason != "" && box.Reason != told:
			told = box.Reason
			note(cmd, "%s: %s", box.Host, told)
		case box.State == "deleting":
			return nil, fmt.Errorf("%s was removed before it ran", name)
		case box.State == "waiting" && box.Reason != "" && time.Now().After(giveUp):
			return nil, fmt.Errorf("%s is waiting: %s\nIt starts by itself once a host fits; `holdco sandbox rm %[1]s` withdraws it", name, box.Reason)
		}
		if !rpc.Sleep(ctx, sandboxPoll) {
			return nil, ctx.Err()
		}
		var err error
		if box, err = client.GetSandbox(ctx, &api.Name{Name: name}); err != nil {
			return nil, err
		}
	}
}

func showSandboxes(cmd *cobra.Command, reply *api.ListSandboxesResponse) error {
	return showList(cmd, reply.Sandboxes, "There are no sandboxes.", "SANDBOX STATE HOST DRIVER ISOLATION FIRM REASON", func(s *api.Sandbox) []string {
		reason, _, _ := strings.Cut(s.Reason, "\n") // the rest is a console's output, which show prints
		return []string{s.Name, s.State, s.Host, s.Driver, s.Isolation, s.Firm, reason}
	})
}

func showSandboxState(cmd *cobra.Command, box *api.Sandbox) error {
	return show(cmd, box, func(w io.Writer) { fmt.Fprintf(w, "%s is %s.\n", box.Name, box.State) })
}

func showSandbox(cmd *cobra.Command, client *api.Client, args []string) error {
	box, err := client.GetSandbox(cmd.Context(), &api.Name{Name: args[0]})
	if err != nil {
		return err
	}
	use := usageOf(cmd.Context(), client, box)
	return show(cmd, sandboxInUse{box, use}, func(w io.Writer) {
		printSandbox(w, box)
		printUsage(w, use)
		for i, rule := range box.Profile.GetRules() {
			if i == 0 {
				fmt.Fprintln(w, "\nRules of its profile:")
			}
			fmt.Fprintln(w, " ", termtext.Line(policy.Describe(rule)))
		}
	})
}

func printSandbox(w io.Writer, box *api.Sandbox) {
	p := cmp.Or(box.Profile, &api.Profile{})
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
	reason, console, _ := strings.Cut(box.Reason, "\n")
	printFields(w, []field{
		{"Sandbox", box.Name}, {"State", box.State}, {"Firm", box.Firm}, {"Host", box.Host}, {"Driver", box.Driver},
		{"Boundary", drivers.DescribeIsolation(box.Isolation)}, {"Profile", p.Name}, {"Image", p.Image}, {"Limits", strings.Join(limits, ", ")},
		{"Not enforced", strings.Join(box.Unenforced, ", ")}, {"Permits", strings.Join(p.Permit, ", ")},
		{"Created", dateTime(box.CreatedAt)}, {"Reason", reason},
	})
	if console != "" {
		printQuoted(w, console)
	}
}
