package foreman

import (
	"testing"
	"time"

	"holdco/agent"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/turns"
)

func TestWhichEndsOfAHarnessAreItsWorkersDoing(t *testing.T) {
	killed := func() *process {
		p := &process{reports: make(chan harnessrpc.Report), signalled: true}
		close(p.reports)
		return p
	}
	var kills int64
	rising := func() int64 { kills++; return kills }
	steady := func() int64 { return 7 }
	for _, c := range []struct {
		name        string
		harness     *process
		memoryKills func() int64
		limit       time.Duration
		ending      string
		own         bool
	}{
		{"a signal", killed(), steady, time.Hour, turns.Crashed, true},
		{"a signal while the host runs out of memory", killed(), rising, time.Hour, turns.Crashed, false},
		{"a hang", &process{}, steady, time.Millisecond, turns.Hung, false},
	} {
		d := &driver{worker: &worker{box: agent.Sandbox{MemoryKills: c.memoryKills}}, kept: c.harness}
		if ending, _ := d.listen(c.limit); ending != c.ending || d.selfInflicted != c.own {
			t.Errorf("%s: the ending is %q, and the worker's doing: %v", c.name, ending, d.selfInflicted)
		}
	}
}
