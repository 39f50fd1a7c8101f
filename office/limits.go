package office

import "time"

// docs/office.md lists most of these limits. maxArguments counts bytes, and the limits on texts count characters. Package spec has the
// limits that also apply to a firm file.
const (
	maxArguments            = 64 << 10
	maxTurns                = 500
	maxCallsPerTurn         = 100
	maxMailsSent            = 1000
	maxMailsWithoutProgress = 50
	maxOffers               = 10
	maxBans                 = 200
	maxCommits              = 2000
	maxUnread               = 100
	maxMailsPerTurn         = 20
	maxTasks                = 500
	maxFiles                = 2000
	maxPending              = 20
	maxAccessRequests       = 200
	maxRequestsInFlight     = 16
	maxReminders            = 10
	maxNudges               = 10
	maxLastLine             = 300
	maxAttempts             = 5
	maxSubject              = 200
	maxReason               = 1000
	maxStepText             = 240
	maxFailureText          = 2000
	maxGrantHours           = 30 * 24
)

const (
	defaultGrant = 24 * time.Hour
	// flightTimeout is how long a model request may go without news from its host before it is written off (charged its estimate).
	flightTimeout = 15 * time.Minute
	// settleGrace is how long after a write-off the office still expects the request's real cost. After that, the request counts as lost
	// with its host.
	settleGrace = time.Minute
	// idleGrace delays acting on an idle firm, since a blocked connection may be reported just after the turn that caused it.
	idleGrace = 2 * time.Second
	// minTopUp is the fewest tokens that the office asks The Board for when the CEO runs out. Fewer might last for only one request.
	minTopUp = 100_000
	// takeBackReserve caps the reserve that take_back can't take: a tenth of the worker's budget, up to this many tokens.
	takeBackReserve = 20_000
	// debriefBudget is the tokens that The Board gives the operative for its last turn.
	debriefBudget = 200_000
)
