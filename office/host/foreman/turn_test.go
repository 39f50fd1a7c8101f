package foreman

import (
	"testing"
	"time"

	"holdco/agent"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/turns"
)

func TestWhichEndsOfAHarnessAreItsWorkersDoing(t *testing.T) {
	killed := func() *harnessProcess {
		p := &harnessProcess{reports: make(chan harnessrpc.Report), signalled: true}
		close(p.reports)
		return p
	}
	var kills int64
	rising := func() int64 { kills++; return kills }
	steady := func() int64 { return 7 }
	for _, c := range []struct {
		name        string
		harness     *harnessProcess
		memoryKills func() int64
		limit       time.Duration
		ending      string
		own         bool
	}{
		{"a signal", killed(), steady, time.Hour, turns.Crashed, true},
		{"a signal while the host runs out of memory", killed(), rising, time.Hour, turns.Crashed, false},
		{"a hang", &harnessProcess{}, steady, time.Millisecond, turns.Hung, false},
	} {
		d := &turnRunner{worker: &worker{Base: plugin.Base{Sandbox: agent.Sandbox{MemoryKills: c.memoryKills}}}, process: c.harness}
		if ending, _ := d.awaitTurnEnd(c.limit); ending != c.ending || d.selfInflicted != c.own {
			t.Errorf("%s: the ending is %q, and the worker's doing: %v", c.name, ending, d.selfInflicted)
		}
	}
}
