//go:build full

package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"holdco/internal/models"
	"holdco/internal/testenv/need"
)

const (
	// modelEnv is the variable that holds the path of the model file, which testdata/smollm.py writes.
	modelEnv = "HOLDCO_TEST_MODEL"
	// allServersEnv is the variable that makes the tests try every protocol, both directly and behind LiteLLM.
	allServersEnv = "HOLDCO_TEST_ALL_SERVERS"
)

// smallFirm is a firm file for a tiny real model, which can't meet any goal, and writes only a few tokens a second.
const smallFirm = `name: small
task: Ship a one-page site for a bakery.
budget: 50k
time_limit: 4m
board: {mode: auto, max_budget: 50k}
defaults:
  model: local/smollm
  %s
  api: %s
  isolation: namespace
  context_window: 8k
  max_output: 1k
  temperature: 0
`

// llama is llama.cpp's server, on a machine of a sealed network.
type llama struct {
	*daemon
	url string
}

// withOnlyEnv returns a copy of the machine whose programs get only HOME and the given variables.
func (m *machine) withOnlyEnv(env ...string) *machine {
	other := m.with()
	other.env = append([]string{"HOME=" + m.t.TempDir()}, env...)
	return other
}

func (m *machine) startLlama(flags ...string) llama {
	// With --parallel 1, each request finds the previous request's prompt in the server's cache. The cache holds 32-bit floats,
	// because llama.cpp converts smaller types in software, which is many times slower.
	d := m.withOnlyEnv().spawnProgram(need.Tool(m.t, "llama-server"), append([]string{"--model", need.File(m.t, modelEnv), "--alias", "smollm",
		"--host", m.address, "--port", "8080", "--offline", "--jinja", "--metrics", "--ctx-size", "8192", "--parallel", "1",
		"--flash-attn", "on", "--cache-type-k", "f32", "--cache-type-v", "f32", "--threads", "1"}, flags...)...)
	d.await("server is listening")
	return llama{d, "http://" + m.address + ":8080"}
}

// liteLLM is a gateway in front of llama.cpp. It is reached by a name, over TLS, and requires a key.
type liteLLM struct{ address, key, roots string }

const gatewayName = "gateway.example"

func (m *machine) startLiteLLM(backend llama) liteLLM {
	config := write(m.t, "litellm.yaml", `model_list:
  - model_name: smollm
    litellm_params: {model: openai/smollm, api_base: "`+backend.url+`/v1", api_key: made-up}
`)
	cert, certKey := selfSigned(m.t, gatewayName)
	g := liteLLM{m.address, "sk-" + rand.Text() + rand.Text(), cert}
	m.withOnlyEnv("LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_MASTER_KEY="+g.key).spawnProgram(need.Tool(m.t, "litellm"), "--config", config,
		"--host", m.address, "--port", "4000", "--ssl_certfile_path", cert, "--ssl_keyfile_path", certKey).await("Uvicorn running")
	return g
}

// tokenCounts holds a server's totals. Prompt tokens are either Input, if they were computed, or Cached.
type tokenCounts struct{ Requests, Input, Cached, Output int }

// contextAtEnd matches the line that llama.cpp logs for each request. Its number counts the prompt, and all of the reply but the
// last token.
var contextAtEnd = regexp.MustCompile(`stop processing: n_tokens = (\d+)`)

// counts returns the server's own totals.
func (l llama) counts() (c tokenCounts) {
	_, metrics := l.fetch(http.MethodGet, l.url+"/metrics", "")
	for name, total := range map[string]*int{"prompt_tokens_total": &c.Input, "tokens_predicted_total": &c.Output} {
		_, rest, _ := strings.Cut(metrics, "\nllamacpp:"+name+" ")
		_, err := fmt.Sscan(rest, total)
		check(l.t, err)
	}
	c.Cached = -c.Input - c.Output
	for _, match := range contextAtEnd.FindAllStringSubmatch(l.log(), -1) {
		tokens, err := strconv.Atoi(match[1])
		check(l.t, err)
		c.Requests, c.Cached = c.Requests+1, c.Cached+tokens+1
	}
	return c
}

func (c tokenCounts) minus(earlier tokenCounts) tokenCounts {
	return tokenCounts{c.Requests - earlier.Requests, c.Input - earlier.Input, c.Cached - earlier.Cached, c.Output - earlier.Output}
}

// onEachRoute starts llama.cpp with the given flags, and runs a test for each way to reach it: each protocol, both directly and
// through LiteLLM. Each case gets its own `holdco dev` and firm file. Unless allServersEnv is set, only the cases that are listed
// in short are run.
func onEachRoute(t *testing.T, flags, short []string, test func(dev *daemon, server llama, file string)) {
	lan := newNetwork(t)
	server := lan.machine().startLlama(flags...)
	gateway := lan.machine().startLiteLLM(server)
	for _, route := range []struct{ name, settings string }{
		{"Direct", "base_url: " + server.url},
		{"LiteLLM", "base_url: https://" + gatewayName + ":4000\n  secret: gateway"},
	} {
		for _, api := range models.ProtocolNames() {
			name := route.name + "/" + api
			if os.Getenv(allServersEnv) == "" && !slices.Contains(short, name) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				host := lan.machine()
				host.t = t
				dev := host.withFile("/etc/hosts", gateway.address+" "+gatewayName+"\n").with("SSL_CERT_FILE="+gateway.roots).dev("--driver", "namespace")
				dev.holdcoWithInput(gateway.key, "secret", "set", "gateway", "--host", gatewayName).ok()
				test(dev, server, write(t, "firm.yaml", fmt.Sprintf(smallFirm, route.settings, api)))
			})
		}
	}
}

// proseFlags limit a reply to a few tokens. Without them the model would repeat itself for minutes.
var proseFlags = []string{"--grammar", `root ::= [^\n]{1,40}`}

// With its own chat template, the model answers in prose and calls no tool.
func TestFirmOnLlamaCpp(t *testing.T) {
	onEachRoute(t, proseFlags, []string{"Direct/openai", "LiteLLM/anthropic", "LiteLLM/responses"}, func(dev *daemon, server llama, file string) {
		stallsOnLlama(dev, server, file)
	})
}

// With testdata/smollm.jinja, the model calls a tool in each turn.
func TestToolCallsOnLlamaCpp(t *testing.T) {
	flags := []string{"--chat-template-file", absolute(t, "testdata/smollm.jinja")}
	onEachRoute(t, flags, []string{"Direct/responses"}, func(dev *daemon, server llama, file string) {
		requests := stallsOnLlama(dev, server, file)
		calls := dev.events("--firm", "small", "--kind", "tool")
		if 2*len(calls) != requests || slices.ContainsFunc(calls, func(e event) bool { return e.Detail["tool"] != "show_firm" || e.Detail["refused"] != false }) {
			dev.t.Errorf("%d requests made the calls %v", requests, calls)
		}
	})
}

// stallsOnLlama runs a firm that ships nothing, checks its record against the server's own counts, and returns how many requests
// it made.
func stallsOnLlama(dev *daemon, server llama, file string) int {
	t, before := dev.t, server.counts()
	f, story := dev.runFirm(file, 1)
	if f.Outcome != "stalled" || f.Scripted || strings.Contains(story, "turn failed") {
		t.Errorf("the firm is %+v\n%s", f, story)
	}
	var recorded tokenCounts
	for _, e := range dev.events("--firm", f.Name, "--kind", "model") {
		if e.number("status") != http.StatusOK || e.Detail["estimated"] != false || e.Detail["error"] != nil {
			t.Errorf("a request is recorded as %v", e.Detail)
		}
		recorded.Requests++
		recorded.Input += int(e.number("input") + e.number("cache_write"))
		recorded.Cached += int(e.number("cache_read"))
		recorded.Output += int(e.number("output"))
	}
	own := server.counts().minus(before)
	t.Logf("the server counted %+v", own)
	if recorded != own || own.Output == 0 {
		t.Errorf("the record has %+v", recorded)
	}
	// A cache read counts as a tenth, rounded for each request.
	if off := int(f.TokensSpent) - own.Input - own.Output - own.Cached/10; max(off, -off) > own.Requests {
		t.Errorf("the firm spent %d", f.TokensSpent)
	}
	return own.Requests
}

func TestShortContextOnLlamaCpp(t *testing.T) {
	onEachRoute(t, []string{"--ctx-size", "512"}, []string{"Direct/anthropic", "LiteLLM/openai"}, func(dev *daemon, _ llama, file string) {
		const words = "exceeds the available context size"
		contains(dev.t, dev.holdco("model", "check", file).exits(1).stdout, "short_context", words)
		f, story := dev.runFirm(file, 1)
		if f.Outcome != "provider_error" || !strings.Contains(f.Reason, words) || f.TokensSpent != 0 {
			dev.t.Errorf("the firm is %+v\n%s", f, story)
		}
	})
}

// This test is skipped by default, because `holdco model check` sends a long prompt, which llama.cpp takes over a minute to read.
func TestModelCheckOnLlamaCpp(t *testing.T) {
	if os.Getenv(allServersEnv) == "" {
		t.Skip("this takes minutes; set " + allServersEnv + "=1")
	}
	onEachRoute(t, proseFlags, nil, func(dev *daemon, _ llama, file string) {
		contains(dev.t, dev.holdco("model", "check", file).exits(1).stdout, "no_tools", "the model said")
	})
}
