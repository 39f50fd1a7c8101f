package drivertest

import (
	"fmt"
	"strconv"
	"testing"

	"holdco/api"
)

// limitCases have the names that api.Driver.Enforces uses. Each takes only a few times its limit, so that a driver that
// fails to enforce the limit does the host no harm.
var limitCases = []benchCase{
	{"disk", diskLimit},
	{"memory", memoryLimit},
	{"pids", pidsLimit},
	{"cpus", cpuLimit},
}

func diskLimit(t *testing.T, b *Bench) {
	sb := b.Start(t, &api.Profile{Disk: 32 << 20})
	sb.Sh(t, "head -c 12M /dev/zero > ~/part")
	sb.Refuses(t, "head -c 24M /dev/zero > rest", "no space left")
	sb.Expect(t, "rm rest ~/part; echo room > again; cat again", "room")
}

func memoryLimit(t *testing.T, b *Bench) {
	sb := b.Start(t, &api.Profile{Memory: 192 << 20})
	const hog = "dd if=/dev/zero of=/dev/null count=1 iflag=fullblock bs="
	sb.Sh(t, hog+"16M")
	if b.subject.OwnKernel {
		if status, err := sb.Client.Run(b.Context(t), shell(hog+"400M")); status == 0 && err == nil {
			t.Error("a command took twice the sandbox's memory")
		}
		return
	}
	sb.Refuses(t, hog+"400M", "")
	sb.Expect(t, "echo alive", "alive")
}

func pidsLimit(t *testing.T, b *Bench) {
	const limit = 24
	sb := b.Start(t, &api.Profile{Pids: limit})
	// The shell gives up at the first process that it can't start.
	out := sb.Sh(t, `(i=0; while [ $i -lt 100 ]; do sleep 9999 & i=$((i+1)); echo $i > count; done) 2>/dev/null
		read started < count; echo $started`)
	if started, err := strconv.Atoi(out); err != nil || started < limit-4 || started > limit+16 {
		t.Errorf("%q processes started under a limit of %d", out, limit)
	}
	sb.Sh(t, "kill -KILL -1")
	sb.Expect(t, "echo alive", "alive")
}

// cpuLimit checks only an upper bound on CPU use, which holds however busy the host is. A VM's own accounting can't show
// the limit, since it counts throttled time as used.
func cpuLimit(t *testing.T, b *Bench) {
	if b.subject.OwnKernel {
		t.Skip("only the host can show this, so the driver tests it")
	}
	if b.subject.Image != nil {
		b.Start(t, &api.Profile{Cpus: 1}).Expect(t, "nproc", "1")
		return
	}
	sb := b.Start(t, &api.Profile{Cpus: 0.1})
	out := sb.Sh(t, `read from _ < /proc/uptime; (while :; do :; done) & sleep 1
		ticks=$(cut -d' ' -f14 /proc/$!/stat); read to _ < /proc/uptime; kill $!; echo $ticks $from $to`)
	var ticks, from, to float64
	if _, err := fmt.Sscan(out, &ticks, &from, &to); err != nil || ticks/100 > 0.2*(to-from) {
		t.Errorf("a loop used %v s in %.2f s under a limit of 0.1 CPUs (%q)", ticks/100, to-from, out)
	}
}
