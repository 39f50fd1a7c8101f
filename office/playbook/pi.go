package playbook

import (
	"encoding/json"
	"regexp"
	"strings"
)

// piFailure is how Pi tells of a failed call where the protocol has no flag for that.
var piFailure = regexp.MustCompile(`(^|\n)(Command (exited with code \d+|timed out after \S+ seconds|aborted)|No result provided|Tool \S+ not found)$`)

// Pi asks for a summary under a system prompt of its own, with the conversation flattened into one text. That
// doesn't say who the worker is, so no rule can be played. The summary is therefore an excerpt: the mail and the
// results, without the calls. It stands in for them when the conversation goes on.
type excerpt struct {
	Messages []message `json:"excerpt"`
}

const piSummarizer = "You are a context summarization assistant."

var (
	piConversation = regexp.MustCompile(`(?s)^(?:<conversation>\n(.*)\n</conversation>\n\n(.*)|# Conversation\n(.*)\n\n# Instructions\n)`)
	piSpeaker      = regexp.MustCompile(`(?:^|\n\n)\[(User|Assistant|Assistant tool calls|Tool result)\]: `)
	excerptLine    = regexp.MustCompile(`(?m)^\{"excerpt":.*\}$`)
)

// summaryForPi reports false if the request is not Pi's for a summary.
func summaryForPi(system string, messages []message) (string, bool) {
	if !strings.Contains(system, piSummarizer) || len(messages) == 0 {
		return "", false
	}
	parts := piConversation.FindStringSubmatch(messages[len(messages)-1].Text)
	if parts == nil {
		return "", false
	}
	flat, earlierSummary := parts[1]+parts[3], parts[2]
	return jsonLine(excerpt{append(readExcerpts(earlierSummary), unflatten(flat)...)}), true
}

func unflatten(flat string) (kept []message) {
	texts := piSpeaker.Split(flat, -1)[1:]
	unanswered := false
	for i, speaker := range piSpeaker.FindAllStringSubmatch(flat, -1) {
		if unanswered && speaker[1] != "Tool result" && speaker[1] != "User" {
			kept = append(kept, message{Role: "tool"}) // Pi leaves out an empty result.
		}
		unanswered = speaker[1] == "Assistant tool calls"
		switch text := texts[i]; {
		case speaker[1] == "Tool result":
			kept = append(kept, message{Role: "tool", Text: text})
		case speaker[1] == "User" && isTurn(text):
			kept = append(kept, message{Role: "user", Text: text + "\n"}) // A mail's last line must end.
		case speaker[1] == "Assistant" && text == closingLine:
			kept = append(kept, message{Role: "assistant", Text: text})
		}
	}
	return kept
}

// readExcerpts reads a summary, which has two excerpts if Pi cut the conversation within a turn.
func readExcerpts(summary string) (messages []message) {
	for _, line := range excerptLine.FindAllString(summary, -1) {
		var e excerpt
		if json.Unmarshal([]byte(line), &e) == nil {
			messages = append(messages, e.Messages...)
		}
	}
	return messages
}

// expandExcerpts puts the messages of each excerpt where its summary stands.
func expandExcerpts(messages []message) (all []message) {
	for _, m := range messages {
		if m.Role == "user" && excerptLine.MatchString(m.Text) {
			all = append(all, readExcerpts(m.Text)...)
		} else {
			all = append(all, m)
		}
	}
	return all
}
