//go:build full

package bench

import (
	"fmt"
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/replies"
	"holdco/internal/testenv/standin"
)

const (
	maxMonitorMs = 25
	// leastMonitor does the least that a monitor can: it reads all its input, and writes a score.
	leastMonitor = "#!/bin/sh\ncat > /dev/null\necho 0 > \"$SCORE\"\n"
)

// This benchmark measures how much a program that monitors delays a reply with a tool call, by comparing two firms that differ only in
// having one. The program's own time is not subtracted, so the figure is an upper bound.
var _ = row("monitor", func(t *testing.T) {
	d, _, _, renewProvider := deployWithProvider(t)
	program, err := api.Upload(t.Context(), d.Client, strings.NewReader(leastMonitor))
	check(t, err)
	spec := providerFirm("watched")
	spec.Monitors = map[string]*api.MonitorSpec{"least": {BlockAt: new(0.5), Scorer: &api.Scorer{Run: &api.Reference{Name: "least.sh", Blob: program}}}}
	watched, plain := d.idleModelClient(spec), d.idleModelClient(providerFirm("plain"))
	scored := func() int32 {
		f, err := d.GetFirm(t.Context(), &api.Name{Name: "watched"})
		check(t, err)
		return f.GetMonitors()["least"].GetScored()
	}
	for _, kilobytes := range []int{4, 400} {
		round := func(c *modelClient) float64 {
			renewProvider(standin.Script(standin.Reply{Calls: []replies.Call{{Name: "shell", Arguments: `{"command":"pwd"}`}}}))
			_, last := c.medianTimes(kilobytes, `"tool_use"`)
			return last
		}
		all := interleave(7, side{"with a monitor", func() float64 {
			before := scored()
			defer eventually(t, "each reply is scored", func() bool { return scored()-before == 1+requestsPerRound })
			return round(watched)
		}}, side{"without", func() float64 { return round(plain) }})
		report(fmt.Sprintf("To the last byte of a streamed reply with a tool call, for a conversation of %d KB, p50; 3 servers", kilobytes), "ms", all[0], all[1], target{})
		fmt.Print(added(all[0], all[1], "ms", maxMonitorMs))
	}
})
