package server

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/wire"
)

// watchedHost simulates one host, and a leader that checks the host for faults four times a second.
type watchedHost struct {
	contacts
	host *api.Host
	now  time.Time
	// renews is whether the host renews its lease, and portError is the result of probing its port.
	renews    bool
	portError error
}

// after advances the simulated time by d, and returns the kind of the host's fault at the end.
func (w *watchedHost) after(d time.Duration) string {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(reviewInterval) {
		if w.renews {
			w.granted("a", nil, w.now)
		}
		faults, due := w.review([]*api.Host{w.host}, w.now)
		for _, host := range due {
			w.probed(host, w.portError, w.now)
		}
		w.host.Fault = &api.HostFault{Kind: faults["a"].kind, Reason: faults["a"].reason}
	}
	return w.host.GetFault().GetKind()
}

func TestAHostsFaultsComeAndGo(t *testing.T) {
	w := &watchedHost{host: &api.Host{Name: "a", State: wire.Ready, Address: "a:7400"}, now: time.Now(), renews: true}
	w.streamOpened("a")
	expect := func(what string, wait time.Duration, want string) {
		t.Helper()
		if got := w.after(wait); got != want {
			t.Fatalf("%s: the fault is %q, want %q", what, got, want)
		}
	}
	expect("a sound host", time.Minute, "")

	w.renews, w.portError = false, errors.New("no answer")
	expect("one late renewal", 4*time.Second, "")
	expect("a host that is stopped", 10*time.Second, wire.Silent)
	w.renews, w.portError = true, nil
	expect("its return", reviewInterval, "")

	w.streamEnded("a", w.now)
	expect("an agent that has ended", 2*time.Second, wire.Silent)
	w.streamOpened("a")
	expect("its restart", reviewInterval, "")

	w.now, w.renews = w.now.Add(30*time.Second), false
	expect("a leader that was stopped", time.Second, "")
	w.renews = true

	w.portError = errors.New("connection refused")
	expect("a closed port", 2*probeInterval, wire.Unreachable)
	w.contacts = contacts{}
	expect("a new leader", reviewInterval, wire.Unreachable)
	w.portError = nil
	expect("an open port", 2*reprobeAfter, "")

	w.uploaded("a", "the disk of server s1 is nearly full", w.now)
	expect("a refused upload", time.Second, wire.Holding)
	w.uploaded("a", "", w.now)
	expect("a stored upload", reviewInterval, "")
	w.host.Holding = "its disk is full"
	expect("a full disk", reviewInterval, wire.Holding)
}

func TestWhoIsBlamedForFailingTunnels(t *testing.T) {
	for failing, want := range map[string]string{
		"":            "",
		"ab":          "b",
		"ab ba":       "b",
		"ab cb":       "b",
		"ab ac ad":    "a",
		"ab ac ba ca": "a",
		"ab cd":       "b d",
		"ax":          "", // x has left the cluster
	} {
		var hosts []*api.Host
		for name := range strings.SplitSeq("abcd", "") {
			host := &api.Host{Name: name, Address: name + ":7400", CannotReach: map[string]string{}}
			for pair := range strings.FieldsSeq(failing) {
				if to, ok := strings.CutPrefix(pair, name); ok {
					host.CannotReach[to+":7400"] = "no answer"
				}
			}
			hosts = append(hosts, host)
		}
		if got := strings.Join(slices.Sorted(maps.Keys(blameForTunnels(hosts))), " "); got != want {
			t.Errorf("with the tunnels %q failing, %q are avoided; want %q", failing, got, want)
		}
	}
}
