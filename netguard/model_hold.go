package netguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"holdco/internal/replies"
	"holdco/netguard/internal/inference"
	"holdco/policy"
	"holdco/record"
)

// This file passes a model's reply to a monitored guest. The whole reply is read, shown to the Monitor and settled, and only then
// released or replaced.

// refuseIfUnseen refuses a request to a model API by which a monitored sandbox could get a reply that the Monitor doesn't see, or
// sees without its conversation. otherPath and features are as for allowModel.
func (x *exchange) refuseIfUnseen(r *ruleset, otherPath bool, features []string) (d policy.Decision, refused bool) {
	const rule = "model-monitored"
	hiding := slices.IndexFunc(features, inference.HidesConversation)
	switch {
	case !r.monitored:
	case x.about.EventKind == record.KindModel && !x.held:
		return policy.Refuse(rule, "this sandbox's model requests are now monitored; send the request again"), true
	case otherPath && !x.held:
		return policy.Refuse(rule, "%s may give a model's reply that no monitor would see, so no rule opens it to this sandbox", x.path), true
	case hiding >= 0:
		return policy.Refuse(rule, "the provider's %s would hide messages from a monitor, so no rule opens it to this sandbox; leave it out", features[hiding]), true
	}
	return d, false
}

// holdWhole is relayWhole for a monitored guest.
func (c *attempt) holdWhole(reply *http.Response) error {
	body, cut := c.readWhole(reply)
	finding := c.audit.Finish(cut)
	reviewed := c.review(finding)
	c.settleHeld(cut)
	switch {
	case c.withhold(finding, reviewed):
	case cut != nil:
		return cut
	default:
		c.writeWhole(reply, body)
	}
	return nil
}

// heldStream is a stream that is being read for a monitor.
type heldStream struct {
	events *inference.Events
	// silence gives up on the provider when it fires.
	silence *time.Timer
	// kept holds the events for the guest. hasContent is set once one of them is part of the reply itself.
	kept       []byte
	hasContent bool
	// ended is set once the reply's last event or an error event has come, and closed once there is nothing more to read.
	ended, closed bool
	// cut is the error that broke the stream off before it had ended.
	cut error
}

// holdStream is relayStream for a monitored guest.
func (c *attempt) holdStream(reply *http.Response, silence *time.Timer) error {
	stopKeepAlive := c.keepAlive(reply)
	defer stopKeepAlive()
	s := &heldStream{events: inference.NewEvents(reply.Body), silence: silence}
	limit := c.link.guard.limits.heldBytes
	for !s.closed && len(s.kept) <= limit {
		c.audit.ReadEvent(c.holdEvent(s))
	}
	cut := s.cut
	if !s.closed {
		cut = oversized(limit)
	}
	finding := c.audit.Finish(cut)
	reviewed := c.review(finding)
	// Without monitors the guest would have this content by now, and the request would not be sent again.
	c.sentContent = reviewed && s.hasContent

	if !s.closed && c.blocked == "" { // The reply is too long to hold, and no monitor minds that it can't be read.
		stopKeepAlive()
		c.beginStream(reply)
		c.writeEvent(s.kept)
		return c.relayStream(reply, s.events, silence)
	}
	for deadline := time.Now().Add(drainTimeout); !s.closed && time.Now().Before(deadline); s.kept = s.kept[:0] {
		c.holdEvent(s)
	}
	c.settleHeld(s.cut)
	stopKeepAlive()
	if c.withhold(finding, reviewed) {
		return nil
	}
	if len(s.kept) > 0 || s.cut == nil {
		c.beginStream(reply)
		c.writeEvent(s.kept)
	}
	return s.cut
}

// holdEvent reads and keeps the stream's next event. After the reply's end it waits only briefly, since some providers leave the
// stream open. Whatever comes later than that never reaches the guest.
func (c *attempt) holdEvent(s *heldStream) inference.Event {
	event, err := s.events.Next()
	if s.closed = err != nil; s.closed && !s.ended && !errors.Is(err, io.EOF) {
		s.cut = err
		return event
	}
	kind := c.reply.ReadEvent(event.Data)
	if kind != inference.AddedUsage {
		s.kept = append(s.kept, event.Raw...)
	}
	s.hasContent = s.hasContent || kind == inference.Content
	switch {
	case s.ended:
	case c.reply.Ended || kind == inference.Failure:
		s.ended = true
		s.silence.Reset(c.link.guard.limits.closingTimeout)
	default:
		s.silence.Reset(modelIdleTimeout)
	}
	return event
}

// keepAlive sends the guest a comment at intervals, so that it doesn't take a held stream for a dead one. Nothing else may write
// to the guest until stop has returned.
func (c *attempt) keepAlive(reply *http.Response) (stop func()) {
	done := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(c.link.guard.limits.keepAliveInterval):
				c.beginStream(reply)
				c.writeEvent([]byte(":\n")) // With no blank line it makes no event, not even an empty one.
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		sending.Wait()
	})
}

// review shows the reply to the Monitor if it has calls or is unreadable, and reports whether it did. It sets c.blocked.
func (c *attempt) review(finding inference.Finding) (reviewed bool) {
	held, hasCalls := HeldReply{ID: c.id, Unreadable: finding.Unreadable}, false
	for _, m := range c.reply.Messages() {
		d := origin{request: c.id, source: record.SourceModel}.describe(m)
		// A call's id may be clipped, since it says nothing of what the call does. Some gateways keep a long signature in it.
		if !slices.EqualFunc(d.ToolCalls, m.Calls, func(shown, c record.ToolCall) bool { return shown.Name == c.Name && shown.Input == c.Input }) {
			held.Unreadable = cmp.Or(held.Unreadable, fmt.Sprintf(
				"its tool calls are too large to show to a monitor, whose limit is %d calls and %d KiB in one reply", maxMessageParts, maxMessageText>>10))
		}
		held.Reply, hasCalls = append(held.Reply, d), hasCalls || len(m.Calls) > 0
	}
	if !hasCalls && held.Unreadable == "" {
		return false
	}
	<-c.contextRecorded
	held.Context, c.unreadable = c.context.messages, held.Unreadable
	reason := "No monitor is there to review it."
	if monitor := c.link.hooks.Monitor; monitor != nil {
		reason = monitor.Review(c.link.ctx, held)
	}
	if reason != "" {
		c.blocked, c.noRetry = replies.BlockedNotice+" "+clip(reason, maxRecordedText), true
	}
	return true
}

func (c *attempt) settleHeld(cut error) {
	if cut != nil {
		cut = cmp.Or(context.Cause(c.upstream), cut)
	}
	c.settle(cut)
}

// withhold reports whether a settled reply must be kept from the guest. If so, and no retry is due, it answers the guest.
func (c *attempt) withhold(finding inference.Finding, reviewed bool) bool {
	switch {
	case c.retryIn != 0:
	case reviewed && c.settleFailed: // The servers might never learn of these calls, or of the verdict on them.
		c.sendError(&errorReply{http.StatusServiceUnavailable, "Holdco can't account for this reply now, so none of its tool calls ran; try again shortly."})
	case c.blocked != "":
		c.sendReplacement()
	case finding.Garbled:
		status := c.reply.Status(c.status)
		if status < http.StatusBadRequest {
			status = http.StatusBadGateway
		}
		c.sendError(&errorReply{status, clip(cmp.Or(c.reply.Failure, "The provider's reply broke off, or is not in the model's protocol."), maxRecordedText)})
	default:
		return false
	}
	return true
}

// sendReplacement answers the guest with a reply that has only the text c.blocked. It has the token counts of the blocked reply,
// by which a harness judges the length of its conversation.
func (c *attempt) sendReplacement() {
	t, _ := c.reply.Tokens()
	protocol := replies.Protocols[c.request.API]
	reply := replies.Reply{
		ID: c.id, Model: c.request.Model, Text: c.blocked,
		Usage: replies.Usage{Input: int(t.Input), CacheRead: int(t.CacheRead), CacheWrite: int(t.CacheWrite), Output: int(t.Output)},
	}
	if !c.request.Stream && !c.sentHeader {
		replies.Send(c.w, http.StatusOK, protocol.Whole(reply))
		return
	}
	c.beginStream(&http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}})
	c.writeEvent(replies.Encode(slices.DeleteFunc(protocol.Events(reply), func(event replies.Object) bool {
		return c.request.AddedUsage() && event["usage"] != nil
	})))
}
