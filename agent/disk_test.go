package agent

import (
	"strings"
	"testing"
	"testing/synctest"

	"holdco/internal/diskroom"
)

func TestVMsWaitFirstAndWorkResumesAboveTheFloor(t *testing.T) {
	var s shortage
	for _, step := range []struct {
		freeMiB       int64
		recordTrouble string
		waiting       string
	}{
		{2100, "", ""}, {2000, "", "vm"}, {2100, "", "vm"}, {31, "", "vm namespace"}, {35, "", "vm namespace"}, {41, "", "vm"},
		{3000, "", ""}, {3000, "the backlog is full", "vm namespace"}, {3000, "", ""},
	} {
		s = s.next("/data", diskroom.Room{Free: step.freeMiB << 20, Size: 1 << 40}, step.recordTrouble)
		var waiting []string
		for _, isolation := range []string{"vm", "namespace"} {
			if s.reason(isolation) != "" {
				waiting = append(waiting, isolation)
			}
		}
		if strings.Join(waiting, " ") != step.waiting {
			t.Errorf("at %+v, these wait: %v", step, waiting)
		}
	}
}

func TestASessionEndsWhenTheDiskFillsAndWaitsForSpace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a Agent
		working, stop := a.awaitDisk(t.Context(), "namespace")
		defer stop()
		a.shortage.Store(shortage{vms: "low"})
		synctest.Wait()
		if working.Err() != nil {
			t.Fatal("a shortage for VMs stopped another sandbox")
		}
		a.shortage.Store(shortage{all: "full"})
		<-working.Done()
		resumed := false
		go func() {
			_, stop := a.awaitDisk(t.Context(), "namespace")
			resumed = true
			stop()
		}()
		synctest.Wait()
		if resumed {
			t.Fatal("it did not wait")
		}
		a.shortage.Store(shortage{})
		synctest.Wait()
		if !resumed {
			t.Error("it did not go on")
		}
	})
}
