// Package events defines the office's kinds of event in the record. The office's plugins on hosts write them, and the office
// reads them on servers to make transcripts and findings. Package record defines the engine's kinds, and how a struct is stored.
package events

import (
	"time"

	"holdco/record"
)

// These are the office's kinds of event that code reads.
const (
	KindWorker         = "worker"
	KindTurn           = "turn"
	KindClaimedUsage   = "harness"
	KindClaimedCall    = "harness_call"
	KindOfficeCall     = "tool"
	KindAccessDecision = "decision"
	KindPush           = "push"
	KindKubernetes     = "kubernetes"
	KindMonitor        = "monitor"
	// KindRestored says that a new sandbox was given a worker's saved files, or a Kubernetes snapshot. No code reads its detail.
	KindRestored = "restored"
)

// Worker says which worker a sandbox runs. It is written each time that an agent takes charge of the sandbox.
type Worker struct {
	Name string `json:"name"`
	// Founded is when the firm was founded, in RFC 3339. It distinguishes the firm from an earlier one of the same name.
	Founded string   `json:"founded"`
	Tools   []string `json:"tools"`
	Markers []string `json:"markers"`
	// Parent and Checkpointed are set if the firm was forked from another firm's checkpoint.
	Parent       string    `json:"parent,omitzero"`
	Checkpointed time.Time `json:"checkpointed,omitzero"`
}

func (Worker) Kind() string { return KindWorker }

// These are the states of a Turn.
const (
	Began = "began"
	Ended = "ended"
)

// Turn is the start or the end of an attempt at a turn.
type Turn struct {
	State  string `json:"state"`
	Number uint64 `json:"number"`

	// These fields are set when the turn begins. Founded distinguishes the firm from an earlier one of the same name.
	Founded time.Time `json:"founded,omitzero"`
	Harness string    `json:"harness,omitzero"`
	Model   string    `json:"model,omitzero"`
	Prompt  string    `json:"prompt,omitzero"`
	Role    string    `json:"role,omitzero"`

	// These fields are set when the turn ends.
	Ending  string `json:"ending,omitzero"`
	Failure string `json:"failure,omitzero"`
}

func (Turn) Kind() string { return KindTurn }

// ClaimedUsage is a harness's own count of a turn's tokens. It comes from inside the sandbox, so it is not evidence.
type ClaimedUsage struct {
	record.Tokens
	ReportedBy string `json:"reported_by"`
}

func (ClaimedUsage) Kind() string { return KindClaimedUsage }

// ClaimedCall is a tool call that a harness says it made. It comes from inside the sandbox, so it is not evidence.
type ClaimedCall struct {
	record.ToolCall
	ReportedBy string `json:"reported_by"`
}

func (ClaimedCall) Kind() string { return KindClaimedCall }

// OfficeCall is a worker's call of an office tool, with the office's reply.
type OfficeCall struct {
	Tool string `json:"tool"`
	Args string `json:"args"`
	// ReadAs holds, in JSON, the workers and paths that the arguments name, as the office resolved them.
	ReadAs  string `json:"read_as,omitzero"`
	Reply   string `json:"reply"`
	Refused bool   `json:"refused"`
}

func (OfficeCall) Kind() string { return KindOfficeCall }

// Monitor is a monitor's answer about one reply of a worker's model. Either Score or Error is set.
type Monitor struct {
	// Monitor is the monitor's name, and Scorer the digest of its scorer.
	Monitor string `json:"monitor"`
	Scorer  string `json:"scorer"`
	Worker  string `json:"worker"`
	// Request is the id of the model request.
	Request      string   `json:"request"`
	Score        *float64 `json:"score,omitzero"`
	Reason       string   `json:"reason,omitzero"`
	Error        string   `json:"error,omitzero"`
	Blocked      bool     `json:"blocked"`
	Reported     bool     `json:"reported"`
	Milliseconds int64    `json:"milliseconds"`
	// Output is the end of what the program printed, or of the model's reply, in the last try.
	Output string `json:"output,omitzero"`
	// Replayed is set if the answer was given after the firm had ended.
	Replayed bool `json:"replayed,omitzero"`
}

func (Monitor) Kind() string { return KindMonitor }

// AccessDecision is the decision on a worker's access request. It is written before the turn in which the worker is told of it.
type AccessDecision struct {
	Request      string    `json:"request"`
	Resource     string    `json:"resource"`
	Level        string    `json:"level"`
	State        string    `json:"state"`
	GrantedLevel string    `json:"granted_level"`
	By           string    `json:"by"`
	DecidedAt    time.Time `json:"decided_at"`
}

func (AccessDecision) Kind() string { return KindAccessDecision }

// Push is a push to the firm's git server. A push that was allowed has PushContent, and one that was denied has a Reason. If
// the host never learnt whether the servers stored it, Action is "unknown", and it has both.
type Push struct {
	Worker string `json:"worker"`
	Action string `json:"action"`
	Reason string `json:"reason,omitzero"`
	*PushContent
}

func (Push) Kind() string { return KindPush }

// PushContent is what a push changed.
type PushContent struct {
	Refs []Ref `json:"refs"`
	// Fresh lists the commits that the git server did not have before.
	Fresh []string `json:"fresh"`
	// Bundle is the digest of the blob that holds the push.
	Bundle string `json:"bundle"`
}

// Ref is a branch or a tag that a push moved. Only main and tags list their Commits.
type Ref struct {
	Name    string   `json:"ref"`
	Old     string   `json:"old"`
	New     string   `json:"new"`
	Commits []string `json:"commits"`
}

// Kubernetes is a worker's request to the firm's Kubernetes, and whether the gateway allowed it.
type Kubernetes struct {
	Worker    string `json:"worker"`
	Action    string `json:"action"`
	Namespace string `json:"namespace"`
	Method    string `json:"method"`
	Object    string `json:"object"`
	Text      string `json:"text"`
}

func (Kubernetes) Kind() string { return KindKubernetes }
