package netguard

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"holdco/record"
)

// Hooks connect a Link to the rest of the agent. They are called from many goroutines with no lock held, so a hook may call
// Update. Any of them may be nil.
type Hooks struct {
	// Record is called with an event for each decision. No event holds a secret's value.
	Record func(record.Detail)
	// Ask is called when the policy's action is ask, before the guest is refused. The port is 0 for a DNS lookup.
	Ask func(host string, port int)
	// Route connects to a routed service. ctx covers the dialling, and lasts as long as the connection is in use.
	Route func(ctx context.Context, r Route) (Upstream, error)
	Meter Meter
	// Monitor is asked about each model reply if Settings.Monitored is set. Without it, all such replies are then blocked.
	Monitor Monitor
}

// Monitor decides whether a model's tool calls may reach the sandbox.
type Monitor interface {
	// Review is called for each reply that has tool calls or can't be read in full, before Meter.Settle and before the guest sees
	// any of the reply's content. It returns why the reply is blocked, in words for the guest, or "" to let it through.
	Review(ctx context.Context, reply HeldReply) (blocked string)
}

// HeldReply is a model's reply that waits for a Monitor.
type HeldReply struct {
	// ID is the attempt's, as for a Meter.
	ID string
	// Context holds the request's messages, and Reply the model's.
	Context, Reply []record.Message
	// Unreadable says why netguard can't be sure which calls the guest would find in the reply. It is empty if netguard is sure.
	Unreadable string
}

// Upstream is a connection to a routed service.
type Upstream struct {
	Conn net.Conn
	// Roots verifies the service's certificate if netguard intercepts the connection.
	Roots *x509.CertPool
}

// Meter charges a sandbox's model requests to a budget. Each attempt at a request has its own id.
type Meter interface {
	// Admit is called before a request is sent, and an error refuses the request. estimate is the number of tokens to charge if
	// the request is never settled, and outputLimit is the most tokens that its reply can have.
	Admit(ctx context.Context, id string, estimate, outputLimit int64) error
	// Renew is called every few minutes while an admitted request is still running.
	Renew(ctx context.Context, id string) error
	// Settle is called once for each admitted request, and returns before the guest sees the end of the reply. ctx is not
	// cancelled if the guest hangs up.
	Settle(ctx context.Context, id string, u Usage) error
}

// ErrBudgetSpent, wrapped in an error from Admit, makes netguard reply with status 402 and that error's text.
var ErrBudgetSpent = errors.New("the budget is spent")

// Admit returns ErrThrottled if the request must wait because of the provider's rate limit or outage. Netguard then calls Admit
// again, so Admit should block for a while before it returns this error.
var ErrThrottled = errors.New("the model's requests are throttled")

// Usage is what one model request cost. Input leaves out the tokens written to or read from a cache.
type Usage struct {
	record.Tokens
	// Estimated is set if the provider didn't report all of the counts, and netguard guessed the rest.
	Estimated bool
	// Status is the provider's HTTP status, or 0 if no reply came. For an error inside a 200 reply, it is the status that the
	// error stands for. Failure is the provider's error message, or else netguard's.
	Status  int
	Failure string
	// Kind is one of the kinds of provider failure in package models, such as models.Outage, or empty.
	Kind string
	// Throttled is set if the provider refused the request because of a rate limit or an outage, and netguard will retry it. The
	// Meter must delay that retry in Admit. RetryAfter is the provider's Retry-After, or 0.
	Throttled  bool
	RetryAfter time.Duration
	// Model and Provider are those that the reply names, if any.
	Model, Provider string
	// LastLine is the end of the reply's text, on one line. It is empty for a reply that has no text.
	LastLine string
	// Empty is set if the reply reached the limit on output with no text and no complete tool call.
	Empty bool
	// Blank is set if the provider answered with no text and no tool call, for whatever reason the reply ended.
	Blank bool
}
