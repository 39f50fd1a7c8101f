//go:build full

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLongRecordIsQueriedAndVerified(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.holdco("sandbox", "create", "box", "--profile", write(t, "p.yaml", "isolation: namespace\npermit: operator-shell")).ok()
	following := dev.spawn("events", "--follow", "--kind", "operator_exec")
	var middle string
	for i := range 70 {
		if i == 30 {
			middle = time.Now().Format(time.RFC3339Nano)
		}
		dev.holdco("sandbox", "exec", "box", "--", "true", fmt.Sprintf("mark-%d-", i)).ok()
		dev.holdco("events", "--kind", "none").ok() // Reading events makes the host ship a segment.
	}
	eventually(t, "the segments are shelved", func() bool {
		return slices.ContainsFunc(dev.blobs(), func(path string) bool {
			content, _ := os.ReadFile(path)
			return strings.Contains(string(content), "holdco.wire.Segment")
		})
	})
	dev.holdco("sandbox", "exec", "box", "--", "true", "the-last").ok()
	following.await("the-last")
	count := func(flags ...string) int { return len(dev.events(append(flags, "--kind", "operator_exec")...)) }
	if got := [...]int{strings.Count(following.log(), "\n"), count(), count("--sandbox", "box", "--until", middle), count("--since", middle), count("--sandbox", "other")}; got != [...]int{71, 71, 30, 41, 0} {
		t.Errorf("the counts are %v", got)
	}
	contains(t, dev.holdco("events", "verify").ok(), "yes")

	damage(t, dev.blobWith("mark-7-"), "mark-7-")
	contains(t, dev.holdco("events", "verify").exits(1).stderr, "is not intact", "is damaged")
	if r := dev.holdco("events").exits(1); strings.Contains(r.stdout, "MARK") {
		t.Error("a changed event was shown")
	}
}
