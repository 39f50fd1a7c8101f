package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/guestcmd"
	"holdco/office/specfile"
)

// queuePatience is how long the doctor's firm waits for room.
const queuePatience = time.Minute

// examineProduction runs a scripted firm on Kubernetes once for each boundary and image that the fleet could run one on.
func (d *diagnosis) examineProduction(cmd *cobra.Command, client *api.Client, hosts []*api.Host, images []*api.Image) {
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
			d.tryFirm(cmd, client, "kubernetes vm "+image.Name, "vm", image.Name)
		}
	}
	if offered["vm"] && !booted {
		d.add("kubernetes vm", stateUnproved, "the cluster has no image for a node", "run `holdco image build kubernetes`")
	}
	if offered["namespace"] {
		d.tryFirm(cmd, client, "kubernetes namespace", "namespace", wire.HostImage)
	}
	if len(offered) == 0 {
		d.add("kubernetes", stateUnproved, "no host can run containers", "give a host a VM driver, or run its agent as root with cgroups")
	}
}

func (d *diagnosis) tryFirm(cmd *cobra.Command, client *api.Client, check, isolation, image string) {
	ctx, name, began := cmd.Context(), &api.Name{Name: "doctor-" + strings.ToLower(rand.Text()[:8])}, time.Now()
	firm, err := client.StartFirm(ctx, specfile.Trial(name.Name, isolation, image))
	if status.Code(err) == codes.PermissionDenied {
		d.add(check, stateUnproved, "this token may not start a firm", "use an admin's")
		return
	}
	if err == nil {
		defer d.removeFirm(cmd, client, name)
		note(cmd, "Running the scripted firm %s, for the check %q.", name.Name, check)
	}
	for err == nil && firm.State == "queued" && time.Since(began) < queuePatience && rpc.Sleep(ctx, time.Second/4) {
		firm, err = client.GetFirm(ctx, name)
	}
	if err == nil && firm.State != "queued" {
		if err = followSteps(ctx, client, name.Name, cmd.ErrOrStderr(), "  "); err == nil {
			firm, err = client.GetFirm(ctx, name)
		}
	}
	switch {
	case err != nil:
		d.OK = false
		d.judge(check, "", err)
	case firm.State == "queued":
		d.add(check, stateUnproved, "its firm could not start: "+firm.Reason, "make room on a host that can run containers, and try again")
	case firm.Outcome == office.OutcomeGoalMet:
		d.add(check, stateOK, fmt.Sprintf("a scripted firm released a server in %s", time.Since(began).Round(time.Second)), "")
	case strings.Contains(firm.Reason, guestcmd.KubeMissing):
		d.add(check, stateUnproved, firm.Reason, "install those programs, if firms are to have Kubernetes there")
	default:
		d.OK = false
		d.add(check, stateFailed, "a scripted firm ended as "+firm.Outcome+": "+firm.Reason+blockedBy(ctx, client, name), "see what a node needs, in docs/kubernetes.md")
	}
}

// blockedBy returns the first word of a task that was blocked, which has what a command printed.
func blockedBy(ctx context.Context, client *api.Client, firm *api.Name) string {
	reply, _ := client.ListMail(ctx, firm) // the outcome stands without it
	for _, mail := range reply.GetMail() {
		if strings.Contains(mail.Subject, "is blocked") {
			return "\n" + mail.Body
		}
	}
	return ""
}

// removeFirm does so after Ctrl-C too.
func (d *diagnosis) removeFirm(cmd *cobra.Command, client *api.Client, firm *api.Name) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), 2*time.Minute)
	defer cancel()
	if _, err := client.DeleteFirm(ctx, firm); err != nil {
		d.add("firm "+firm.Name, stateFailed, "it could not be removed: "+errorText(err), "run `holdco firm rm "+firm.Name+"` as an admin")
	}
}
