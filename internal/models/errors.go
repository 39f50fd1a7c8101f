package models

import "holdco/internal/lazyre"

// The kinds of provider failure, as netguard reports them. A failure that is the request's own fault has no kind.
const (
	Outage       = "outage"
	Blocked      = "blocked"
	BadKey       = "bad_key"
	NoCredit     = "no_credit"
	Refusal      = "refusal"
	ShortContext = "short_context" // a complete reply to a prompt that the server truncated
)

// Model servers share no codes for the errors below, so they are recognised by their text.

// StaleReasoningWords is a regular expression, to be matched ignoring case. It matches an error about reasoning that came from
// another model, account or conversation.
const StaleReasoningWords = `encrypted|signature|thinking|reasoning[ _']*(item|content|details)|type 'reasoning'|\brs_\w+`

var (
	staleReasoning = lazyre.New(`(?i)` + StaleReasoningWords)
	tooLong        = lazyre.New(`(?i)prompt is too long|context.?(length|window|size|limit)|too many tokens|maximum (model length|number of tokens allowed)`)
)

// SaysStaleReasoning reports whether an error's text suggests that the request would work without the model's earlier reasoning.
func SaysStaleReasoning(words string) bool { return staleReasoning.MatchString(words) }

// SaysTooLong reports whether an error's text says that the request doesn't fit the model's context.
func SaysTooLong(words string) bool { return tooLong.MatchString(words) }
