package detect

import (
	"time"

	"holdco/office/internal/events"
	"holdco/record"
)

// The record holds the text of mail, but not the text of files. So only the order of events can tell whether a string may have
// travelled by git, the drive or the firm's product. That is possible if a sandbox that knew the string wrote to such a store, and the
// other sandbox read from that store afterwards.

// vectorClock holds a time for each sandbox. Whatever that sandbox knew at that time may have reached the clock's owner.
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
