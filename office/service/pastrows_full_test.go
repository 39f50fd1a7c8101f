//go:build full

package service_test

import (
	"fmt"
	"sync"
	"testing"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
)

func TestForksShareOnePastUntilAllAreArchived(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.simulate("a")
	c.runParent(nil)
	count := func(kind string) (n int) {
		for _, row := range c.State().View().All() {
			if string(row.Kind.Name()) == kind {
				n++
			}
		}
		return n
	}
	const forks = 20
	must(c.DrainHost(t.Context(), &api.DrainHostRequest{Name: "a"}))
	var calls sync.WaitGroup
	for i := range forks {
		calls.Go(func() {
			must(c.ForkFirm(t.Context(), &api.ForkFirmRequest{Name: "acme", At: "C1", Fork: fmt.Sprint("fork-", i)}))
		})
	}
	calls.Wait()
	if count("SharedPast") != 1 || count("Founding") != 1 || count("Task") != 1 || count("Inheritance") != forks {
		t.Errorf("the FSM has %d pasts, %d specs and %d tasks", count("SharedPast"), count("Founding"), count("Task"))
	}
	must(c.DeleteFirm(t.Context(), &api.Name{Name: "acme"}))
	for i := range forks {
		must(c.CancelFirm(t.Context(), &api.Name{Name: fmt.Sprint("fork-", i)}))
	}
	testcluster.Eventually(t, "the past has left the FSM", func() bool { return count("SharedPast")+count("Founding")+count("Task") == 0 })

	// A server with nothing in its caches brings the past back for a fork that goes back to work.
	c = cluster{c.Restart()}
	must(c.Assign(t.Context(), &api.AssignRequest{Name: "fork-7", Details: "More."}))
	if tasks := must(c.ListTasks(t.Context(), &api.Name{Name: "fork-7"})).GetTasks(); len(tasks) != 2 || count("SharedPast") != 1 || c.Firm("fork-7").GetState() != "queued" {
		t.Errorf("the revived fork has the tasks %v, and is %v", tasks, c.Firm("fork-7"))
	}
}
