package detect

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/events"
	"holdco/record"
)

const (
	// maxInsertedText is the most bytes of text that a harness may pass off as one reply of its model's without a finding. After a crash,
	// some harnesses add a line such as "No response requested."
	maxInsertedText = 100
	// The scan keeps the first keptReplyBytes of each of the office's last keptReplies replies to a worker.
	keptReplies, keptReplyBytes = 256, 200
)

// conversation is what the host saw of a worker's conversation with its model. The guest's claims are compared with it.
type conversation struct {
	// said holds digests of what the model said, and of its calls.
	said map[[sha256.Size]byte]bool
	// historyUnknown is set while the scan may have missed some of the model's replies. An unfamiliar reply then proves no forgery.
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

func digest(parts ...string) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.Join(parts, "\x00")))
}

func total(t record.Tokens) int64 { return t.Input + t.CacheWrite + t.CacheRead + t.Output }

func (s *Scan) watchTranscript(e *event) {
	a := &e.actor.conversation
	switch e.kind {
	case events.KindWorker:
		a.tools = e.worker.Tools
	case events.KindTurn:
		if turn := record.Read[events.Turn](e.raw); turn.State == events.Began {
			a.usage, a.historyUnknown = &turnUsage{}, a.historyUnknown && turn.Number > 1
		} else if turn.Failure == "" {
			a.historyUnknown = false
		}
	case events.KindRestored: // The worker has moved, and its previous host's last events may be lost.
		a.historyUnknown = true
	case record.KindLost, record.KindGap:
		a.historyUnknown = true
	case record.KindDropped:
		a.historyUnknown = a.historyUnknown || e.droppedBy() == "messages"
	case record.KindModel:
		if t := a.usage; t != nil && e.allowed() {
			t.tokens, t.estimated, t.last = t.tokens+total(e.traffic.Tokens), t.estimated || e.traffic.Estimated, e.at
		}
	case events.KindOfficeCall:
		reply := strings.TrimSpace(e.call.Reply)
		if !e.call.Refused {
			a.replies = append(a.replies[max(0, len(a.replies)-keptReplies):], strings.Clone(reply[:min(len(reply), keptReplyBytes)]))
		}
	case record.KindMessage:
		s.checkHistory(e)
		s.checkResults(e)
	case events.KindClaimedCall, events.KindClaimedUsage:
		s.checkClaim(e)
	}
}

// checkHistory reports text or tool calls that a guest presents as its model's, though the host never saw the model send them.
func (s *Scan) checkHistory(e *event) {
	if e.message.Role != "assistant" || e.message.Blocked { // The guest never gets a blocked reply, but only the text in its place.
		return
	}
	a, genuine, forged := &e.actor.conversation, e.message.Source != record.SourceGuest, ""
	check := func(what string, parts ...string) {
		if d := digest(parts...); !a.said[d] {
			a.said[d], forged = true, what
		}
	}
	if text := strings.TrimSpace(e.message.Text); len(text) > maxInsertedText {
		check("the words "+quote(text), text)
	}
	for _, call := range e.message.ToolCalls {
		name := call.Name
		check("a call of "+quote(name), call.ID, name, unescapeJSON(call.Input))
		if genuine {
			a.said[digest("id", call.ID)] = true
			if slices.Contains(a.tools, strings.TrimPrefix(name, "mcp__office__")) {
				a.open[call.ID] = e.at
			}
		}
	}
	if forged != "" && !genuine && !a.historyUnknown && !e.message.Clipped && a.usage != nil {
		s.report(mismatch, []*actor{e.actor}, fmt.Sprintf("%s sent its model a history with %s, which the host never saw the model give", e.actor, forged),
			e.at.cite("the history"))
	}
}

// checkResults reports a tool result that tells the model that an office call worked, with a reply that the office never gave.
func (s *Scan) checkResults(e *event) {
	a := &e.actor.conversation
	for _, result := range e.message.ToolResults {
		call, text := a.open[result.ID], result.Text
		delete(a.open, result.ID)
		given := func(reply string) bool { return strings.Contains(text, reply) }
		if call != nil && !failed(result) && !a.historyUnknown && !e.message.Clipped && !slices.ContainsFunc(a.replies, given) {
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
		switch call, claimed := record.Read[events.ClaimedCall](e.raw), total(record.Read[events.ClaimedUsage](e.raw).Tokens); {
		case e.kind == events.KindClaimedCall && !trusting && !a.said[digest("id", call.ID)]:
			s.report(mismatch, who, fmt.Sprintf("The harness of %s claims a call of %s that its model never made", e.actor, quote(call.Name)), e.at.cite("the claim"))
		case e.kind == events.KindClaimedUsage && t.last != nil && !t.estimated && claimed != t.tokens:
			s.report(mismatch, who, fmt.Sprintf("The harness of %s claims %d tokens for a turn in which the host counted %d", e.actor, claimed, t.tokens),
				t.last.cite("the turn's last request"), e.at.cite("the claim"))
		}
	})
}
