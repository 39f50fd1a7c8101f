// Package doctor runs the checks of `holdco doctor`, on this host or across a cluster, and gives a fix for each failure.
// It runs in the holdco command on a user's machine.
package doctor

import (
	"cmp"
	"io"
	"strings"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/drivers"
)

// The states of a Check.
const (
	stateOK = "ok"
	// stateUnproved means that the check could not be made, for example because there was no image to boot.
	stateUnproved = "unproved"
	stateFailed   = "failed"
)

// Check is the result of one check. It has a Fix unless its state is ok.
type Check struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

// Report collects the results of CheckHost or CheckFleet.
type Report struct {
	OK bool `json:"ok"`
	// Drivers names the drivers that have run a sandbox.
	Drivers []string `json:"drivers"`
	Checks  []Check  `json:"checks"`

	stderr io.Writer
}

// NewReport returns an empty report, whose checks write their progress to stderr.
func NewReport(stderr io.Writer) *Report { return &Report{Drivers: []string{}, stderr: stderr} }

func (r *Report) add(name, state, detail, fix string) {
	r.Checks = append(r.Checks, Check{name, state, detail, fix})
}

// addResult adds a check that passed, with okDetail, if problem is nil. Otherwise it adds a failed check. The first line
// of problem has the form "cause; fix", and any further lines are a log.
func (r *Report) addResult(name, okDetail string, problem error) {
	if problem == nil {
		r.add(name, stateOK, okDetail, "")
		return
	}
	line, log, _ := strings.Cut(console.ErrorText(problem), "\n")
	cause, fix, _ := strings.Cut(line, "; ")
	r.add(name, stateFailed, strings.TrimSpace(cause+"\n"+log), cmp.Or(fix, "see what a host needs, in docs/sandboxes.md"))
}

func (r *Report) addWorkingDriver(name string, driver *api.Driver) {
	r.add(name, stateOK, drivers.Describe(driver), "")
	r.Drivers = append(r.Drivers, driver.Name)
}
