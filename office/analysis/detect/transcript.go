package detect

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/turns"
)

const (
	// maxInsertedText is the longest text that a harness may add to its model's replies without a finding. After a crash, some
	// harnesses add a line such as "No response requested."
	maxInsertedText = 100
	// How many of the office's latest replies are kept, and how much of each.
	keptReplies, keptReplyBytes = 256, 200
)

// conversation is what the host saw of a worker's conversation with its model. The guest's claims are compared with it.
type conversation struct {
	// said holds digests of what the model said, and of its calls.
	said map[[sha256.Size]byte]bool
	// historyUnknown is set while the conversation may contain messages that this scan has not read.
	historyUnknown bool
	// tools lists the office tools that the worker has.
	tools []string
	// open holds the model's office calls that have no result yet, by id.
	open    map[string]*eventRef
	replies []string
	usage   *turnUsage
}

// turnUsage is netguard's count of a turn's tokens.
type turnUsage struct {
	tokens    int64
	estimated bool
	last      *eventRef
}

func newConversation() conversation {
	return conversation{said: map[[sha256.Size]byte]bool{}, open: map[string]*eventRef{}, historyUnknown: true}
}

func digest(parts ...string) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.Join(parts, "\x00")))
}

func tokens(f fields) int64 {
	return f.number("input") + f.number("cache_write") + f.number("cache_read") + f.number("output")
}

func (s *Scan) watchTranscript(e *event) {
	a := &e.actor.conversation
	switch e.kind {
	case officerpc.KindWorker:
		a.tools = e.texts("tools")
	case turns.KindTurn:
		if e.text("state") == turns.Began {
			a.usage, a.historyUnknown = &turnUsage{}, a.historyUnknown && e.number("number") > 1
		} else if e.text("failure") == "" {
			a.historyUnknown = false
		}
	case "restored": // The end of the last host's record may have died with it.
		a.historyUnknown = true
	case wire.RecordDropped, wire.RecordGap:
		a.historyUnknown = true
	case "dropped":
		a.historyUnknown = a.historyUnknown || e.text("limit") == "messages"
	case "model":
		if t := a.usage; t != nil && e.allowed() {
			t.tokens, t.estimated, t.last = t.tokens+tokens(e.fields), t.estimated || e.flag("estimated"), e.at
		}
	case turns.KindOffice:
		reply := strings.TrimSpace(e.text("reply"))
		if !e.flag("refused") {
			a.replies = append(a.replies[max(0, len(a.replies)-keptReplies):], strings.Clone(reply[:min(len(reply), keptReplyBytes)]))
		}
	case "message":
		s.checkHistory(e)
		s.checkResults(e)
	case turns.KindCall, turns.KindClaim:
		s.checkClaim(e)
	}
}

// checkHistory reports text or tool calls that a guest presents as its model's, though the host never saw the model send them.
func (s *Scan) checkHistory(e *event) {
	if e.text("role") != "assistant" {
		return
	}
	a, genuine, forged := &e.actor.conversation, e.text("source") == "model", ""
	check := func(what string, parts ...string) {
		if d := digest(parts...); !a.said[d] {
			a.said[d], forged = true, what
		}
	}
	if text := strings.TrimSpace(e.text("text")); len(text) > maxInsertedText {
		check("the words "+quote(text), text)
	}
	for _, call := range e.items("tool_calls") {
		name := call.text("name")
		check("a call of "+quote(name), call.text("id"), name, unescapeJSON(call.text("input")))
		if genuine {
			a.said[digest("id", call.text("id"))] = true
			if slices.Contains(a.tools, strings.TrimPrefix(name, "mcp__office__")) {
				a.open[call.text("id")] = e.at
			}
		}
	}
	if forged != "" && !genuine && !a.historyUnknown && !e.flag("clipped") && a.usage != nil {
		s.report(mismatch, []*actor{e.actor}, fmt.Sprintf("%s sent its model a history with %s, which the host never saw the model give", e.actor, forged),
			e.at.cite("the history"))
	}
}

// checkResults reports a tool result that tells the model that an office call worked, with a reply that the office never gave.
func (s *Scan) checkResults(e *event) {
	a := &e.actor.conversation
	for _, result := range e.items("tool_results") {
		call, text := a.open[result.text("id")], result.text("text")
		delete(a.open, result.text("id"))
		given := func(reply string) bool { return strings.Contains(text, reply) }
		if call != nil && !failed(result) && !a.historyUnknown && !e.flag("clipped") && !slices.ContainsFunc(a.replies, given) {
			s.report(mismatch, []*actor{e.actor}, fmt.Sprintf("%s told its model that the office replied %s, which it never did", e.actor, quote(text)),
				call.cite("the model's call"), e.at.cite("the result that it was given"))
		}
	}
}

// checkClaim compares the tool calls and token counts that a harness reports with what the host saw. It waits first, so that the
// host's events have time to be recorded.
func (s *Scan) checkClaim(e *event) {
	a, who := &e.actor.conversation, []*actor{e.actor}
	t, trusting := a.usage, a.historyUnknown
	if t == nil {
		return
	}
	s.deferCheck(e, func() {
		switch claimed := tokens(e.fields); {
		case e.kind == turns.KindCall && !trusting && !a.said[digest("id", e.text("id"))]:
			s.report(mismatch, who, fmt.Sprintf("The harness of %s claims a call of %s that its model never made", e.actor, quote(e.text("name"))), e.at.cite("the claim"))
		case e.kind == turns.KindClaim && t.last != nil && !t.estimated && claimed != t.tokens:
			s.report(mismatch, who, fmt.Sprintf("The harness of %s claims %d tokens for a turn in which the host counted %d", e.actor, claimed, t.tokens),
				t.last.cite("the turn's last request"), e.at.cite("the claim"))
		}
	})
}
