//go:build full

package bench

import (
	"fmt"
	"testing"
	"time"
)

var _ = row("idle", func(t *testing.T) {
	const firms = 10
	cpu := countCPU(t)
	d := deploy(t, 1)
	// CPU use is measured over 30 s, so that the daemons' periodic work, every 3 and 10 s, runs a whole number of times.
	use := func(name string) series {
		time.Sleep(3 * time.Second)
		began, before := time.Now(), cpu()
		time.Sleep(30 * time.Second)
		return series{name, []float64{100 * float64(cpu()-before) / float64(time.Since(began))}}
	}
	empty := use("no firm")
	for i := range firms {
		d.idleFirm(fmt.Sprint("firm-", i))
	}
	with := use(fmt.Sprint(firms, " idle firms"))
	report("CPU of a server, an agent, and scripted firms of a CEO and git that wait for their Board", "% of a core", with, empty, target{})
	fmt.Printf("  %-28s %9s %% of a core\n", "for each firm", figure((with.values[0]-empty.values[0])/firms))
})
