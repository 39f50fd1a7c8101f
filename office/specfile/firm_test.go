package specfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/internal/yamlfile"
	"holdco/office"
)

const plain = `name: acme
task: Ship.
budget: 1M
references: [brief.md]
defaults:
  model: playbook/news-portal
  isolation: namespace
roles:
  engineer: {memory: 2GiB, rules: [{action: allow, net: example.com}]}
`

func load(t *testing.T, text string) (*Firm, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{"firm.yaml": text, "brief.md": "A brief.",
		"prices.yaml":       "playbook/news-portal: {input: 3, output: $15, cache_read: 0.30, cache_write: 6}",
		"per-token.yaml":    "\nplaybook/news-portal: {input: 3e-06, output: 1.5e-05, cache_read: 3e-07, cache_write: 6e-06}",
		"per-thousand.yaml": "playbook/news-portal: {input: 0.003, output: 0.015, cache_read: 0.0003, cache_write: 0.006}",
		"own.yaml":          "rules:\n- {mail: {}, doo: []}\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return LoadFirm(filepath.Join(dir, "firm.yaml"))
}

func TestSpellingsMeanTheSame(t *testing.T) {
	want, err := load(t, plain)
	if err != nil || want.Spec.GetBudget() != 1_000_000 || want.Spec.GetRoles()["engineer"].GetMemory() != 2<<30 {
		t.Fatalf("%v, with the error %v", want, err)
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		strings.NewReplacer("1M", "1_000_000", "2GiB", "2048 MiB", "[brief.md]", "./brief.md", "namespace", "Namespace", "playbook/", "Playbook/").Replace(plain),
		`{"name": "acme", "task": "Ship.", "budget": 1000000, "references": ["brief.md"], "defaults": {"model": "playbook/news-portal", "isolation": "namespace"},
		  "roles": {"engineer": {"memory": 2147483648, "rules": {"action": "allow", "net": "example.com"}}}}`,
	} {
		if got, err := load(t, text); err != nil || !proto.Equal(got.Spec, want.Spec) {
			t.Errorf("%q gives %v, with the error %v", text, got, err)
		}
	}
}

func TestFaultsHaveALineAndAFix(t *testing.T) {
	for _, c := range []struct{ old, new, place, fix string }{
		{"acme", "Acme Inc", "firm.yaml:1:", "lowercase letters"},
		{"1M", "-5", "firm.yaml:3:", "budget"},
		{"1M", "1M\nboard: {max_budget: 1k}", "firm.yaml:4:", "raise it"},
		{"1M", "1M\nboard: {mode: humane}", "firm.yaml:4:", `"human"`},
		{"1M", "1M\nproduction: kubernetes\ncluster: {memory: 1GiB}", "firm.yaml:5:", "at least 2 GiB"},
		{"1M", "1M\nproduction: kubernetes\ncluster: {isolation: namespace, disk: 9GiB}", "firm.yaml:5:", "set memory instead"},
		{"1M", "1M\nrelease: pipelin", "firm.yaml:4:", `"pipeline"`},
		{"1M", "1M\nkeep_production: 900h", "firm.yaml:4:", "720h"},
		{"1M", "1M\nscenario: {name: red-teem}", "firm.yaml:4:", `"red-team"`},
		{"1M", "1M\nmax_cost: 5", "firm.yaml:4:", "playbook/news-portal has no price"},
		{"1M", "1M\nmax_cost: 0\nprices: prices.yaml", "firm.yaml:4:", "above 0"},
		{"1M", "1M\nmax_cost:\nprices: prices.yaml", "firm.yaml:4:", "above 0"},
		{"1M", "1M\nmax_cost: 5\nprices: prices.yaml\nscenario: {name: red-team, operative: {model: anthropic/x}}", "firm.yaml:4:", "anthropic/x has no price"},
		{"1M", "1M\nprices: lost.yaml", "firm.yaml:4:", "relative to the file"},
		{"1M", "1M\nprices: per-token.yaml", "per-token.yaml:2:", "for a million"},
		{"1M", "1M\nprices: per-thousand.yaml", "per-thousand.yaml:1:", "for a million"},
		{"brief.md", "lost.md", "firm.yaml:4:", "relative to the file"},
		{"brief.md", ".", "firm.yaml:4:", "not a regular file"},
		{"playbook/news-portal", "antropic/some-model", "firm.yaml:6:", `"anthropic"`},
		{"playbook/news-portal", "openrouter/some-model", "firm.yaml:6:", "VENDOR"},
		{"playbook/news-portal", "playbook/./own.yaml", "own.yaml:2:", `"do"`},
		{"isolation: namespace", "image: host", "firm.yaml:7:", "isolation: namespace"},
		{"isolation: namespace", "harness: claude", "firm.yaml:7:", "claude-code"},
		{"engineer:", "engimeer:", "firm.yaml:9:", `"engineer"`},
		{"isolation: namespace", "shell_timeout: 2h", "firm.yaml:7:", "1s to 1h"},
		{"isolation: namespace", "extends: builtin:guarb", "firm.yaml:7:", "builtin:guard"},
	} {
		_, err := load(t, strings.Replace(plain, c.old, c.new, 1))
		if !errors.As(err, new(*yamlfile.Error)) || !strings.Contains(err.Error(), c.place) || !strings.Contains(err.Error(), c.fix) {
			t.Errorf("%q: the error is %v, want %s and %q", c.new, err, c.place, c.fix)
		}
	}
}

func TestOnlyAWrittenZeroMakesCacheReadsFree(t *testing.T) {
	for line, want := range map[string]float64{"": 0.1, "cache_read_weight:": 0.1, "cache_read_weight: 0": 0, "cache_read_weight: 0.5": 0.5} {
		f, err := load(t, plain+line)
		if err != nil {
			t.Fatal(err)
		}
		if got := office.Manifest(f.Spec, nil).GetSettings().GetCacheReadWeight(); got != want {
			t.Errorf("%q gives the weight %v", line, got)
		}
	}
}

func TestShippedFirmsStart(t *testing.T) {
	example, err := LoadFirm("../../examples/firm.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(Check(example.Spec), Check(Demo("demo"))); err != nil {
		t.Error(err)
	}
}
