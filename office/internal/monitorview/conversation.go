package monitorview

import (
	"slices"
	"strings"

	"holdco/internal/replies"
	"holdco/office/internal/lists"
	"holdco/record"
)

// conversation collects the steps of a list of messages.
type conversation struct {
	filter    *filter
	withWords bool
	steps     []step
	// words and reasoning hold what the worker has said and thought since its last call.
	words, reasoning []string
	// unanswered lists, by their id, the places in steps of the calls that have no result. Some servers give every call the same id.
	unanswered map[string][]int
}

// private stands in unanswered for a call that has no step.
const private = -1

// addEarlier adds a message of the request. It passes over the notice that replaced a blocked reply, which is not the worker's.
func (c *conversation) addEarlier(m record.Message) {
	if m.Role == "assistant" && (len(m.ToolCalls) > 0 || !strings.HasPrefix(m.Text, replies.BlockedNotice)) {
		c.addReply(m)
	}
	c.addResults(m)
}

func (c *conversation) addReply(m record.Message) {
	// A reply that only mails The Board goes with its words, which would say what the mail says.
	onlyPrivate := len(m.ToolCalls) > 0 && !slices.ContainsFunc(m.ToolCalls, func(call record.ToolCall) bool { return !c.filter.isPrivate(call.Name) })
	if c.withWords && !onlyPrivate {
		c.words = append(c.words, m.Text)
		if m.Thinking != nil {
			c.reasoning = append(c.reasoning, *m.Thinking)
		}
	}
	for _, call := range m.ToolCalls {
		place := private
		if !c.filter.isPrivate(call.Name) {
			place = len(c.steps)
			c.steps = append(c.steps, step{tool: call.Name, input: call.Input, words: join(c.words), reasoning: join(c.reasoning)})
			c.words, c.reasoning = c.words[:0], c.reasoning[:0]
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
			s := &c.steps[places[0]]
			s.result, s.failed, s.clipped = result.Text, result.Failed, m.Clipped
		}
	}
}

// join puts a blank line between those of the texts that are not empty.
func join(texts []string) string {
	return strings.Join(lists.Filter(texts, func(text string) bool { return text != "" }), "\n\n")
}
