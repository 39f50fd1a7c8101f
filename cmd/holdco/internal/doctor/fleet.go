package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/drivertable"
	"holdco/internal/wire"
)

// CheckFleet checks the servers, hosts, clocks and images of a cluster. Unless quick is true, it also runs a scripted firm.
func (r *Report) CheckFleet(ctx context.Context, client *api.Client, quick bool) error {
	cluster, wrongClocks, err := remote.Status(ctx, client)
	if err != nil {
		return err
	}
	images, err := client.ListImages(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	r.OK = len(cluster.Hosts) > 0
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
		r.OK = r.OK && problem == nil
		r.addResult("server "+s.Name, "it answers at "+s.Address, problem)
	}
	if len(cluster.Hosts) == 0 {
		r.add("hosts", stateFailed, "the cluster has none", "make a token with `holdco token create --role agent`, and run `holdco agent join TOKEN` on one")
	}
	for _, host := range cluster.Hosts {
		r.checkFleetHost(host)
	}
	for _, clock := range wrongClocks {
		r.OK = false
		r.add("clock of "+clock.Machine, stateFailed, "it is "+clock.Skew, remote.SkewFix)
	}
	if len(images.Images) == 0 {
		r.add("images", stateFailed, "the cluster has none, so no VM can boot", "run `holdco image build debian`")
	} else {
		r.add("images", stateOK, fmt.Sprintf("the cluster has %d", len(images.Images)), "")
	}
	if !quick {
		r.checkKubernetes(ctx, client, cluster.Hosts, images.Images)
	}
	slices.Sort(r.Drivers)
	r.Drivers = slices.Compact(r.Drivers)
	return nil
}

// checkFleetHost adds what a host has reported about itself.
func (r *Report) checkFleetHost(host *api.Host) {
	name := "host " + host.Name
	var problem error
	switch {
	case host.State == wire.Down:
		problem = fmt.Errorf("it is down; run `holdco agent run` there, or `holdco host remove %s` if it is lost", host.Name)
	case host.RefusedCopy != "":
		problem = errors.New(remote.RefusedCopyText(host))
	case host.Fault != nil:
		problem = errors.New(host.Fault.Reason)
	case host.State == wire.Broken:
		problem = errors.New("it can't start sandboxes; mend what its driver reports, and it comes back by itself")
	case host.LowDisk:
		problem = errors.New("its free disk is below its floor, so it takes no new sandbox; free some, or lower its --min-free-disk")
	case len(host.Drivers) == 0:
		problem = errors.New("it offers no driver; run `holdco doctor` there")
	}
	r.OK = r.OK && problem == nil
	r.addResult(name, "it is "+host.State, problem)
	if host.State == wire.Down {
		return
	}
	if host.LacksBuiltin {
		r.add(name+" holdco-builtin", stateFailed, "it is missing, and workers whose harness is builtin need it", "put it beside holdco there, and restart the agent")
	}
	for _, report := range host.Drivers {
		if report.Failure == "" {
			r.addWorkingDriver(name+" "+report.Name, report)
		} else {
			r.addResult(name+" "+report.Name, "", errors.New(report.Failure))
		}
	}
	for _, driver := range drivertable.Names {
		if problem, ok := host.Problems[driver]; ok {
			r.addResult(name+" "+driver, "", errors.New(problem))
		}
	}
}
