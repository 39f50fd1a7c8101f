package models

import "holdco/internal/lazyre"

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
