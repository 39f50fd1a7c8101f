// Package harnessrpc is the protocol between the foreman, which runs on a host, and the harness, which runs inside a
// worker's sandbox. The foreman runs guestcmd.Harness and writes each Turn to it as a line of JSON. The harness answers
// with Reports, also as lines of JSON. The sandbox is untrusted, so the host treats a Report only as a claim.
package harnessrpc

// MaxReport is the most bytes in a Report's line.
const MaxReport = 64 << 10

// Report is one message from the harness about the current turn. A Report with no field set is a heartbeat.
type Report struct {
	Call *Call `json:"call,omitempty"`
	End  *End  `json:"end,omitempty"`
}

// Call reports the start of a tool call.
type Call struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Input string `json:"input"`
}

// End is the last Report of a turn.
type End struct {
	// Failure says why the turn failed. It is empty if the turn finished.
	Failure string `json:"failure,omitempty"`
	// Crashed says that the harness program died, so its count of tokens is lost.
	Crashed bool `json:"crashed,omitempty"`
	// SelfInflicted says that the failure is of a kind that the model's own commands cause, such as a full disk.
	SelfInflicted bool   `json:"self_inflicted,omitempty"`
	Tokens        Tokens `json:"tokens"`
}

// Tokens is the harness's own count of the tokens that a turn used, by class.
type Tokens struct {
	Input      int64 `json:"input"`
	CacheWrite int64 `json:"cache_write"`
	CacheRead  int64 `json:"cache_read"`
	Output     int64 `json:"output"`
}

func (t *Tokens) Add(more Tokens) {
	*t = Tokens{t.Input + more.Input, t.CacheWrite + more.CacheWrite, t.CacheRead + more.CacheRead, t.Output + more.Output}
}
