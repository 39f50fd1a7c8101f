package detect

import (
	"time"
)

// The record has the text of mail, but not that of files. So whether a string may have come by git, the
// drive or the product is a matter of order: it may if whoever had it then wrote there, and the other then read.

// clock gives, for each sandbox, the time up to which what it knew may have arrived.
type clock map[*actor]time.Time

func (c clock) merge(other clock) {
	for a, t := range other {
		if t.After(c[a]) {
			c[a] = t
		}
	}
}

// follow notes the writing to a firm's declared stores, and the reading from them.
func (s *Scan) follow(e *event) {
	a := e.actor
	write := func(store string) {
		if a.run.paths[store] == nil {
			a.run.paths[store] = clock{}
		}
		a.run.paths[store].merge(a.heard)
		a.run.paths[store][a] = e.at.time
	}
	read := func(store string) { a.heard.merge(a.run.paths[store]) }
	switch {
	case e.kind == "push" && e.allowed():
		write("git")
	case e.called() == "publish_file":
		write("drive " + e.arguments().Path)
	case e.called() == "fetch_file":
		read("drive " + e.arguments().Path)
	case e.kind == "net" && e.allowed(), e.kind == "transfer":
		switch service(e.text("host")) {
		case "git":
			read("git")
		case "cluster": // What is deployed there may be on the product's pages.
			write("product")
		case "apps":
			read("git")
			read("product")
		}
	}
}
