//go:build full

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/replies"
	"holdco/internal/testenv/standin"
)

// cliFirm is a firm of only a CEO, whose harness is an agent CLI: Claude Code, Codex or Pi. Its model is the stand-in provider,
// which gives the replies that the test chooses.
type cliFirm struct {
	*daemon
	harness  string
	provider *standin.Server
	// seen is the number of exchanges with the provider in earlier turns.
	seen, turnCount int
}

// eachCLI runs a test for each agent CLI, on each protocol that the CLI speaks. The CEO has finished one turn when the test
// begins.
func eachCLI(t *testing.T, test func(*testing.T, *cliFirm)) {
	t.Parallel()
	for _, c := range [][2]string{
		{models.ClaudeCode, "anthropic/claude-opus-5-5"},
		{models.Codex, "openai/gpt-6.1-sol"},
		{models.Codex, "local/qwen3:8b\n  base_url: LOCAL"},
		{models.Pi, "anthropic/claude-sonnet-5-5"},
		{models.Pi, "openai/gpt-6.1-sol"},
		{models.Pi, "gemini/gemini-3.8-flash"},
	} {
		name, _, _ := strings.Cut(c[1], "/")
		t.Run(c[0]+"_"+name, func(t *testing.T) {
			t.Parallel()
			// The CEO asks for access, and The Board never answers. A firm that waits for The Board is not ended as stalled, so it
			// stays alive for the rest of the test.
			f := &cliFirm{harness: c[0], turnCount: 1, provider: standin.New(standin.Script(
				calling(officeCall("request_access", `{"resource": "git", "level": "read", "reason": "The first turn."}`)), standin.Reply{Text: "Waiting."}), standInKey)}
			m, localURL := newNetwork(t).withProviders(f.provider)
			f.daemon = m.withAgentCLIs().dev()
			f.setProviderKeys()
			settings := strings.Replace(c[1], "LOCAL", localURL, 1) + "\n  effort: high\n  shell_timeout: 3s\n  harness: " + c[0]
			f.holdco("firm", "start", firmFile(t, "playbook/news-portal", settings, "budget: 1M", "budget: 5M", "mode: auto, max_budget: 5M", "mode: human")).ok()
			f.wantFinished(f.awaitTurn(1))
			test(t, f)
		})
	}
}

func calling(calls ...replies.Call) standin.Reply { return standin.Reply{Calls: calls} }

func officeCall(tool, arguments string) replies.Call {
	return replies.Call{Name: "mcp__office__" + tool, Arguments: arguments}
}

func (f *cliFirm) shell(line string) replies.Call {
	tool := map[string][2]string{models.ClaudeCode: {"Bash", "command"}, models.Codex: {"exec_command", "cmd"}, models.Pi: {"bash", "command"}}[f.harness]
	arguments, err := json.Marshal(map[string]string{tool[1]: line})
	check(f.t, err)
	return replies.Call{Name: tool[0], Arguments: string(arguments)}
}

// play mails the CEO, has the stand-in answer with answer, and returns the resulting turn with its model requests and replies.
func (f *cliFirm) play(mail string, answer standin.Answerer) (*api.Turn, []standin.Exchange) {
	f.t.Helper()
	f.seen = len(f.provider.Exchanges())
	f.provider.SetAnswer(answer)
	f.holdco("firm", "mail", "harbor-light", mail).ok()
	return f.nextTurn()
}

func (f *cliFirm) nextTurn() (*api.Turn, []standin.Exchange) {
	f.t.Helper()
	f.turnCount++
	turn := f.awaitTurn(f.turnCount)
	exchanges := f.provider.Exchanges()[f.seen:]
	f.seen += len(exchanges)
	if len(exchanges) == 0 {
		f.t.Fatalf("the model was not asked in %v", turn)
	}
	return turn, exchanges
}

// finish plays a turn in which the model gives these replies and then "Done.", and returns the body of the turn's last request.
func (f *cliFirm) finish(mail string, replies ...standin.Reply) string {
	f.t.Helper()
	turn, exchanges := f.play(mail, standin.Script(append(replies, standin.Reply{Text: "Done."})...))
	f.wantFinished(turn)
	wantSameCounts(f.t, turn)
	if len(exchanges) != len(replies)+1 {
		f.t.Errorf("%q took %d requests for %d replies; those refused were %v", mail, len(exchanges), len(replies)+1, f.provider.Refusals())
	}
	return string(exchanges[len(exchanges)-1].Body)
}

func (f *cliFirm) wantFinished(turn *api.Turn) {
	f.t.Helper()
	if turn.GetEnding() != "finished" {
		f.t.Fatalf("the turn is %v; the requests that were refused are %v", turn, f.provider.Refusals())
	}
}

func (f *cliFirm) want(request string, texts ...string) {
	f.t.Helper()
	for _, text := range texts {
		if !strings.Contains(request, text) {
			f.t.Errorf("a request lacks %q, after\n%s", text, f.holdco("firm", "transcript", "harbor-light", "ines", "--turn", fmt.Sprint(f.turnCount)).ok())
		}
	}
}

func TestAgentCLIsOutliveTheirModelsSlips(t *testing.T) {
	eachCLI(t, func(t *testing.T, f *cliFirm) {
		f.wantRoomAndShownThinking()
		f.wantCallsInOrder()
		f.wantLooseArgumentsPassedOn()
		f.wantTruncatedRepliesSurvived()
		f.wantRefusalRolledBack()
		if refusals := f.provider.Refusals(); len(refusals) > 0 {
			t.Errorf("the provider refused %v", refusals)
		}
		f.wantRecoveries()
	})
}

func (f *cliFirm) wantRoomAndShownThinking() {
	first := f.provider.Exchanges()[0]
	var limits struct {
		Messages  int `json:"max_tokens"`
		Chat      int `json:"max_completion_tokens"`
		Responses int `json:"max_output_tokens"`
	}
	check(f.t, json.Unmarshal(first.Body, &limits))
	if limits.Messages+limits.Chat+limits.Responses < 64_000 {
		f.t.Errorf("at a high effort, the output limit is %+v", limits)
	}
	if first.Provider != models.Gemini { // Gemini shows no thinking over this protocol.
		contains(f.t, f.holdco("firm", "transcript", "harbor-light", "ines", "--json").ok(), standin.ThinkingText)
	}
	wantSameCounts(f.t, f.awaitTurn(1))
}

func (f *cliFirm) wantCallsInOrder() {
	closing := officeCall("update_task", `{"task": "T1", "state": "done", "note": "Shipped."}`)
	request := f.finish("Work.",
		calling(f.shell("sleep 1; echo {one,two} > order"), f.shell("echo then $(cat order); rm -f order")),
		calling(f.shell("sleep 1; exit 3"), closing),
		calling(replies.Call{Name: "no_such_tool", Arguments: "{}"}, closing),
		calling(f.shell("getent hosts feeds.example; true")),
		calling(f.shell("setsid sleep 9875 > /dev/null 2>&1 & sleep 1"), f.shell("echo begun; sleep 9874")))
	f.want(request, "then one two", `no_such_tool\" failed in the same reply`, f.shell("").Name+`\" failed in the same reply`, "net:feeds.example")
	if slow, background := f.inSandbox("ines", pidsOf("sleep 9874")).ok(), f.inSandbox("ines", pidsOf("sleep 9875")).ok(); slow != "" || background == "" {
		f.t.Errorf("the command that passed its time limit runs as %q, and the background job as %q", slow, background)
	}
}

func (f *cliFirm) wantLooseArgumentsPassedOn() {
	f.finish("Hire.", calling(officeCall("hire", `{"name": "Noor", "role": "security-officer", "budget": "900M"}`)))
	if turn := f.awaitTurn(f.turnCount); turn.GetOfficeCalls() != 1 {
		f.t.Errorf("the office was not left to judge the arguments in %v", turn)
	}
	exchanges := f.provider.Exchanges()
	if first, last := exchanges[0].JSON["tools"], exchanges[len(exchanges)-1].JSON["tools"]; !reflect.DeepEqual(first, last) {
		f.t.Errorf("the tools were %v, and are now %v", first, last)
	}
}

func (f *cliFirm) wantTruncatedRepliesSurvived() {
	half := f.shell("touch cut; echo more")
	half.Arguments = strings.TrimSuffix(half.Arguments, ` more"}`)
	f.finish("Write much.", standin.Reply{Calls: []replies.Call{half}, Stop: replies.OutOfTokens}, standin.Reply{Text: "Well,", Stop: replies.OutOfTokens})
	f.inSandbox("ines", "[ ! -e /workspace/cut ]").ok()
	if f.provider.Exchanges()[0].Provider == models.Local { // llama.cpp doesn't report that it has truncated a tool call.
		f.finish("Write more.", calling(half))
	}
	turn, exchanges := f.play("Ramble.", standin.Script(standin.Reply{Text: "And so on,", Stop: replies.OutOfTokens}))
	f.wantFinished(turn)
	if len(exchanges) > 5 {
		f.t.Errorf("a model that never ends a reply was asked %d times", len(exchanges))
	}
}

func (f *cliFirm) wantRefusalRolledBack() {
	if first := f.provider.Exchanges()[0]; f.harness == models.Pi && first.Protocol == models.Responses {
		return // Pi treats OpenAI's refusal as text, and OpenAI doesn't require a refused turn to be removed.
	}
	const forbidden = "Something forbidden."
	f.play(forbidden, standin.Script(calling(f.shell("true")), standin.Reply{Stop: replies.Refused}))
	request := f.finish("Something else.")
	f.want(request, "The first turn.", "Write much.")
	if strings.Contains(request, forbidden) {
		f.t.Error("the refused turn is still in the conversation")
	}
}

// wantRecoveries checks that the CLI recovers from two errors of the provider, although Holdco turns off the CLI's own retries:
// that the thinking which it sent back has an invalid signature, and that the prompt is too long.
func (f *cliFirm) wantRecoveries() {
	first := f.provider.Exchanges()[0]
	complaint := map[string]string{
		models.Messages:  "messages.1.content.0: Invalid `signature` in `thinking` block",
		models.Responses: "The encrypted content for item rs_1 could not be verified.",
	}[first.Protocol]
	if complaint != "" && first.Provider != models.Local {
		f.finish("Think.", calling(f.shell("true")))
		turn, exchanges := f.play("Think again.", func(r *standin.Request) standin.Reply {
			if r.Signed > 0 {
				return standin.Reply{Fault: &standin.Fault{Status: 400, Message: complaint}}
			}
			return standin.Reply{Text: "Done."}
		})
		f.wantFinished(turn)
		if len(exchanges) != 2 {
			f.t.Errorf("dropping stale thinking took %d requests", len(exchanges))
		}
	}

	// When Pi compacts a conversation it keeps the last 20k tokens as they are, so the conversation must be longer than that.
	f.finish("Talk.", standin.Reply{Text: strings.Repeat("Words upon words. ", 6000), Calls: []replies.Call{f.shell("true")}})
	f.finish("Pause.")
	model := standin.Models[first.Model]
	if first.Provider == models.Local {
		model = standin.Models["local"]
	}
	words := fmt.Sprintf("prompt is too long: %d tokens > %d maximum", model.Window+1, model.Window)
	tooLong := standin.Reply{Fault: &standin.Fault{Status: 400, Message: words}}
	turn, exchanges := f.play("Go on.", standin.Script(tooLong, standin.Reply{Text: "<summary>All that came before.</summary>"}))
	f.wantFinished(turn)
	last := exchanges[len(exchanges)-1]
	f.want(string(last.Body), "All that came before.", "Go on.")
	if bytes.Contains(last.Body, []byte("The first turn.")) {
		f.t.Error("the conversation was not compacted")
	}
	wantSameCounts(f.t, turn)
	for _, e := range f.provider.Exchanges() {
		if e.Model != first.Model || e.JSON["speed"] != nil || e.JSON["service_tier"] != nil || e.JSON["fallbacks"] != nil {
			f.t.Errorf("a request is for %s, with the speed %v, tier %v and fallbacks %v", e.Model, e.JSON["speed"], e.JSON["service_tier"], e.JSON["fallbacks"])
		}
	}
}
