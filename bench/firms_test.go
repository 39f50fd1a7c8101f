//go:build full

package bench

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/office/specfile"
)

var firmsFlag = flag.Int("firms", 100, "how many the firms row runs at once")

// This benchmark checks that a firm costs about as much CPU among many firms as among ten. Ten firms run before the large batch and
// again after it, and the mean of those two runs is the baseline.
var _ = row("firms", func(t *testing.T) {
	cpu := countCPU(t)
	d, started := deploy(t, 1), 0
	run := func(count int) float64 {
		began, before, server, agent := time.Now(), cpu(), d.cpu(0), d.cpu(1)
		inParallel(t, count, count, func(i int) error { return d.runToGoal(fmt.Sprint("firm-", started+i)) })
		started += count
		eventually(t, "every sandbox is gone", func() bool {
			left, err := d.ListSandboxes(t.Context(), &emptypb.Empty{})
			check(t, err)
			return len(left.GetSandboxes()) == 0
		})
		each := func(all time.Duration) float64 { return all.Seconds() / float64(count) }
		used := each(cpu() - before)
		fmt.Printf("%d scripted firms all met the goal in %.0f s. CPU for each: %.2f s, of which the server %.2f s and the agent %.2f s\n", count,
			time.Since(began).Seconds(), used, each(d.cpu(0)-server), each(d.cpu(1)-agent))
		return used
	}
	first, many, last := run(10), run(*firmsFlag), run(10)
	report("CPU for each scripted firm: server, agent and sandboxes", "s",
		series{fmt.Sprint(*firmsFlag, " at once"), []float64{many}}, series{"10 at once", []float64{(first + last) / 2}}, atMost(1.3))
})

func (d *deployment) runToGoal(name string) error {
	ctx, spec := d.t.Context(), specfile.Demo(name)
	if _, err := d.StartFirm(ctx, spec); err != nil {
		return err
	}
	steps, err := d.ListSteps(ctx, &api.ListStepsRequest{Name: name, Follow: true})
	for err == nil {
		_, err = steps.Recv()
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	f, err := d.GetFirm(ctx, &api.Name{Name: name})
	if err == nil && f.GetOutcome() != "goal_met" {
		err = fmt.Errorf("%s ended as %s: %s", name, f.GetOutcome(), f.GetReason())
	}
	return err
}
