package drivertest

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"holdco/api"
)

// pause pauses a sandbox through one handle and resumes it through another, as happens across an agent's restart.
func pause(t *testing.T, b *Bench) {
	const pausedFor = 2 * time.Second
	sb := b.Start(t, &api.Profile{})
	must(t, sb.Instance.Resume(b.Context(t)))
	sb.Sh(t, "(while :; do date +%s%3N; sleep 0.1; done > ticks) & while [ ! -s ticks ]; do sleep 0.1; done")
	for range 2 {
		must(t, sb.Instance.Pause(b.Context(t)))
	}
	ctx, cancel := context.WithTimeout(b.Context(t), pausedFor)
	defer cancel()
	if _, err := sb.Client.Run(ctx, shell(":")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a command in a paused sandbox gave %v", err)
	}
	next, err := b.Driver.Adopt(b.Context(t), sb.Dir)
	must(t, err)
	defer next.Close()
	must(t, next.Resume(b.Context(t)))

	// The checks below hold however slow the host is.
	var last, longest int64
	for _, tick := range strings.Fields(sb.Sh(t, "n=$(wc -l < ticks); until [ $(wc -l < ticks) -gt $((n+1)) ]; do sleep 0.1; done; cat ticks")) {
		now, err := strconv.ParseInt(tick, 10, 64)
		must(t, err)
		if last != 0 {
			longest = max(longest, now-last)
		}
		last = now
	}
	if longest < pausedFor.Milliseconds()*9/10 {
		t.Errorf("a background loop stood still for %d ms at most, in a pause of %s", longest, pausedFor)
	}
	before := time.Now()
	must(t, sb.Client.Wake(b.Context(t)))
	if now, _ := strconv.ParseInt(sb.Sh(t, "date +%s"), 10, 64); now < before.Unix()-1 || now > time.Now().Unix()+1 {
		t.Errorf("the sandbox's clock says %s at %s", time.Unix(now, 0), time.Now())
	}

	must(t, next.Pause(b.Context(t)))
	b.destroyNow(t, sb.Dir)
	nothingLeft(t, sb.Dir)
}
