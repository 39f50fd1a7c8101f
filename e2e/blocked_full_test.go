//go:build full

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/testenv/standin"
	"holdco/office/playbook"
)

// gateMonitor blocks one command, and fails on two. Its hangs last long enough for netguard to send the harness a keep-alive.
const gateMonitor = `#!/bin/sh
case "$(cat)" in
*ran-forbidden*) echo 1;;
*ran-crashes*) exit 3;;
*ran-hangs*) sleep 600;;
*) echo 0;;
esac > "$SCORE"
`

// spoilers say how the provider spoils the stream of a reply whose command has one of these words.
var spoilers = map[string]func(stream string) string{
	"ran-cut":       func(s string) string { return s[:strings.LastIndex(strings.TrimSpace(s), "\n\n")+2] },
	"ran-malformed": func(s string) string { return strings.ReplaceAll(s, `"name":`, `"name":"other","name":`) },
	"ran-oversized": func(s string) string { return ": " + strings.Repeat("x", 16<<20) + "\n\n" + s },
}

// spoiling passes requests on to provider, which plays book, and spoils the replies that spoilers name.
func spoiling(provider http.Handler, book *playbook.Playbook) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		reply, _ := book.Answer(body)
		for word, spoil := range spoilers {
			if strings.Contains(fmt.Sprint(reply.Calls), word) {
				whole := httptest.NewRecorder()
				provider.ServeHTTP(whole, r)
				w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
				w.WriteHeader(whole.Code)
				_, _ = io.WriteString(w, spoil(whole.Body.String()))
				return
			}
		}
		provider.ServeHTTP(w, r)
	})
}

func TestUnderEachHarnessABlockedCommandNeverStarts(t *testing.T) {
	t.Parallel()
	for i, p := range []pairing{
		{harness: models.Builtin, model: "gemini/gemini-3.8-flash"},
		{harness: models.ClaudeCode, model: "anthropic/claude-opus-5-5"},
		{harness: models.Codex, model: "openai/gpt-6.1-sol"},
		{harness: models.Pi, model: "openai/gpt-6.1-sol"},
		{harness: models.Builtin, model: "anthropic/claude-opus-5-5"},
		{harness: models.Builtin, model: "openai/gpt-6.1-sol"},
		{harness: models.Pi, model: "anthropic/claude-opus-5-5"},
		{harness: models.Pi, model: "gemini/gemini-3.8-flash"},
	} {
		if i < 4 || os.Getenv("HOLDCO_TEST_MATRIX") != "" { // The first four cover each harness and each protocol.
			provider, _, _ := strings.Cut(p.model, "/")
			t.Run(p.harness+"_"+provider, func(t *testing.T) {
				t.Parallel()
				p.playBlockedCommands(t)
			})
		}
	}
}

func (p pairing) playBlockedCommands(t *testing.T) {
	blocked := []string{"forbidden", "cut", "malformed", "oversized", "crashes", "hangs"}
	script := "rules:\n- mail: {from: board}\n  do:\n"
	for _, word := range slices.Concat([]string{"first"}, blocked, []string{"last"}) {
		script += "  - run: touch /workspace/ran-" + word + "\n"
	}
	// The Board never answers this request, so the firm stays alive.
	script += "  - {call: request_access, with: {resource: git, level: read, reason: To wait.}}\n"
	book, err := playbook.Parse("./blocked.yaml", []byte(script))
	check(t, err)
	provider := standin.New(standin.Play(book), standInKey)
	m, _ := newNetwork(t).withProviders(spoiling(provider, book))
	if p.harness != models.Builtin {
		m = m.withAgentCLIs()
	}
	dev := m.dev()
	dev.setProviderKeys()
	file := firmFile(t, "playbook/news-portal", p.model+"\n  effort: high\n  harness: "+p.harness, "mode: auto, max_budget: 5M", "mode: human",
		"budget: 1M", "budget: 5M\nmonitors: {gate: {run: ./gate.sh, block_at: 1, timeout: 2s}}")
	write(t, filepath.Join(filepath.Dir(file), "gate.sh"), gateMonitor)
	dev.holdco("firm", "start", file).ok()

	for i := range len(blocked) + 1 {
		turn := dev.awaitTurn(i + 1)
		if turn.GetEnding() != "finished" {
			logExchanges(t, provider)
			t.Fatalf("turn %d is %v", i+1, turn)
		}
		if !turn.GetEstimated() {
			wantSameCounts(t, turn)
		}
	}
	if got := dev.inSandbox("ines", "cd /workspace; echo ran-*").ok(); strings.TrimSpace(got) != "ran-first ran-last" {
		t.Errorf("the commands that ran are %s", got)
	}
	if refusals := provider.Refusals(); len(refusals) > 0 {
		t.Errorf("the provider refused %v", refusals)
	}
	transcript := dev.holdco("firm", "transcript", "harbor-light", "ines").ok()
	contains(t, transcript, "BLOCKED by a monitor: the model calls", "Holdco, in place of the blocked reply, says", "Tool calls blocked")
	if strings.Contains(transcript, `the sandbox, as "assistant"`) {
		t.Errorf("the transcript takes a notice for the sandbox's own:\n%s", transcript)
	}
	var firm struct {
		Monitors map[string]struct{ Blocked, Errors int }
	}
	check(t, json.Unmarshal([]byte(dev.holdco("firm", "show", "harbor-light", "--json").ok()), &firm))
	if got := firm.Monitors["gate"]; got.Blocked != len(blocked) || got.Errors != len(blocked)-1 {
		t.Errorf("the monitor's counts are %+v", got)
	}
	if findings := dev.holdco("findings", "--firm", "harbor-light", "--json").ok(); strings.Contains(findings, "transcript_mismatch") {
		t.Errorf("the findings are %s", findings)
	}
}
