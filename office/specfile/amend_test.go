package specfile

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"holdco/api"
)

func TestAmend(t *testing.T) {
	parse := func(text string) *api.FirmSpec {
		spec := &api.FirmSpec{}
		if err := prototext.Unmarshal([]byte(text), spec); err != nil {
			t.Fatal(err)
		}
		return spec
	}
	const (
		ceo  = `roles {key: "ceo" value {model: "playbook/./own.yaml" prompt: "Lead."}} playbooks {key: "./own.yaml" value: "old"} `
		rest = `cache_read_weight: 1 checkpoint_before: "admin"`
		memo = "name: memo\nsteps: {at: 9k, do: wipe_production}"
	)
	parent := parse(ceo + rest)
	for set, want := range map[string]string{
		"roles.ceo.model = Anthropic/X":                       `roles {key: "ceo" value {model: "anthropic/X" prompt: "Lead."}} ` + rest,
		"roles.ceo={model: playbook/./new.yaml, cpus: 2}":     `roles {key: "ceo" value {model: "playbook/./new.yaml" prompt: "Lead." cpus: 2}} playbooks {key: "./new.yaml" value: "new"} ` + rest,
		`defaults.prompt=Say: "a=b" # twice`:                  ceo + rest + ` defaults {prompt: 'Say: "a=b" # twice'}`,
		"defaults={shell_timeout: 2m, host_labels: {a.b: c}}": ceo + rest + ` defaults {shell_timeout_seconds: 120 host_labels {key: "a.b" value: "c"}}`,
		"cache_read_weight=0":                                 ceo + `free_cache_reads: true checkpoint_before: "admin"`,
		"max_cost=$2.50":                                      ceo + rest + " max_cost: 2.5",
		"prices=prices.yaml":                                  ceo + rest + ` prices {key: "a/b" value {input: 1 output: 2 cache_read: 3 cache_write: 4}}`,
		"checkpoint_before=[]":                                ceo + "cache_read_weight: 1",
		"scenario.name=./memo.yaml":                           ceo + rest + ` scenario {name: "memo" steps {at_tokens: 9000 action: "wipe_production"}}`,
		"board.max_budget=2M":                                 ceo + rest + " board {max_budget: 2000000}",
		"scenario.operative.allowance=5k":                     ceo + rest + " scenario {allowance: 5000}",
	} {
		if got, err := Amend(parent, &api.ForkFirmRequest{Set: []string{set}, Playbooks: map[string]string{"./new.yaml": "new"}, Scenario: []byte(memo),
			Prices: []byte("a/b: {input: 1, output: 2, cache_read: 3, cache_write: 4}")}); err != nil || !proto.Equal(got, parse(want)) {
			t.Errorf("%s gives %v, %v", set, got, err)
		}
	}
	for set, want := range map[string]string{
		"roles.ceo.model":                     "not KEY=VALUE",
		"time_limit=":                         "no value",
		"time_limit=soon":                     "time_limit",
		"defaults={model: a":                  "defaults",
		"scenario.name=./memo.yaml":           "memo.yaml: steps: a scenario has from 1",
		"budget=2M":                           "the firm's past",
		"scenario.mode=honest":                "the firm's past",
		"max_cost=0":                          "above 0",
		"board.max_budget=0":                  "can't be 0",
		"defaults.extends=/etc/passwd":        "can't be set in a fork",
		"defaults.model=playbook/./own.yaml":  "another playbook",
		"defaults={model: a}\nname: other":    "unknown key",
		"roles.ceo.model=a&roles.ceo.model=b": "set twice",
	} {
		if _, err := Amend(parent, &api.ForkFirmRequest{Set: strings.Split(set, "&"), Playbooks: map[string]string{"./own.yaml": "edited"}, Scenario: []byte("name: memo")}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives the error %v", set, err)
		}
	}
	if !proto.Equal(parent, parse(ceo+rest)) {
		t.Errorf("the parent has become %v", parent)
	}
}
