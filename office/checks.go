package office

import (
	"holdco/api"
	"holdco/office/spec"
)

// scoring returns the checks by which the firm is now scored, which must not be changed.
func (tx *txn) scoring() *api.Scoring { return spec.ScoringOf(tx.spec) }
