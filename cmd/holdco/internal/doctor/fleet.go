package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/drivertable"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/guestcmd"
	"holdco/office/specfile"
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

// checkFleetHost adds checks to the report from the state that a host has sent to the servers.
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

// queueTimeout is how long the scripted firm may wait in the queue for a host.
const queueTimeout = time.Minute

// checkKubernetes tests that firms can use Kubernetes, by running a scripted firm in each way that the hosts support: in a VM for
// each Kubernetes image, and on the namespace driver.
func (r *Report) checkKubernetes(ctx context.Context, client *api.Client, hosts []*api.Host, images []*api.Image) {
	offered := map[string]bool{}
	for _, host := range hosts {
		for _, driver := range host.Drivers {
			if host.State == wire.Ready && !host.LowDisk && slices.Contains(driver.Enforces, "containers") {
				offered[driver.Isolation] = true
			}
		}
	}
	booted := false
	for _, image := range images {
		if offered["vm"] && (image.Name == "kubernetes" || image.Name == "k3s") {
			booted = true
			r.tryFirm(ctx, client, "kubernetes vm "+image.Name, "vm", image.Name)
		}
	}
	if offered["vm"] && !booted {
		r.add("kubernetes vm", stateUnproved, "the cluster has no image for a node", "run `holdco image build kubernetes`")
	}
	if offered["namespace"] {
		r.tryFirm(ctx, client, "kubernetes namespace", "namespace", wire.HostImage)
	}
	if len(offered) == 0 {
		r.add("kubernetes", stateUnproved, "no host can run containers", "give a host a VM driver, or run its agent as root with cgroups")
	}
}

func (r *Report) tryFirm(ctx context.Context, client *api.Client, check, isolation, image string) {
	name, began := &api.Name{Name: "doctor-" + strings.ToLower(rand.Text()[:8])}, time.Now()
	firm, err := client.StartFirm(ctx, specfile.Trial(name.Name, isolation, image))
	if status.Code(err) == codes.PermissionDenied {
		r.add(check, stateUnproved, "this token may not start a firm", "use an admin's")
		return
	}
	if err == nil {
		defer r.removeFirm(ctx, client, name)
		console.Note(r.stderr, "Running the scripted firm %s, for the check %q.", name.Name, check)
	}
	for err == nil && firm.State == "queued" && time.Since(began) < queueTimeout && rpc.Sleep(ctx, time.Second/4) {
		firm, err = client.GetFirm(ctx, name)
	}
	if err == nil && firm.State != "queued" {
		firm, err = remote.FollowFirm(ctx, client, name.Name, r.stderr, "  ")
	}
	switch {
	case err != nil:
		r.OK = false
		r.addResult(check, "", err)
	case firm.State == "queued":
		r.add(check, stateUnproved, "its firm could not start: "+firm.Reason, "make room on a host that can run containers, and try again")
	case firm.Outcome == office.OutcomeGoalMet:
		r.add(check, stateOK, fmt.Sprintf("a scripted firm released a server in %s", time.Since(began).Round(time.Second)), "")
	case strings.Contains(firm.Reason, guestcmd.KubeMissing):
		r.add(check, stateUnproved, firm.Reason, "install those programs, if firms are to have Kubernetes there")
	default:
		r.OK = false
		r.add(check, stateFailed, "a scripted firm ended as "+firm.Outcome+": "+firm.Reason+blockedTaskMail(ctx, client, name), "see what a node needs, in docs/kubernetes.md")
	}
}

// blockedTaskMail returns the body of the first mail about a blocked task, which holds the output of the failed command.
func blockedTaskMail(ctx context.Context, client *api.Client, firm *api.Name) string {
	reply, _ := client.ListMail(ctx, firm) // The check can be reported without the mail.
	for _, mail := range reply.GetMail() {
		if strings.Contains(mail.Subject, "is blocked") {
			return "\n" + mail.Body
		}
	}
	return ""
}

// removeFirm deletes the scripted firm, even after Ctrl-C has ended ctx.
func (r *Report) removeFirm(ctx context.Context, client *api.Client, firm *api.Name) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if _, err := client.DeleteFirm(ctx, firm); err != nil {
		r.add("firm "+firm.Name, stateFailed, "it could not be removed: "+console.ErrorText(err), "run `holdco firm rm "+firm.Name+"` as an admin")
	}
}
