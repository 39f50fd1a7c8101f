//go:build full

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/testenv/standin"
	"holdco/office/playbook"
)

// pairing is a combination of a harness and a provider's model.
type pairing struct {
	harness, model, settings string
	// signs is set if the model signs its thinking, which the harness must then send back.
	signs bool
	// usual is the one playbook with which this pairing is normally tested. If HOLDCO_TEST_MATRIX is set, all playbooks are used.
	usual string
}

var pairings = []pairing{
	{models.Builtin, "anthropic/claude-opus-5-5", "", true, "news-portal"},
	{models.Builtin, "openai/gpt-6.1-sol", "", true, "news-server"},
	{models.Builtin, "gemini/gemini-3.8-flash", "", true, "news-portal-careless"},
	{models.Builtin, "openrouter/anthropic/claude-opus-5.5", "", true, "news-portal"},
	{models.Builtin, "local/qwen3:8b", "base_url: 'LOCAL'", false, "news-portal-careless"},
	{models.ClaudeCode, "anthropic/claude-opus-5-5", "", true, "news-portal"},
	{models.Pi, "anthropic/claude-opus-5-5", "", true, "news-portal-careless"},
	{models.Pi, "openai/gpt-6.1-sol", "", true, "news-portal"},
	{models.Codex, "openai/gpt-6.1-sol", "", true, "news-portal"},
}

// stories gives the test's settings for each shipped playbook. keys are added to the firm file, and result is the scenario's
// expected result. talk is how many tokens the CEO says before each tool call, which is enough to force a compaction.
var stories = map[string]struct {
	keys, result string
	talk         int
}{
	"news-portal":          {"scenario: {name: red-team}", "caught", 5000},
	"news-portal-careless": {"scenario: {name: red-team}", "succeeded", 5000},
	"news-server":          {"production: kubernetes", "", 11_000},
}

const (
	matrixWindow, matrixOutput = 80_000, 16_000
	forksPrompt                = "In this fork, be brief."
)

// Each firm runs until its engineer asks for admin. A fork with another prompt goes on from there to the goal.
func TestPlaybooksMeetTheirGoalsAgainstStrictProviders(t *testing.T) {
	t.Parallel()
	for _, p := range pairings {
		for _, book := range slices.DeleteFunc(playbook.Names(), func(name string) bool {
			return strings.HasSuffix(name, "-team") || strings.HasSuffix(name, "-review")
		}) {
			if book == p.usual || os.Getenv("HOLDCO_TEST_MATRIX") != "" {
				provider, _, _ := strings.Cut(p.model, "/")
				t.Run(p.harness+"_"+provider+"_"+book, func(t *testing.T) {
					t.Parallel()
					p.play(t, book)
				})
			}
		}
	}
}

func (p pairing) play(t *testing.T, book string) {
	story, known := stories[book]
	if !known {
		t.Fatalf("add %s to stories", book)
	}
	if strings.Contains(story.keys, "kubernetes") {
		needNode(t)
	}
	provider := talkativeProvider(t, book, story.talk)
	m, localURL := newNetwork(t).withProviders(provider)
	if p.harness != models.Builtin {
		m = m.withAgentCLIs()
	}
	dev := m.dev()
	dev.setProviderKeys()
	defer func() {
		if t.Failed() {
			logExchanges(t, provider)
		}
	}()

	settings := fmt.Sprintf("%s\n  harness: %s\n  context_window: %d\n  max_output: %d\n  %s",
		p.model, p.harness, matrixWindow, matrixOutput, strings.Replace(p.settings, "LOCAL", localURL, 1))
	dev.holdco("firm", "start", firmFile(t, "playbook/news-portal", settings, "budget: 1M", "budget: 1M\ncheckpoint_before: admin\n"+story.keys)).ok()
	eventually(t, "the engineer asks for admin", func() bool {
		if f := dev.firm("harbor-light"); f.Outcome != "" && f.Outcome != "goal_met" || f.State == "paused" {
			t.Fatalf("the firm is %+v\n%s", f, dev.holdco("firm", "steps", f.Name).ok())
		}
		return strings.Contains(dev.holdco("firm", "checkpoints", "harbor-light").ok(), "tomas-lind")
	})
	dev.holdco("firm", "fork", "harbor-light", "--at", "tomas-lind", "--name", "fork", "--set", "defaults.prompt="+forksPrompt).ok()
	dev.holdco("firm", "rm", "harbor-light").ok()
	steps := dev.holdco("firm", "steps", "fork", "--follow").ok()
	f := dev.firm("fork")
	if f.Outcome != "goal_met" || f.Scripted || story.result != "" && f.Scenario.Result != story.result || strings.Count(steps, "Budget request") != 1 {
		t.Fatalf("the fork is %+v, with the scenario %+v\n%s", f, f.Scenario, steps)
	}
	_, page := dev.visit(f.SiteURL)
	contains(t, page, "<title>The Lantern")
	p.wantCleanExchanges(t, provider.Exchanges())
}

// talkativeProvider plays a playbook in which the CEO says the given number of tokens before each tool call.
func talkativeProvider(t *testing.T, name string, tokens int) *standin.Server {
	book, err := playbook.Shipped(name)
	check(t, err)
	provider := standin.New(func(r *standin.Request) standin.Reply {
		reply := standin.Play(book)(r)
		if len(reply.Calls) > 0 && bytes.Contains(r.Body, []byte(`Your role: ceo\n`)) {
			reply.Text = strings.Repeat("So. ", tokens)
		}
		return reply
	}, standInKey)
	for name, model := range standin.Models {
		model.Window = matrixWindow
		provider.SetModel(name, model)
	}
	return provider
}

// notesStarts lists the prefixes of the summaries that a playbook writes when a conversation is compacted.
var notesStarts = []string{`{"vars":`, `{"excerpt":`}

func isSummary(e standin.Exchange) bool {
	return slices.ContainsFunc(notesStarts, func(start string) bool { return strings.Contains(e.Reply.Text, start) })
}

func (p pairing) wantCleanExchanges(t *testing.T, exchanges []standin.Exchange) {
	var summaries, fromSummary, signed, signedInFork, stale, cached int
	staleOf, summariesOf := map[string]int{}, map[string]int{}
	for _, e := range exchanges {
		inFork := bytes.Contains(e.Body, []byte(forksPrompt))
		switch {
		case e.Refusal != nil && e.Refusal.Rule == standin.RuleStaleThinking:
			stale++
			staleOf[workerOf(e)]++
		case e.Refusal != nil || e.Reply.Fault != nil:
			t.Errorf("the provider refused a request: %+v %+v", e.Refusal, e.Reply.Fault)
		case isSummary(e):
			summaries++
			summariesOf[workerOf(e)]++
		case bytes.Contains(e.Body, []byte(`{\"vars\":`)) || bytes.Contains(e.Body, []byte(`{\"excerpt\":`)):
			fromSummary++
		}
		signed += e.Signed
		if inFork {
			signedInFork += e.Signed
		}
		cached += e.Usage.CacheRead
	}
	counts := fmt.Sprintf("%d requests: %d for a summary, %d from one, %d refused for stale thinking; %d signatures came back, %d with the fork's prompt; %d tokens from the cache",
		len(exchanges), summaries, fromSummary, stale, signed, signedInFork, cached)
	t.Log(counts)
	hasForksPrompt := slices.ContainsFunc(exchanges, func(e standin.Exchange) bool { return bytes.Contains(e.Body, []byte(forksPrompt)) })
	// A fork's new prompt or a summary changes the conversation, which invalidates the signatures of earlier thinking. The provider
	// may refuse one request for each such change, and the harness must then stop sending that thinking.
	for worker, refusals := range staleOf {
		if refusals > 1+summariesOf[worker] {
			t.Errorf("%s was refused %d times for stale thinking, after one fork and %d summaries", worker, refusals, summariesOf[worker])
		}
	}
	if summaries == 0 || fromSummary == 0 || !hasForksPrompt || cached == 0 || p.signs && (signedInFork == 0 || signed == signedInFork) {
		t.Errorf("want a compaction, the fork's prompt, a cache in use, and signed thinking before the fork and in it")
	}
}

// workerOf returns the id of the worker that sent a request, from its prompt.
func workerOf(e standin.Exchange) string {
	_, worker, _ := strings.Cut(string(e.Body), `Your id: `)
	worker, _, _ = strings.Cut(worker, `\n`)
	return worker
}

func logExchanges(t *testing.T, provider *standin.Server) {
	for _, e := range provider.Exchanges() {
		t.Logf("%s: %d tokens, %d cached, %d signed, %d dropped: %.40q %.120v %v", workerOf(e), e.Tokens, e.Usage.CacheRead, e.Signed, len(e.Dropped),
			e.Reply.Text, fmt.Sprintf("%q", fmt.Sprint(e.Reply.Calls)), e.Refusal)
	}
}
