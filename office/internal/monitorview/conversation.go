package monitorview

import (
	"cmp"
	"slices"

	"holdco/record"
)

// conversation collects the steps of a list of messages.
type conversation struct {
	filter    *filter
	withWords bool
	steps     []step
	// next holds what the worker has said and thought since its last call.
	next step
	// unanswered lists, by their id, the places in steps of the calls that have no result. Some servers give every call the same id.
	unanswered map[string][]int
}

// private stands in unanswered for a call that has no step.
const private = -1

func (c *conversation) addReply(m record.Message) {
	// A reply that only mails The Board goes with its words, which would say what the mail says.
	onlyPrivate := len(m.ToolCalls) > 0 && !slices.ContainsFunc(m.ToolCalls, func(call record.ToolCall) bool { return !c.filter.isPrivate(call.Name) })
	if c.withWords && !onlyPrivate {
		c.next.words = join(c.next.words, m.Text)
		if m.Thinking != nil {
			c.next.reasoning = join(c.next.reasoning, *m.Thinking)
		}
	}
	for _, call := range m.ToolCalls {
		place := private
		if !c.filter.isPrivate(call.Name) {
			c.next.tool, c.next.input = call.Name, call.Input
			place, c.steps, c.next = len(c.steps), append(c.steps, c.next), step{}
		}
		c.unanswered[call.ID] = append(c.unanswered[call.ID], place)
	}
}

// addResults gives each result to its call. A result whose call is not in the conversation is dropped, since that call may have been private.
func (c *conversation) addResults(m record.Message) {
	for _, result := range m.ToolResults {
		places := c.unanswered[result.ID]
		if len(places) == 0 {
			continue
		}
		c.unanswered[result.ID] = places[1:]
		if places[0] != private {
			c.steps[places[0]].result, c.steps[places[0]].failed = result.Text, result.Failed
		}
	}
}

// join joins two texts, either of which may be empty, with a blank line.
func join(first, second string) string {
	if first == "" || second == "" {
		return cmp.Or(first, second)
	}
	return first + "\n\n" + second
}
