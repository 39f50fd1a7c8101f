package netguard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"holdco/netguard/internal/inference"
)

// This file passes a model's reply to the guest. The attempt is always settled before the guest sees the end of the reply.

func (c *modelRequest) writeHeader(reply *http.Response) {
	maps.Copy(c.w.Header(), reply.Header)
	deleteHeaders(c.w.Header(), hopHeaders...)
	c.w.WriteHeader(reply.StatusCode)
}

// beginStream sends a stream's header, unless the guest already has one.
func (c *modelRequest) beginStream(reply *http.Response) {
	if !c.sentHeader {
		c.writeHeader(reply)
		c.sentHeader = true
	}
}

// writeEvent sends one server-sent event to the guest. If the guest has stopped reading, it drops the connection and discards
// later events, so that netguard can still read the provider's reply to the end and count its tokens.
func (c *modelRequest) writeEvent(raw []byte) {
	if c.guestGone {
		return
	}
	defer time.AfterFunc(c.link.guard.limits.eventWriteTimeout, func() { reset(c.guest.Conn) }).Stop()
	_, err := c.w.Write(raw)
	c.guestGone = err != nil || http.NewResponseController(c.w).Flush() != nil
}

func isStream(reply *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(reply.Header.Get("Content-Type")), "text/event-stream") && reply.StatusCode < http.StatusMultipleChoices
}

// relayWhole reads a reply that is not a stream, settles the attempt, and passes the reply on unless a retry is due.
func (c *attempt) relayWhole(reply *http.Response) error {
	body, err := c.readWhole(reply)
	if err != nil {
		return err
	}
	c.settle(nil)
	c.writeWhole(reply, body)
	return nil
}

// readWhole reads a reply that is not a stream. With an error, it returns as much of the body as came.
func (c *attempt) readWhole(reply *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxModelBody+1))
	if len(body) > maxModelBody {
		err = oversized(maxModelBody)
	}
	c.audit.ReadBody(body)
	if err != nil {
		return body, err
	}
	c.reply.ReadBody(body)
	if c.status >= http.StatusMultipleChoices {
		c.reply.Failure = cmp.Or(c.reply.Failure, strings.TrimSpace(string(body)), http.StatusText(c.status))
	}
	return body, nil
}

// writeWhole passes on a settled reply that is not a stream, unless a retry is due.
func (c *attempt) writeWhole(reply *http.Response, body []byte) {
	switch {
	case c.retryIn != 0:
	case c.sentHeader: // An earlier attempt has already begun a stream.
		c.sendError(&errorReply{c.reply.Status(c.status), cmp.Or(c.reply.Failure, "The provider answered a request for a stream without one.")})
	default:
		c.writeHeader(reply)
		_, _ = c.w.Write(body)
	}
}

// relayStream passes each event to the guest as it arrives, and restarts silence, the timer that gives up on a provider. A client
// treats the last event, or an error event, as the end of the reply, so the attempt is settled before that event is passed on.
//
// The events that open a reply are sent at once, because holding them until there is content would delay every reply's first
// byte. If the attempt then fails, the next attempt continues the same stream, and its own opening events are left out.
func (c *attempt) relayStream(reply *http.Response, events *inference.Events, silence *time.Timer) error {
	for opened := c.sentOpening; ; {
		event, err := events.Next()
		silence.Reset(modelIdleTimeout)
		if err != nil && !errors.Is(err, io.EOF) && !c.settled {
			return err
		}
		relay := c.reply.ReadEvent(event.Data)
		if c.audited += len(event.Raw); !c.held && c.audited <= c.link.guard.limits.heldBytes {
			c.audit.ReadEvent(event)
		}
		c.sentContent = c.sentContent || relay == inference.Content
		c.sentOpening = c.sentOpening || relay == inference.Opening
		if c.reply.Ended || relay == inference.Failure || err != nil {
			c.settle(nil)
			if c.retryIn != 0 {
				return nil
			}
		}
		c.beginStream(reply)
		if relay != inference.AddedUsage && (relay != inference.Opening || !opened) {
			c.writeEvent(event.Raw)
		}
		if err != nil {
			return nil //nolint:nilerr // The stream has ended, or broke only after its last event.
		}
	}
}

func oversized(limit int) error {
	return fmt.Errorf("the reply is %w of %d MiB", inference.ErrOversized, limit>>20)
}

// auditRelayed returns why a reply that was passed on unheld may have other calls than the record shows, or "". cut is the error that broke
// the reply off. If Holdco or the guest did that, it says nothing of the reply.
func (c *attempt) auditRelayed(cut error) string {
	if c.audit == nil || errors.Is(cut, errClosed) || errors.Is(cut, errHungUp) {
		return ""
	}
	if limit := c.link.guard.limits.heldBytes; c.audited > limit {
		cut = oversized(limit)
	}
	return c.audit.Finish(cut).Unreadable
}
