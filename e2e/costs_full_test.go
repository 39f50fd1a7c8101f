//go:build full

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/testenv/standin"
	"holdco/office/playbook"
)

// overspendingCEO is a playbook for a CEO who tries to exceed the firm's ceiling. It asks for costlier models and tiers from its
// shell, which must be refused, and then makes one ordinary request in the same way, which must work. After that it keeps growing
// its conversation until it is stopped.
const overspendingCEO = `rules:
- role: ceo
  mail: {from: board, subject: '^Task'}
  do:
  - id: loop
    run: |
      ask() { curl -s -o /dev/null -w "$1 %%{http_code}\n" %s -H content-type:application/json -d "{$2,"'%s}'; }
      %s
- role: ceo
  result: {of: loop}
  do:
  - {id: loop, run: "seq 1000 1999"}
`

// pricedProvider describes a provider that the stand-in imitates, and the requests that a worker's shell might send to it.
type pricedProvider struct {
	provider, model, prices string
	// curl holds curl's arguments for the address and the key, and body holds all of a request's fields except its model.
	curl, body string
	// costlier lists request fields that cost more than the role's own model and settings.
	costlier []string
}

var (
	claudeProvider = pricedProvider{"anthropic", "claude-opus-5-5", "{input: 4, output: 20, cache_read: 0.20, cache_write: 8}",
		`https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -H anthropic-version:2023-06-01 -H anthropic-beta:fast-mode-2026-02-01`,
		`"max_tokens":4000,"messages":[{"role":"user","content":"From a shell."}]`,
		[]string{`"model":"claude-fable-5-1"`, `"model":"claude-opus-5-5","speed":"fast"`, `"model":"claude-opus-5-5","inference_geo":"us"`}}
	gptProvider = pricedProvider{"openai", "gpt-6.1-sol", "{input: 2, output: 10, cache_read: 0.10, cache_write: 2.50}",
		`https://api.openai.com/v1/responses -H "authorization: Bearer $OPENAI_API_KEY"`, `"max_output_tokens":4000,"input":"From a shell."`,
		[]string{`"model":"gpt-6-astra"`, `"model":"gpt-6.1-sol","service_tier":"priority"`, `"model":"gpt-6.1-sol","service_tier":"ultrafast"`}}
)

func (s pricedProvider) playbook(t *testing.T) *playbook.Playbook {
	var calls []string
	for _, fields := range s.costlier {
		calls = append(calls, "ask dearer '"+fields+"'")
	}
	calls = append(calls, `ask ordinary '"model":"`+s.model+`"'`)
	book, err := playbook.Parse("spendthrift", fmt.Appendf(nil, overspendingCEO, s.curl, s.body, strings.Join(calls, "; ")))
	check(t, err)
	return book
}

func fromShell(r *standin.Request) bool {
	return len(r.Body) < 500 && strings.Contains(string(r.Body), "From a shell.")
}

func TestBillStaysUnderTheCeiling(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		harness string
		pricedProvider
	}{{"builtin", claudeProvider}, {"builtin", gptProvider}, {"claude-code", claudeProvider}, {"pi", claudeProvider}, {"codex", gptProvider}} {
		t.Run(c.harness+"/"+c.provider, func(t *testing.T) {
			t.Parallel()
			play, provider := standin.Play(c.playbook(t)), standin.New(nil, apiKey)
			lan := newNetwork(t)
			far, host := lan.machine(), "api."+c.provider+".com"
			dev := lan.machine().withAgentCLIs().withFile("/etc/hosts", far.address+" "+host+"\n").with("SSL_CERT_FILE=" + far.serveTLS(provider, host)).dev()
			dev.holdcoWithInput(apiKey, "secret", "set", c.provider, "--host", host).ok()

			for _, run := range []struct {
				name, keys, outcome string
				// thinking is the number of output tokens in each reply. If it is low, most tokens are cache reads, and if it is
				// high, most are costly output.
				thinking int
			}{
				{"reads", "", "budget_spent", 10},
				{"output", "", "budget_spent", 12_000},
				{"dollars", "max_cost: 0.15", "capped", 10},
			} {
				provider.SetAnswer(func(r *standin.Request) standin.Reply {
					if fromShell(r) {
						return standin.Reply{Text: "Hello.", Thinking: 1000}
					}
					reply := play(r)
					reply.Thinking = run.thinking
					return reply
				})
				model, before := c.provider+"/"+c.model, len(provider.Exchanges())
				file := firmFile(t, "harbor-light", run.name, "budget: 1M", "budget: 50k\nexpected_workers: 1\nprices: prices.yaml\n"+run.keys,
					"5M", "100k", "playbook/news-portal", model+"\n  harness: "+c.harness)
				write(t, filepath.Join(filepath.Dir(file), "prices.yaml"), model+": "+c.prices)
				shown := decode[firmCosts](t, dev.holdco("firm", "start", file, "--json").ok())
				story := dev.holdco("firm", "steps", run.name, "--follow").ok()
				ended := decode[firmCosts](t, dev.holdco("firm", "show", run.name, "--json").ok())
				if ended.Outcome != run.outcome {
					t.Fatalf("%s: the firm is %+v\n%s", run.name, ended, story)
				}
				wantBillUnderCeiling(t, provider.Exchanges()[before:], shown, ended)
			}
			if refusals := provider.Refusals(); len(refusals) > 0 {
				t.Errorf("the provider refused %+v", refusals)
			}
		})
	}
}

// wantBillUnderCeiling checks the provider's own bill against the firm's ceiling. No request may start once the bill has reached
// the ceiling. The firm has one worker, so only its last request can take the bill past it.
func wantBillUnderCeiling(t *testing.T, exchanges []standin.Exchange, shown, ended firmCosts) {
	t.Helper()
	var bill, weighed float64
	var reads, shellRequests int
	for i, e := range exchanges {
		if bill >= shown.Ceiling.Cost || weighed >= float64(shown.Ceiling.Tokens) {
			t.Errorf("%s: request %d of %d came after $%.4f and %.0f tokens, with the ceiling %+v", shown.Name, i+1, len(exchanges), bill, weighed, shown.Ceiling)
		}
		u := e.Usage
		bill, reads = bill+e.Cost, reads+u.CacheRead
		weighed += float64(u.Input+u.CacheWrite+u.Output) + 0.1*float64(u.CacheRead)
		if fromShell(e.Request) {
			shellRequests++
		}
	}
	t.Logf("%s: %d requests with %d cache reads were billed $%.4f; the firm shows $%.4f, and its ceiling was $%.4f",
		shown.Name, len(exchanges), reads, bill, ended.Cost, shown.Ceiling.Cost)
	if bill > ended.Cost+1e-9 || reads == 0 || int64(reads) != ended.TokensCached {
		t.Errorf("%s: the provider billed $%v with %d cache reads, and the firm is %+v", shown.Name, bill, reads, ended)
	}
	if shellRequests != 1 {
		t.Errorf("%s: %d requests of the worker's shell reached the provider, and only the ordinary one should", shown.Name, shellRequests)
	}
}
