// Package drivers constructs the sandbox drivers for agents, `holdco run` and `holdco doctor`. For the last two, which have no
// scheduler, it also probes and chooses drivers. It runs in the holdco command, on a host or a user's machine. The list of drivers
// and their order come from package drivertable, which the scheduler uses too.
package drivers

import (
	"cmp"
	"slices"
	"strings"

	"holdco/api"
)

// DescribeIsolation says what an isolation means, so that nobody takes a weaker isolation for a VM.
func DescribeIsolation(isolation string) string {
	return cmp.Or(map[string]string{
		"vm":        "vm (a microVM with its own kernel)",
		"gvisor":    "gvisor (a kernel in user space; weaker than a VM)",
		"namespace": "namespace (shares the host's kernel; weaker than a VM)",
	}[isolation], isolation)
}

// Describe gives a driver's isolation, and the limits that the driver can't enforce on its host.
func Describe(d *api.Driver) string {
	text := DescribeIsolation(d.GetIsolation())
	lacks := slices.DeleteFunc([]string{"cpus", "memory", "disk", "pids"}, func(limit string) bool { return slices.Contains(d.GetEnforces(), limit) })
	switch {
	case d.GetEmulated():
		text += ", emulated by QEMU"
	case len(lacks) > 0:
		text += ", with no limit on " + strings.Join(lacks, ", ")
	}
	return text
}
