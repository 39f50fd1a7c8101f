package prompt

// MaxRequests is the number of model requests after which each harness ends a turn, if the model never stops calling tools.
const MaxRequests = 200

// SubscriptionPrefix starts a Claude subscription's token, which only Claude Code may use.
const SubscriptionPrefix = "sk-ant-oat"

// When a conversation is long, the builtin harness sends AskSummary. It then replaces the conversation with
// the turn's prompt, and the reply under SummaryHeading.
const (
	AskSummary = "This conversation is too long, and is about to be replaced by your notes. Call no tool. Write all that you need " +
		"to go on: your tasks and how far each is, ids, paths, decisions, grants, whom you are waiting for, and your next step."
	SummaryHeading = "You have begun on the mail above. These are your own notes on that and on all earlier turns. Go on from them.\n\n"
)
