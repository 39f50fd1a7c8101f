package netguard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"holdco/netguard/internal/inference"
)

// This file passes a model's reply to the guest. A reply is settled before the guest sees how it ended.

func (c *modelRequest) writeHeader(reply *http.Response) {
	for name, values := range reply.Header {
		c.w.Header()[name] = values
	}
	for _, name := range hopHeaders {
		c.w.Header().Del(name)
	}
	c.w.WriteHeader(reply.StatusCode)
}

// writeEvent gives up on a guest that has stopped reading, so that the rest of the reply is still read and counted.
func (c *modelRequest) writeEvent(raw []byte) {
	if c.guestGone {
		return
	}
	defer time.AfterFunc(c.link.guard.limits.eventWriteTimeout, func() { reset(c.guest.Conn) }).Stop()
	_, err := c.w.Write(raw)
	c.guestGone = err != nil || http.NewResponseController(c.w).Flush() != nil
}

func (c *attempt) relayWhole(reply *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxModelBody+1))
	if len(body) > maxModelBody {
		err = fmt.Errorf("the reply is larger than %d MiB", maxModelBody>>20)
	}
	if err != nil {
		return err
	}
	if c.reply.ReadBody(body); c.status >= http.StatusMultipleChoices {
		c.reply.Failure = cmp.Or(c.reply.Failure, strings.TrimSpace(string(body)), http.StatusText(c.status))
	}
	switch c.settle(nil); {
	case c.retryIn != 0:
	case c.sentHeader: // An earlier try began a stream.
		c.sendError(&errorReply{c.reply.Status(c.status), cmp.Or(c.reply.Failure, "The provider answered a request for a stream without one.")})
	default:
		c.writeHeader(reply)
		_, _ = c.w.Write(body)
	}
	return nil
}

// relayStream passes on each event as it comes. Clients stop at the last event, or at an error, and not at the
// end of the body, so the request is settled before that event.
//
// The events that open a reply are not held back until it has content, which would delay each reply's first byte.
// If the try then fails, the next one goes on in the same stream, without its own opening.
func (c *attempt) relayStream(reply *http.Response, heard func()) error {
	opened := c.sentOpening
	for events := inference.NewEvents(reply.Body); ; {
		event, err := events.Next()
		heard()
		if err != nil && !errors.Is(err, io.EOF) && !c.settled {
			return err
		}
		relay := c.reply.ReadEvent(event.Data)
		c.sentContent = c.sentContent || relay == inference.Content
		c.sentOpening = c.sentOpening || relay == inference.Opening
		if c.reply.Ended || relay == inference.Failure || err != nil {
			if c.settle(nil); c.retryIn != 0 {
				return nil
			}
		}
		if !c.sentHeader {
			c.writeHeader(reply)
			c.sentHeader = true
		}
		if relay != inference.AddedUsage && (relay != inference.Opening || !opened) {
			c.writeEvent(event.Raw)
		}
		if err != nil {
			return nil //nolint:nilerr // The stream has ended, or broke only after its last event.
		}
	}
}
