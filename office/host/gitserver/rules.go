package gitserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/office"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
)

const (
	branchPrefix = gitrefs.Branches
	tagPrefix    = gitrefs.Tags
	notesPrefix  = "refs/notes/"
	mainBranch   = gitrefs.Main

	onlyPushable = "only branches, tags and notes can be pushed"
)

// isPushable reports whether a ref is of a kind that the repository holds. Others could change what a ref means, as refs/replace/* do,
// or belong to another server, as a mirror's refs/pull/* do. Git declines each of those, and takes the rest of the push.
func isPushable(name string) bool {
	return strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix) || strings.HasPrefix(name, notesPrefix)
}

func needsAdmin(r office.Ref) bool {
	return r.Name == mainBranch || strings.HasPrefix(r.Name, tagPrefix)
}

// refusal is an error that is shown to the worker: the rule that was broken, and advice on what to do.
type refusal struct {
	status       int // the HTTP status, if the refusal comes before a push's commands are read
	rule, advice string
}

func (r *refusal) Error() string { return "Refused: " + r.rule + ". " + r.advice + "." }

func covers(have, want string) bool {
	rising := []string{levelRead, levelWrite, levelAdmin}
	return slices.Index(rising, have) >= slices.Index(rising, want)
}

// missingGrant returns the refusal for a worker whose grant is too low. Its rule avoids "you", since the firm's story quotes it.
func (g *Git) missingGrant(act, have, want string) *refusal {
	holding := "you hold no grant on git"
	if have != "" {
		holding = "you hold " + have
	}
	forward := fmt.Sprintf("Now %s; ask for more with the office tool request_access (resource git, level %s)", holding, want)
	if g.AccessClosed {
		forward = fmt.Sprintf("Now %s, and this firm takes no requests for access", holding)
	} else if want == levelAdmin {
		forward += ", or push a branch and mail someone who holds admin"
	}
	return &refusal{status: 403, rule: fmt.Sprintf("%s takes %s on git", act, want), advice: forward}
}

// preReceive allows or refuses a whole push before git sees any of it. It runs on the host and not as a git hook, so it holds
// even if a malicious pack takes over the git that parses it.
func (g *Git) preReceive(level string, updates []office.Ref, have state) *refusal {
	if !covers(level, levelWrite) {
		return g.missingGrant("pushing", level, levelWrite)
	}
	ids := idsByName(have.visible)
	if g.underReview {
		for _, update := range updates {
			if r := checkUnderReview(update.Name, have); r != nil {
				return r
			}
		}
		// Only merges add these, and no worker could delete them to get under maxRefs.
		maps.DeleteFunc(ids, func(name, _ string) bool { return needsAdmin(office.Ref{Name: name}) })
	}
	if updates = lists.Filter(updates, func(r office.Ref) bool { return isPushable(r.Name) }); len(updates) == 0 {
		return &refusal{rule: onlyPushable, advice: "Push to a name under refs/heads/"}
	}
	for _, update := range updates {
		if r := checkName(update.Name); r != nil {
			return r
		}
		switch {
		case level == levelAdmin:
		case update.Name == mainBranch:
			return g.missingGrant("pushing to main", level, levelAdmin)
		case update.Name == have.defaultBranch:
			return g.missingGrant("pushing to the default branch, "+strings.TrimPrefix(update.Name, branchPrefix)+",", level, levelAdmin)
		case strings.HasPrefix(update.Name, tagPrefix):
			return g.missingGrant("pushing a tag", level, levelAdmin)
		}
		// Deleted refs still count towards maxRefs in this push, since git may refuse a deletion and accept the rest.
		if update.New != noObject {
			ids[update.Name] = update.New
		}
	}
	if len(ids) > maxRefs {
		return &refusal{rule: fmt.Sprintf("the repository holds at most %d branches and tags", maxRefs),
			advice: "Delete some first, with git push origin --delete NAME"}
	}
	return nil
}

// checkName refuses a name that is too long, and a branch that a colleague's git would mistake for main or for a release.
func checkName(name string) *refusal {
	branch, isBranch := strings.CutPrefix(name, branchPrefix)
	first, _, nested := strings.Cut(branch, "/")
	switch {
	case !gitrefs.ValidName(name):
		return &refusal{rule: fmt.Sprintf("a ref's full name is at most %d bytes of UTF-8", gitrefs.MaxName), advice: "Choose a shorter, plainer name"}
	case isBranch && (first == "HEAD" || nested && slices.Contains([]string{"main", "refs", "heads", "tags", "remotes", "origin"}, first)):
		return &refusal{rule: "a branch can't be named HEAD, or lie under main/, refs/, heads/, tags/, remotes/ or origin/",
			advice: "Choose another name, as in git push origin HEAD:my-work"}
	}
	return nil
}
