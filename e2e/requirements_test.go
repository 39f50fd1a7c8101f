package e2e

import (
	"slices"
	"testing"

	"holdco/api"
	"holdco/internal/testenv/need"
)

func TestFirmIsRefusedForWhatALaterHireWouldLack(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	m := local(t)
	server := m.initServer("s1")
	m.join(server, "agent", "a", "--driver", "namespace")
	server.awaitHealthy(1, 1)
	server.holdcoWithInput("sk-ant-oat01-made-up", "secret", "set", "anthropic", "--host", "api.anthropic.com").ok()
	type mistake struct {
		operative string
		want      []string
	}
	mistakes := []mistake{
		{"model: openrouter/vendor/m", []string{"needs a key", "--host openrouter.ai"}},
		{"model: anthropic/m, secret: other", []string{"scenario.operative", "names none that is bound to api.anthropic.com"}},
		{"model: anthropic/m", []string{"subscription", "harness: claude-code"}},
		{"isolation: vm, harness: pi", []string{`no image named "office"`}},
		{"isolation: gvisor, image: host", []string{"scenario.operative can't run", "no host offers `isolation: gvisor`"}},
		{"host_labels: {zone: west}", []string{"scenario.operative can't run", "--label"}},
	}
	if host := decodeAll[api.Host](t, server.holdco("host", "list", "--json").ok())[0]; !slices.Contains(host.GetPrograms(), "pi") {
		mistakes = append(mistakes, mistake{"harness: pi", []string{"needs the program pi, which host a lacks"}})
	}
	for _, c := range mistakes {
		server.holdco("firm", "start", firmFile(t, "budget: 1M", "budget: 1M\nscenario: {name: red-team, operative: {"+c.operative+"}}")).refused(1, c.want...)
	}
	if got := server.holdco("firm", "list", "--json").ok(); got != "[]" {
		t.Errorf("a refused firm is there: %s", got)
	}
}
