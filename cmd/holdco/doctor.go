package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/internal/wire"
)

// The states of a finding.
const (
	stateOK = "ok"
	// stateUnproved is for what only a boot could show, where there was nothing to boot.
	stateUnproved = "unproved"
	stateFailed   = "failed"
)

// finding is the result of one check. Unless it is ok, it has a fix.
type finding struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

// diagnosis is what doctor prints.
type diagnosis struct {
	OK bool `json:"ok"`
	// Drivers are those that have run a sandbox.
	Drivers []string  `json:"drivers"`
	Checks  []finding `json:"checks"`
}

func (d *diagnosis) add(name, state, detail, fix string) {
	d.Checks = append(d.Checks, finding{name, state, detail, fix})
}

// judge adds good, or else a problem written as "cause; fix". What follows its first line is a log.
func (d *diagnosis) judge(name, good string, problem error) {
	if problem == nil {
		d.add(name, stateOK, good, "")
		return
	}
	line, rest, _ := strings.Cut(errorText(problem), "\n")
	cause, fix, _ := strings.Cut(line, "; ")
	d.add(name, stateFailed, strings.TrimSpace(cause+"\n"+rest), cmp.Or(fix, "see what a host needs, in docs/sandboxes.md"))
}

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	var fleet, quick bool
	var image string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what this host can run, and how to fix what it can't",
		Long: `Say what this host can run, and how to fix what it can't.

Each driver is tried by starting a sandbox. KVM is tried by booting an image: that
of --image, or else the cluster's newest. The status is 0 if any driver works.

With --fleet it reports what the cluster's hosts found of themselves, and runs
a scripted firm on Kubernetes, which takes a minute or more. The status is 0 if
every server is healthy, every host can be reached and can run sandboxes, the
clocks agree, and no such firm failed.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			hasCleanUp.Store(true)
			d := &diagnosis{Drivers: []string{}}
			if fleet {
				err = connected(cmd, func(client *api.Client) error { return d.examineFleet(cmd, client, quick) })
			} else {
				err = d.examineHost(cmd, image)
			}
			if err = cmp.Or(cmd.Context().Err(), err); err != nil {
				return err
			}
			if err := show(cmd, d, d.print); err != nil || d.OK {
				return err
			}
			return exitError{status: exitFailed}
		},
	}
	cmd.Flags().BoolVar(&fleet, "fleet", false, "examine the cluster, in place of this host")
	cmd.Flags().StringVar(&image, "image", "", "boot this `image`: a folder, or a name in the cluster")
	cmd.Flags().BoolVar(&quick, "quick", false, "with --fleet, run no firm")
	cmd.MarkFlagsMutuallyExclusive("fleet", "image")
	return cmd
}

func (d *diagnosis) print(w io.Writer) {
	width := 0
	for _, f := range d.Checks {
		width = max(width, len(f.Name))
	}
	margin := strings.Repeat(" ", len(stateUnproved)+width+4)
	for _, f := range d.Checks {
		fmt.Fprintf(w, "%-*s  %-*s  %s\n", len(stateUnproved), f.State, width, termtext.Line(f.Name), indent(termtext.Block(f.Detail), margin+"| "))
		if f.Fix != "" {
			fmt.Fprintf(w, "%sFix: %s\n", margin, termtext.Line(f.Fix))
		}
	}
	fmt.Fprintf(w, "\nDrivers that work: %s.\n", termtext.Line(cmp.Or(strings.Join(d.Drivers, ", "), "none")))
}

func (d *diagnosis) examineFleet(cmd *cobra.Command, client *api.Client, quick bool) error {
	cluster, offset, err := getStatus(cmd.Context(), client)
	if err != nil {
		return err
	}
	images, err := client.ListImages(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	d.OK = len(cluster.Hosts) > 0
	for _, s := range cluster.Servers {
		var problem error
		switch {
		case s.Healthy:
		case s.Problem != "":
			problem = errors.New(s.Problem)
		case s.CaughtUp != nil && !s.GetCaughtUp():
			problem = errors.New("it has not caught up with the leader; if that lasts, read its log")
		default:
			problem = fmt.Errorf("it does not answer; run `holdco server run` there, or `holdco server remove %s` if it is lost", s.Name)
		}
		d.OK = d.OK && problem == nil
		d.judge("server "+s.Name, "it answers at "+s.Address, problem)
	}
	if len(cluster.Hosts) == 0 {
		d.add("hosts", stateFailed, "the cluster has none", "make a token with `holdco token create --role agent`, and run `holdco agent join TOKEN` on one")
	}
	for _, host := range cluster.Hosts {
		d.examineMember(host)
	}
	for _, clock := range wrongClocks(cluster, offset) {
		d.OK = false
		d.add("clock of "+clock.machine, stateFailed, "it is "+clock.String(), skewFix)
	}
	if len(images.Images) == 0 {
		d.add("images", stateFailed, "the cluster has none, so no VM can boot", "run `holdco image build debian`")
	} else {
		d.add("images", stateOK, fmt.Sprintf("the cluster has %d", len(images.Images)), "")
	}
	if !quick {
		d.examineProduction(cmd, client, cluster.Hosts, images.Images)
	}
	slices.Sort(d.Drivers)
	d.Drivers = slices.Compact(d.Drivers)
	return nil
}

func (d *diagnosis) examineMember(host *api.Host) {
	name := "host " + host.Name
	var problem error
	switch {
	case host.State == wire.Down:
		problem = fmt.Errorf("it is down; run `holdco agent run` there, or `holdco host remove %s` if it is lost", host.Name)
	case host.RefusedCopy != "":
		problem = errors.New(copyWaits(host))
	case host.Fault != nil:
		problem = errors.New(host.Fault.Reason)
	case host.State == wire.Broken:
		problem = errors.New("it can't start sandboxes; mend what its driver reports, and it comes back by itself")
	case host.LowDisk:
		problem = errors.New("its free disk is below its floor, so it takes no new sandbox; free some, or lower its --min-free-disk")
	case len(host.Drivers) == 0:
		problem = errors.New("it offers no driver; run `holdco doctor` there")
	}
	d.OK = d.OK && problem == nil
	if d.judge(name, "it is "+host.State, problem); host.State == wire.Down {
		return
	}
	if host.LacksBuiltin {
		d.add(name+" holdco-builtin", stateFailed, "it is missing, and workers whose harness is builtin need it", "put it beside holdco there, and restart the agent")
	}
	for _, report := range host.Drivers {
		if report.Failure == "" {
			d.works(name+" "+report.Name, report)
		} else {
			d.judge(name+" "+report.Name, "", errors.New(report.Failure))
		}
	}
	for _, driver := range driverNames {
		if problem, ok := host.Problems[driver]; ok {
			d.judge(name+" "+driver, "", errors.New(problem))
		}
	}
}

func (d *diagnosis) works(name string, report *api.Driver) {
	d.add(name, stateOK, describeDriver(report), "")
	d.Drivers = append(d.Drivers, report.Name)
}
