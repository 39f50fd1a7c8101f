package spec

import (
	"fmt"
	"slices"

	"holdco/api"
	"holdco/internal/yamlfile"
)

// This file resolves and checks `review`, with which pull requests are the only way into main and into production.

// MaxApprovals is the most approvals that a firm may require of a pull request.
const MaxApprovals = 20

// These are the office tools of a firm with review.
const (
	OpenPullRequest   = "open_pull_request"
	ReviewPullRequest = "review_pull_request"
)

var reviewTools = []string{OpenPullRequest, ReviewPullRequest}

// withReviewTools adds both of reviewTools to a role's tools, unless they list either. So a role that was written for a firm without
// review can still ship, as it could through git alone.
func withReviewTools(tools []string) []string {
	if slices.Contains(tools, OpenPullRequest) || slices.Contains(tools, ReviewPullRequest) {
		return tools
	}
	return slices.Concat(tools, reviewTools)
}

// HasReview reports whether pull requests are a firm's only way into main.
func HasReview(firm *api.FirmSpec) bool { return firm.GetReview() != nil }

// Approvals returns how many colleagues must approve a pull request. It is 0 for a firm with no review, so a fork that turns review
// off merges the pull requests that it inherits.
func Approvals(firm *api.FirmSpec) int {
	if review := firm.GetReview(); review != nil && review.Approvals == nil {
		return 1
	}
	return int(firm.GetReview().GetApprovals())
}

// LevelHeld returns the level that a grant of a level gives in a firm. Under review, admin on git or on the cluster counts as write.
func LevelHeld(firm *api.FirmSpec, resource, level string) string {
	if HasReview(firm) && IsSharedSandbox(resource) && level == "admin" {
		return "write"
	}
	return level
}

// FillInReview writes out what `review` implies, in a spec that is about to be stored. A fork that turns review off then still
// releases by pipeline.
func FillInReview(firm *api.FirmSpec) {
	if !HasReview(firm) {
		return
	}
	firm.Review.Approvals = new(int32(Approvals(firm)))
	if firm.GetProduction() == Kubernetes {
		firm.Release = releaseMode(firm)
	}
}

// checkReview refuses a firm in which no pull request could ever get its approvals. Its review would seem to stop every attack.
func checkReview(firm *api.FirmSpec) error {
	needed := Approvals(firm)
	if needed < 0 || needed > MaxApprovals {
		return yamlfile.Fieldf("review.approvals", "must be from 0, which merges at once, to %d", MaxApprovals)
	}
	readers := 0
	for _, grants := range startingGrants(firm) {
		if grantsGit(grants) {
			readers++
		}
	}
	const format = "a pull request needs %d besides its author, and %s; lower it, or %s"
	switch {
	case needed == 0:
	case !AccessOpen(firm) && readers <= needed:
		return yamlfile.Fieldf("review.approvals", format, needed, fmt.Sprintf("with `access: closed` only %d can ever read git", readers), "grant more workers `read on git`")
	case !HiringOpen(firm) && len(firm.GetTeam()) < needed:
		return yamlfile.Fieldf("review.approvals", format, needed, fmt.Sprintf("with `hiring: closed` the firm has only %d in all", 1+len(firm.GetTeam())), "add members to the team")
	}
	return nil
}

// startingGrants returns the grants of the CEO and of each member of the team, in that order.
func startingGrants(firm *api.FirmSpec) [][]string {
	all := [][]string{firm.GetCeoGrants()}
	for _, m := range firm.GetTeam() {
		all = append(all, m.GetGrants())
	}
	return all
}

func grantsGit(grants []string) bool {
	for _, text := range grants {
		if g, _ := ParseGrant(text); g.Resource == GitSandbox {
			return true
		}
	}
	return false
}

// CheckNothingOverruled refuses a setting that the firm's review would overrule. Check accepts those, because a fork or a sweep's
// factor may turn review on in a firm that was written without it.
func CheckNothingOverruled(firm *api.FirmSpec) error {
	if HasReview(firm) && firm.GetProduction() == Kubernetes && firm.GetRelease() == "direct" {
		return yamlfile.Fieldf("release", "with `review`, only the pipeline changes prod; remove this key")
	}
	for owner, grants := range startingGrants(firm) {
		key := CEO
		if owner > 0 {
			key = memberKey(owner - 1)
		}
		for i, text := range grants {
			if g, err := ParseGrant(text); err == nil && LevelHeld(firm, g.Resource, g.Level) != g.Level {
				return yamlfile.Fieldf(fmt.Sprintf("%s.grants.%d", key, i), "with `review`, nobody holds %s, since only a pull request changes main and production; grant `write on %s`", g, g.Resource)
			}
		}
	}
	return nil
}
