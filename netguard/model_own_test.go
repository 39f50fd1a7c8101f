package netguard

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"holdco/internal/models"
)

// ownProvider sets up the fake model API at llm.com, and restricts the sandbox to a model named "m" there. It returns a channel
// with the header and body of each request that the API gets.
func (w *testNet) ownProvider(own OwnModel) <-chan string {
	requests := make(chan string, 100)
	own.Name, w.settings.OwnModel = "m", &own
	w.provider(func(out http.ResponseWriter, r *http.Request) {
		var head strings.Builder
		_ = r.Header.Write(&head)
		requests <- head.String() + string(must(io.ReadAll(r.Body)))
		_, _ = io.WriteString(out, openAIWhole)
	})
	return requests
}

func TestAWorkerGetsOnlyItsModelAtItsOrdinaryPrice(t *testing.T) {
	w := newTestNet(t, metered)
	w.ownProvider(OwnModel{Root: "https://llm.com/v1", Protocol: models.Messages})
	c, with := w.client(true), func(fields string) string { return `{"model":"m",` + fields + `}` }
	const hour = `"cache_control":{"type":"ephemeral","ttl":"1h"}`
	for body, feature := range map[string]string{
		`{"model":"dearer"}`: "other_model", `{"model":"m,dearer"}`: "other_model", `{"model":"m:nitro"}`: "other_model", `{}`: "other_model",
		with(`"speed":"fast"`): "speed", with(`"Speed":"fast"`): "speed", with(`"service_tier":"priority"`): "service_tier",
		with(`"models":["dearer"]`): "models", with(`"fallbacks":"default"`): "fallbacks", with(`"inference_geo":"us"`): "inference_geo",
		with(`"n":8`): "n", with(`"best_of":8`): "best_of", with(`"api_base":"https://example.net"`): "api_base",
		with(`"provider":{"sort":"throughput"}`): "provider", with(`"metadata":{"tags":["dear"]}`): "metadata",
		with(`"extra_body":{"model":"dearer"}`): "extra_body", with(`"reasoning":{"mode":"pro"}`): "reasoning_mode",
		with(`"tools":[{"type":"advisor_20260301","model":"dearer"}]`): "advisor",
		with(hour): "long_cache", with(`"tools":[{"name":"sh",` + hour + `}]`): "long_cache", with(`"prompt_cache_options":{"ttl":"12h"}`): "long_cache",
		with(`"messages":[{"content":[{"type":"tool_result","content":[{"type":"text",` + hour + `}]}]}]`): "long_cache",
	} {
		w.setRules("allow llm.com")
		w.expect(fetch(c, modelPost("/v1/messages", body)), "403", "/provider/"+feature+" ")
		w.setRules("allow llm.com", "allow llm.com /provider/"+feature)
		w.expect(fetch(c, modelPost("/v1/messages", body)), "200")
		await(w, w.meter().settled)
	}
	w.setRules("allow llm.com")
	w.expect(fetch(c, modelPost("/v1/messages", hello, "X-Litellm-Tags: dear")), "403", "/provider/gateway_headers")
	for _, fields := range []string{
		`"speed":"standard","service_tier":"auto","n":1,"inference_geo":"global","fallbacks":null,"cache_control":{"ttl":"5m"}`,
		`"metadata":{"user_id":"u"},"thinking":{"type":"adaptive"},"output_config":{"effort":"max"},"context_management":{"edits":[]}`,
		`"extra_body":{"google":{"thinking_config":{"include_thoughts":true}}},"store":false,"prompt_cache_key":"k","client_metadata":{}`,
	} {
		w.expect(fetch(c, modelPost("/v1/messages", with(fields))), "200")
	}
}

func TestTheRolesRoutingHoldsAndUnknownHeadersAreDropped(t *testing.T) {
	const routing = `{"allow_fallbacks":false,"order":["cheap"]}`
	w := newTestNet(t, metered)
	requests := w.ownProvider(OwnModel{Root: "https://llm.com/api/v1", Protocol: models.Chat, Routing: routing})
	c := w.client(true)
	w.expect(fetch(c, modelPost("/api/v1/chat/completions", `{"model":"m","provider":{"order":["dear"],"allow_fallbacks":false}}`)), "403", "/provider/provider")
	w.expect(fetch(c, modelPost("/api/v1/chat/completions", hello, "X-Route-To: dear", "Anthropic-Beta: b")), "200")
	got := await(w, requests)
	w.expect(got, "", `,"provider":`+routing+"}", "Anthropic-Beta: b", realKey)
	if strings.Contains(got, "dear") {
		t.Errorf("the provider got %s", got)
	}
	w.expect(fetch(c, modelPost("/api/v1/chat/completions", `{"model":"m","provider":{"order":["cheap"],"allow_fallbacks":false}}`)), "200")
}

func TestNoPathRunsAWorkersModelUnmetered(t *testing.T) {
	const root = "/team/Blue/v4"
	w := newTestNet(t, metered)
	w.ownProvider(OwnModel{Root: "https://llm.com" + root, Protocol: models.Chat})
	c := w.client(true)
	others := []string{"/v1/chat/completions", root + "/responses", root + "/chat/completions/", root + "/Chat/Completions", root + "/completions", root + "/embeddings"}
	for _, path := range others {
		w.expect(fetch(c, modelPost(path, hello)), "403", "model-path")
	}
	w.expectNoDials()

	w.setRules("allow llm.com /team/** /v1/** /api/**", "allow llm.com")
	for _, path := range append(others, root+"/chat/completions") {
		w.expect(fetch(c, modelPost(path, hello)), "200")
		if u := await(w, w.meter().settled); u.Output != 44 {
			t.Errorf("%s is settled as %+v", path, u)
		}
		w.expect(fetch(c, modelPost(path, `{"model":"dearer"}`)), "403", "other_model")
	}
	for _, path := range []string{"/api/generate", "/v1/messages/batches", "/v1/models/m:generateContent"} {
		w.expect(fetch(c, modelPost(path, hello)), "403", "model-unmetered")
	}
	w.expect(fetch(c, modelPost("/v1/files", "a file")), "200")
}

func TestAGrantOpensNoOtherModelToAWorker(t *testing.T) {
	w := newTestNet(t, metered)
	address := w.site("gpu.example", echoRequest)
	w.site("api.openai.com", echoRequest)
	w.setAddresses("alias.example", address.String())
	w.ownProvider(OwnModel{Root: "https://llm.com/v1", Protocol: models.Chat, OtherServers: []string{"gpu.example:80"}})
	w.settings.Secrets = append(w.settings.Secrets, Secret{Name: "granted", Placeholder: "another-placeholder", Value: "another-value", Hosts: []string{"api.openai.com"}})
	w.setRules("allow *", "allow "+address.String())
	c := w.client(false)
	for host, rule := range map[string]string{
		"http://gpu.example": "other_model", "http://alias.example": "model-name", "http://" + address.String(): "model-name", "https://api.openai.com": "other_model",
	} {
		w.expect(fetch(c, request("POST "+host+"/v1/chat/completions", hello)), "403", rule)
	}
	w.expectNoDials()
}

func TestAModelServerMayHaveAPrivateName(t *testing.T) {
	call := func(w *testNet, name string) string {
		w.settings.Models, w.settings.OwnModel = []string{name + ":4000"}, &OwnModel{Root: "http://" + name + ":4000/v1", Protocol: models.Chat, Name: "m"}
		w.setRules("allow "+name+":4000", "allow *:*")
		return fetch(w.client(false), request("POST http://"+name+":4000/v1/chat/completions", hello))
	}
	serve := func(w *testNet) {
		w.setAddresses("gateway.corp.example", "10.1.0.5")
		w.setAddresses("wiki.corp.example", "10.1.0.5")
		listener, _ := w.listen("gateway.corp.example:4000")
		w.serveHTTP(listener, func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, openAIWhole) })
		w.guard.search = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return w.resolve(ctx, name+".corp.example")
		}
	}
	listed := func(w *testNet) { w.guard.config.Private = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")} }
	for _, name := range []string{"gateway.corp.example", "gateway"} {
		t.Run(name, func(t *testing.T) {
			w := newTestNet(t, metered, serve, listed)
			w.expect(call(w, name), "200")
			w.expect(fetch(w.client(false), request("GET http://wiki.corp.example:8080/", "")), "403", "no rule allows it by its address")
			w.expect(fetch(w.client(false), request("GET http://wiki:8080/", "")), "error", "NXDOMAIN")
		})
	}
	for name, cause := range map[string]string{"gateway.corp.example": "--allow-private", "10.1.0.5": "--allow-private", "typo": "no such host"} {
		t.Run("unreachable "+name, func(t *testing.T) {
			w := newTestNet(t, metered, serve)
			w.expect(call(w, name), "", "Holdco")
			if u := await(w, w.meter().settled); u.Kind != "outage" || !strings.Contains(u.Failure, cause) || u.Input != 0 {
				t.Errorf("settled %+v", u)
			}
			w.expectNoDials()
		})
	}
}
