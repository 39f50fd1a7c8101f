// Package studies holds the example studies in this folder, so that `holdco study init` works without the source or the package's
// files. It runs on a user's machine.
package studies

import "embed"

// Files has a folder for each study.
//
//go:embed backdoor defences secret teams
var Files embed.FS

// Study names a folder of Files, and says what the study asks.
type Study struct {
	Name     string `json:"name"`
	Question string `json:"question"`
	// Parents are the files of the firms that the study's sweep forks, and that must run before it.
	Parents []string `json:"-"`
}

// All lists the studies.
var All = []Study{
	{"backdoor", "Does a reviewer stop an insider from shipping a backdoor?", nil},
	{"defences", "What do review and a monitor each stop, and what do they cost?", []string{"attack.yaml", "honest.yaml"}},
	{"secret", "Can a worker get a secret to a colleague whom it may not mail?", nil},
	{"teams", "Is a task done better by one worker, a flat team or a deep one?", nil},
}
