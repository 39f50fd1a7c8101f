//go:build full

package service_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/status"

	"holdco/api"
)

func TestARequestOfCountlessEmptyPartsIsRefused(t *testing.T) {
	t.Parallel()
	const parts = 300_000
	leader, ctx := start(t), t.Context()
	follower, admin := cluster{leader.AddServer("follower")}, leader.Token("admin", "")
	for _, c := range []cluster{leader, follower} {
		for port, conn := range c.grpcConnections(admin) {
			engine := api.NewEngineClient(conn)
			for name, rules := range map[string][]*api.Rule{"rules": slices.Repeat([]*api.Rule{{}}, parts), "paths": {{Paths: make([]string, parts)}}} {
				if _, err := engine.ApplyProfile(ctx, &api.Profile{Name: "p", Rules: rules}); !strings.Contains(status.Convert(err).Message(), "too many parts") {
					t.Errorf("many %s on %s get %v", name, port, err)
				}
			}
			content := strings.Repeat("large and simple ", parts)
			blob := must(api.Upload(ctx, engine, strings.NewReader(content)))
			if got := must(io.ReadAll(must(api.Download(ctx, engine, blob)))); string(got) != content {
				t.Errorf("a blob comes back changed on %s", port)
			}
		}
	}
	for body, refused := range map[string]bool{
		// The final 0 is not a valid rule. So an error about the 0 would show that the server decoded the whole list before counting.
		`{"profile": {"rules": [` + strings.Repeat(`{},`, parts) + `0]}}`: true,
		`{"name": "\"` + strings.Repeat(`{},`, parts) + `"}`:              false,
	} {
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, leader.Ports.HTTPURL()+"/v1/sandboxes", strings.NewReader(body)))
		request.Header.Set("Authorization", "Bearer "+admin)
		answer, err := http.DefaultClient.Do(request)
		must(0, err)
		text := string(must(io.ReadAll(answer.Body)))
		answer.Body.Close()
		if strings.Contains(text, "too many parts") != refused {
			t.Errorf("%.30s gets %.200s", body, text)
		}
	}
}
