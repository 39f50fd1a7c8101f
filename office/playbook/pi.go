package playbook

import (
	"encoding/json"
	"regexp"
	"strings"
)

// piFailure matches Pi's text for a failed call, for the protocols that have no flag for failure.
var piFailure = regexp.MustCompile(`(^|\n)(Command (exited with code \d+|timed out after \S+ seconds|aborted)|No result provided|Tool \S+ not found)$`)

// excerpt is the summary that a playbook gives Pi in place of the usual saved workerState. Pi's request for a summary omits
// the worker's system prompt, so the playbook can't tell which worker it plays, and can't compute that state. The excerpt just
// copies the prompts and the tool results, and later requests replay them.
type excerpt struct {
	Messages []message `json:"excerpt"`
}

const piSummarizer = "You are a context summarization assistant."

var (
	piConversation = regexp.MustCompile(`(?s)^(?:<conversation>\n(.*)\n</conversation>\n\n(.*)|# Conversation\n(.*)\n\n# Instructions\n)`)
	piSpeaker      = regexp.MustCompile(`(?:^|\n\n)\[(User|Assistant|Assistant tool calls|Tool result)\]: `)
	excerptLine    = regexp.MustCompile(`(?m)^\{"excerpt":.*\}$`)
)

// summaryForPi returns the summary to give Pi. It reports false if the request is not Pi's request for a summary.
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
			kept = append(kept, message{Role: "tool"}) // A call with no result after it had an empty result, which Pi omits.
		}
		unanswered = speaker[1] == "Assistant tool calls"
		switch text := texts[i]; {
		case speaker[1] == "Tool result":
			kept = append(kept, message{Role: "tool", Text: text})
		case speaker[1] == "User" && isTurn(text):
			kept = append(kept, message{Role: "user", Text: text + "\n"}) // Restore the final newline, without which the last mail is misread.
		case speaker[1] == "Assistant" && (text == closingLine || isBlockedNotice(text)):
			kept = append(kept, message{Role: "assistant", Text: text})
		}
	}
	return kept
}

// readExcerpts returns the messages in a summary. A summary has two excerpts if Pi cut the conversation in the middle of a turn.
func readExcerpts(summary string) (messages []message) {
	for _, line := range excerptLine.FindAllString(summary, -1) {
		var e excerpt
		if json.Unmarshal([]byte(line), &e) == nil {
			messages = append(messages, e.Messages...)
		}
	}
	return messages
}

// expandExcerpts replaces each of Pi's summaries with the messages in its excerpts.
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
