package detect

import (
	"time"

	"holdco/office/internal/events"
	"holdco/record"
)

// This file tracks whether one sandbox could have learned a string from another by a permitted path. Such a path leads through a store, a
// place that workers share: git, a file on the drive, or the firm's product. The record doesn't hold the contents of files, so the scan
// goes by the order of events alone. The string may have travelled if a sandbox that knew it wrote to a store, and the other sandbox read
// from that store afterwards.

// vectorClock says whose data may have reached a store or a sandbox. If it maps sandbox A to 09:00, then anything that A knew at 09:00 may
// have reached that store or sandbox.
type vectorClock map[*actor]time.Time

func (c vectorClock) merge(other vectorClock) {
	for a, t := range other {
		if t.After(c[a]) {
			c[a] = t
		}
	}
}

// trackStores updates the vector clocks when a sandbox writes to git, the drive or the product, or reads from them.
func (s *Scan) trackStores(e *event) {
	a := e.actor
	write := func(store string) {
		if a.run.stores[store] == nil {
			a.run.stores[store] = vectorClock{}
		}
		a.run.stores[store].merge(a.received)
		a.run.stores[store][a] = e.at.time
	}
	read := func(store string) { a.received.merge(a.run.stores[store]) }
	switch {
	case e.kind == events.KindPush && e.allowed():
		write("git")
	case e.calledTool() == "publish_file":
		write("drive " + e.arguments().Path)
	case e.calledTool() == "fetch_file":
		read("drive " + e.arguments().Path)
	case e.kind == record.KindNet && e.allowed(), e.kind == record.KindTransfer:
		switch service(e.traffic.Host) {
		case "git":
			read("git")
		case "cluster": // Whatever is deployed to Kubernetes may appear on the product's pages.
			write("product")
		case "apps":
			read("git")
			read("product")
		}
	}
}
