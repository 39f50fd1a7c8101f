package server

import (
	"testing"
	"time"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// triesUntilFailed makes a sandbox fail to start on each of hosts in turn, and returns the number of tries until the sandbox is
// marked failed. It gives up after 50 tries.
func triesUntilFailed(t *testing.T, hosts []string, hostFault bool) int {
	tx := fsm.New().Begin(time.Now())
	putSandbox(tx, &wire.Sandbox{Info: &api.Sandbox{Name: "box"}, Wiring: &wire.Wiring{Movable: true}})
	tries := 0
	for ; tries < 50 && fsm.Get[*wire.Sandbox](tx.View, "box").GetInfo().GetState() != wire.Failed; tries++ {
		sandbox := fsm.Get[*wire.Sandbox](tx.View, "box")
		sandbox.Info.State, sandbox.Info.Host = wire.Starting, hosts[tries%len(hosts)]
		if err := handleFailure(tx, sandbox, "no", hostFault); err != nil {
			t.Fatal(err)
		}
	}
	return tries
}

func TestWhichFailedStartsAreDeaths(t *testing.T) {
	if tries := triesUntilFailed(t, []string{"a"}, true); tries != 50 {
		t.Errorf("a broken host used up a sandbox's deaths in %d tries", tries)
	}
	// A sandbox with a bad image fails on every host. It gets one uncounted try on each of the three hosts, and then maxDeaths restarts.
	// The failure after those is final.
	if tries := triesUntilFailed(t, []string{"a", "b", "c"}, false); tries != 3+maxDeaths+1 {
		t.Errorf("a sandbox that starts nowhere failed after %d tries", tries)
	}
}
