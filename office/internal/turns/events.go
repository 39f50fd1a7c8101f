package turns

import (
	"encoding/json"
	"time"

	"holdco/api"
)

// The kinds of event that a foreman records. Their details are Boundary, Claim, Call and OfficeCall.
const (
	KindTurn   = "turn"
	KindClaim  = "harness"
	KindCall   = "harness_call"
	KindOffice = "tool"
)

// The states of a Boundary.
const (
	Began = "began"
	Ended = "ended"
)

// How a turn ends.
const (
	Running     = "running"
	Finished    = "finished"
	Failed      = "failed"
	Crashed     = "crashed"
	Hung        = "hung"
	Interrupted = "interrupted"
)

// Boundary is the start or the end of an attempt at a turn.
type Boundary struct {
	State  string `json:"state"`
	Number uint64 `json:"number"`

	// Founded tells the firm from an earlier one of its name.
	Founded time.Time `json:"founded,omitzero"`
	Harness string    `json:"harness,omitempty"`
	Model   string    `json:"model,omitempty"`
	Prompt  string    `json:"prompt,omitempty"`

	Ending  string `json:"ending,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// Tokens counts by class, under the keys of netguard's events.
type Tokens struct {
	Input      int64 `json:"input"`
	CacheWrite int64 `json:"cache_write"`
	CacheRead  int64 `json:"cache_read"`
	Output     int64 `json:"output"`
}

func (t Tokens) message() *api.Tokens {
	return &api.Tokens{Input: t.Input, CacheWrite: t.CacheWrite, CacheRead: t.CacheRead, Output: t.Output}
}

// Claim is the count of a harness that lived to the end of its turn.
type Claim struct {
	Tokens
	ReportedBy string `json:"reported_by"`
}

// Call is a call that a harness says it made.
type Call struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Input      string `json:"input"`
	ReportedBy string `json:"reported_by"`
}

// Detail spells one of those types as an event's detail.
func Detail(v any) (detail map[string]any) {
	convert(v, &detail)
	return detail
}

// convert leaves unset whatever doesn't fit, since a record holds the events of every version.
func convert(from, to any) {
	if text, err := json.Marshal(from); err == nil {
		_ = json.Unmarshal(text, to)
	}
}
