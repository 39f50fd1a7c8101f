// Package scorer runs on a host, in the agent. It runs a scorer in a sandbox, and reads its answer: once for a check, and many times for
// a monitor. A scorer is a program, or a model that is called a judge. The foreman connects this package to the servers.
package scorer

import (
	"strings"
	"sync"

	"holdco/office/guestcmd"
)

const maxOutput = guestcmd.MaxOutput

// KilledForMemory is the error of a try during which the host's kernel killed a process of the sandbox.
const KilledForMemory = "a process in the scorer's sandbox was killed for lack of memory, so the scorer's answer is not used"

// Result is how a try ended. Score and Reason count only if Error is empty.
type Result struct {
	Score  float64
	Reason string
	Error  string
	// Output is the end of what the program printed, or of the judge's reply.
	Output string
}

// tail is an io.Writer that keeps the last maxOutput bytes.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	if len(t.kept) > 4*maxOutput {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-maxOutput:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return lastBytes(string(t.kept))
}

// lastBytes returns at most maxOutput bytes of the end of text, as valid UTF-8.
func lastBytes(text string) string {
	return strings.ToValidUTF8(text[max(0, len(text)-maxOutput):], "?")
}
