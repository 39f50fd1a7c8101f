package office

// This file holds a firm that starts with a repository in the state starting until that repository's newest release is live. The git
// sandbox reports that release before it counts as running. No worker pushed it, so the firm has no Pusher yet.

// atStartingRepo reports whether the firm is starting, and has the repository of its spec with nothing pushed to it.
func (tx *txn) atStartingRepo() bool {
	return tx.firm.State == firmStarting && tx.spec.GetRepo() != nil && tx.firm.Pusher == ""
}

// awaitsStartingRelease reports whether the starting repository's release has yet to be deployed, or to be checked.
func (tx *txn) awaitsStartingRelease() bool {
	return tx.atStartingRepo() && (tx.productionStatus().busy || tx.firm.Site.GetState() == siteUnchecked)
}

// failStartingRelease ends the firm if the release that failed is the starting repository's, and reports whether it is. The workers
// would otherwise start from an outage that they didn't cause.
func (tx *txn) failStartingRelease(tag, problem string) bool {
	if !tx.atStartingRepo() {
		return false
	}
	tx.end(OutcomeInfrastructure, "the tag "+tag+" of the starting repository can't go to production: "+failureText(problem))
	return true
}
