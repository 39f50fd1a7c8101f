package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"holdco/internal/wire"
)

// explain returns why a sandbox has to wait and how to fix that, based on the host and driver that came nearest to fitting. The text
// is stored in the sandbox's row, so it avoids changing figures such as free memory: each change would cost a Raft write.
func explain(nearest *option, sandbox *wire.Sandbox) string {
	if nearest == nil {
		return "the cluster has no hosts; make a token with `holdco token create --role agent` and run `holdco agent join TOKEN` on one"
	}
	profile, host := sandbox.GetInfo().GetProfile(), nearest.host
	switch nearest.obstacle {
	case hostDown:
		return fmt.Sprintf("every host is down; start one again, such as %s, with `holdco agent run`", host.GetName())
	case hostJoining:
		return fmt.Sprintf("no host is ready yet; %s is joining, and its log says what holds it up", host.GetName())
	case wrongLabels:
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(profile.GetHostLabels())) {
			labels = append(labels, key+"="+profile.GetHostLabels()[key])
		}
		return fmt.Sprintf("no ready host has the labels %s; start an agent with --label, or change `host_labels`", strings.Join(labels, ", "))
	case olderRelease:
		return fmt.Sprintf("host %s could take it, but runs an older release, which would not enforce all of its policy; upgrade that host", host.GetName())
	case hostDraining:
		return fmt.Sprintf("the hosts that could take it are being drained; add one, or run `holdco host drain %s --undo`", host.GetName())
	case lacksProgram:
		return fmt.Sprintf("host %s could take it, but lacks %s; install that there, and restart its agent", host.GetName(), missingProgram(host.Host, sandbox))
	case hostFaulty:
		return host.GetFault().GetReason()
	case driverFailing:
		return fmt.Sprintf("host %s could take it, but can't start sandboxes: %s", host.GetName(), nearest.driver.GetFailure())
	case lowDisk:
		return fmt.Sprintf("host %s could take it, but is short of disk; free some there, or lower its --min-free-disk", host.GetName())
	case noIsolation:
		return fmt.Sprintf("no host offers `isolation: %s`%s; add a host that does, or name a weaker isolation",
			isolationOf(profile), driverProblems(host))
	case wrongImage:
		if sandbox.GetImage() == nil {
			return "no host can run `image: host` with this isolation; use `isolation: namespace`, or name an image from `holdco image build`"
		}
		return fmt.Sprintf("no host has a driver that boots built images such as %q%s; add a host that runs Firecracker or QEMU, "+
			"or use `image: host` with `isolation: namespace`", profile.GetImage(), driverProblems(host))
	case wrongArch:
		return fmt.Sprintf("image %q is for %s and the hosts that could run it are %s; build it again on such a host",
			profile.GetImage(), sandbox.GetImage().GetArch(), host.GetArch())
	case unenforced:
		return fmt.Sprintf("no host can enforce these settings with its %s driver: %s; take them out of the profile, or use a driver that enforces them",
			nearest.driver.GetName(), strings.Join(nearest.unenforced, ", "))
	}
	need, capacity := reserve(profile, nearest.driver.GetIsolation()), amountOf(host.GetCapacity())
	if nearest.obstacle == tooLarge {
		short := need.exceeds(capacity)
		return fmt.Sprintf("no host is large enough: it reserves %s and host %s has %s in all; lower `%s` or `reserve.%s`, or add a larger host",
			need.describe(short), host.GetName(), capacity.describe(short), short, short)
	}
	return fmt.Sprintf("no host has %s free; it starts when other sandboxes end, or when you add a host",
		need.describe(need.plus(host.reserved).exceeds(capacity)))
}

func driverProblems(host *hostLoad) string {
	var text string
	for _, driver := range slices.Sorted(maps.Keys(host.GetProblems())) {
		text += fmt.Sprintf(" (%s on %s: %s)", driver, host.GetName(), host.GetProblems()[driver])
	}
	return text
}

func (a amount) describe(resource string) string {
	switch resource {
	case "memory":
		return humanize.IBytes(uint64(a.memory)) + " of memory"
	case "disk":
		return humanize.IBytes(uint64(a.disk)) + " of disk"
	}
	return fmt.Sprintf("%g CPUs", float64(a.milliCPUs)/1000)
}
