package foreman

import (
	"strconv"
	"testing"
	"time"

	"holdco/office/harness"
	"holdco/office/internal/turns"
)

func TestWhichEndsOfAHarnessAreItsWorkersDoing(t *testing.T) {
	killed := func() *process {
		p := &process{reports: make(chan harness.Report), signalled: true}
		close(p.reports)
		return p
	}
	kills := 0
	rising := func() string { kills++; return strconv.Itoa(kills) }
	steady := func() string { return "7" }
	for _, c := range []struct {
		name        string
		harness     *process
		memoryKills func() string
		limit       time.Duration
		ending      string
		own         bool
	}{
		{"a signal", killed(), steady, time.Hour, turns.Crashed, true},
		{"a signal while the host runs out of memory", killed(), rising, time.Hour, turns.Crashed, false},
		{"a hang", &process{}, steady, time.Millisecond, turns.Hung, false},
	} {
		d := &driver{worker: &worker{}, kept: c.harness}
		if ending, _ := d.listen(c.limit, c.memoryKills); ending != c.ending || d.selfInflicted != c.own {
			t.Errorf("%s: the ending is %q, and the worker's doing: %v", c.name, ending, d.selfInflicted)
		}
	}
}
