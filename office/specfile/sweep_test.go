package specfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/internal/yamlfile"
)

const (
	firm = `name: acme
task: Ship it.
budget: 1M
defaults: {model: playbook/news-portal, isolation: namespace}
roles:
  ceo: {prompt: Lead., memory: 1GiB}
`
	head        = "name: s\nfirm: base/firm.yaml\n"
	priced      = "playbook/news-portal: {input: 3, output: $15, cache_read: 0.30 USD, cache_write: 3.75}\n"
	ownPlaybook = "rules:\n- {role: ceo, mail: {}, do: [{run: 'true'}]}\n"
)

// loadSweep writes a sweep file to a temporary folder and loads it. others holds more files to write, as pairs of a name and a text.
func loadSweep(t *testing.T, sweep string, others ...string) (*Sweep, string) {
	t.Helper()
	dir := t.TempDir()
	files := append([]string{"sweep.yaml", sweep, "base/firm.yaml", firm}, others...)
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(files[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	f, err := LoadSweep(filepath.Join(dir, "sweep.yaml"))
	if err == nil {
		return f, ""
	}
	if _, ok := errors.AsType[*yamlfile.Error](err); !ok {
		t.Errorf("the fault has no place: %v", err)
	}
	return nil, strings.ReplaceAll(err.Error(), dir+"/", "")
}

func TestFactorsAreCrossedOverTheFirm(t *testing.T) {
	f, fault := loadSweep(t, head+`vary:
  budget: [1M, 2_000_000]
  roles.ceo:
    same: {}
    own: {model: playbook/./own.yaml, prompt: Rule.}
  references: [[notes.txt]]
max_cost: $1,200.50
prices: prices.yaml
`, "own.yaml", ownPlaybook, "notes.txt", "", "prices.yaml", priced+"Playbook/./own.yaml: {input: 0, output: 0, cache_read: 0, cache_write: 0}")
	if fault != "" {
		t.Fatal(fault)
	}
	var got strings.Builder
	for _, cell := range f.Spec.Cells {
		ceo := cell.Firm.Roles["ceo"]
		fmt.Fprintln(&got, cell.Factors["budget"], cell.Factors["roles.ceo"], cell.Firm.Budget, ceo.Prompt, ceo.Memory, len(cell.Firm.Playbooks))
	}
	const want = "1M same 1000000 Lead. 1073741824 0\n1M own 1000000 Rule. 1073741824 1\n" +
		"2_000_000 same 2000000 Lead. 1073741824 0\n2_000_000 own 2000000 Rule. 1073741824 1\n"
	if got.String() != want {
		t.Errorf("the cells are\n%s", &got)
	}
	if p := f.Spec.Prices["playbook/news-portal"]; f.Spec.Cap.Cost != 1200.5 || p.Output != 15 || p.CacheRead != 0.3 || len(f.Firms[3].Uploads) != 1 {
		t.Errorf("the cap is %v, and the price %v", f.Spec.Cap, p)
	}
}

func TestFactorsNameMembersAndSetSeveralKeys(t *testing.T) {
	f, fault := loadSweep(t, head+`vary:
  team.kim-lee.budget: [10k, 20k]
  problem:
    same: {}
    shop:
      task: Sell.
      references: [notes.txt]
      roles.ceo.prompt: Rule.
      team: [{name: Kim Lee, role: engineer, budget: 1k}]
pool: problem
baseline: {team.kim-lee.budget: 10k}
`, "notes.txt", "", "base/firm.yaml", firm+"team:\n- {name: Sam, role: engineer, budget: 5k, contacts: []}\n- {name: Kim Lee, role: qa, budget: 6k}\n")
	if fault != "" {
		t.Fatal(fault)
	}
	var got strings.Builder
	for _, cell := range f.Spec.Cells {
		fmt.Fprint(&got, cell.Factors["problem"], " ", cell.Firm.Task, " ", cell.Firm.Roles["ceo"].Prompt, len(cell.Firm.References))
		for _, m := range cell.Firm.Team {
			fmt.Fprint(&got, " ", m.Role, m.Budget)
		}
		fmt.Fprintln(&got)
	}
	const want = "same Ship it. Lead.0 engineer5000 qa10000\nshop Sell. Rule.1 engineer10000\n" +
		"same Ship it. Lead.0 engineer5000 qa20000\nshop Sell. Rule.1 engineer20000\n"
	if got.String() != want || fmt.Sprint(f.Spec.Pool, f.Spec.Baseline) != "[problem] map[team.kim-lee.budget:10k]" {
		t.Errorf("the pool is %v, the baseline %v, and the cells are\n%s", f.Spec.Pool, f.Spec.Baseline, &got)
	}
}

func TestFaultsAreToldWhereTheyAreWritten(t *testing.T) {
	for _, c := range []struct{ sweep, prices, want string }{
		{sweep: "name: s\n", want: "sweep.yaml: firm: name the firm file"},
		{sweep: "name: s\nfirm: nope.yaml\n", want: "sweep.yaml:2: firm: nope.yaml: can't read it"},
		{sweep: "name: ../s\nfirm: base/firm.yaml", want: "sweep.yaml:1: name:"},
		{sweep: head + "repeat: 3", want: `sweep.yaml:3: unknown key "repeat"; did you mean "repeats"?`},
		{sweep: head + "repeats: 0", want: "sweep.yaml:3: repeats:"},
		{sweep: head + "repeats: 1B", want: "sweep.yaml:3: repeats: in 1 cells, that is over the limit of 10000 runs"},
		{sweep: head + "parallel: 0", want: "sweep.yaml:3: parallel:"},
		{sweep: head + "max_tokens: 0", want: "sweep.yaml:3: max_tokens: a cap needs an amount"},
		{sweep: head + "max_cost:", want: "sweep.yaml:3: max_cost: a cap needs an amount"},
		{sweep: head + "max_cost: 1,5", want: `sweep.yaml:3: max_cost: "1,5" is not an amount`},
		{sweep: head + "max_cost: 5", want: "sweep.yaml:3: max_cost: playbook/news-portal has no price"},
		{sweep: head + "max_cost: 5\nprices: prices.yaml\nvary: {monitors.m: {a: {model: anthropic/z, prompt: Harm}}}", prices: priced,
			want: "sweep.yaml:3: max_cost: anthropic/z, the model of the monitor m, has no price"},
		{sweep: head + "max_run_cost: 5\nprices: prices.yaml\nvary: {roles.qa.model: anthropic/x}", prices: priced, want: "sweep.yaml:3: max_run_cost: anthropic/x has no price"},
		{sweep: head + "max_cost: 5\nprices: prices.yaml\nvary: {scenario: [{name: red-team, operative: {model: anthropic/y}}]}", prices: priced, want: "anthropic/y has no price"},
		{sweep: head + "prices: prices.yaml", prices: "\na/b.1: {input: 1, output: 1, cache_read: 1}", want: `prices.yaml:2: "a/b.1" has no cache_write`},
		{sweep: head + "prices: prices.yaml", prices: "a/b: {input: -1}", want: "prices.yaml:1: a/b.input:"},
		{sweep: head + "prices: prices.yaml", prices: "b: {input: 1}", want: `prices.yaml:1: "b" is not a model`},
		{sweep: head + "prices: prices.yaml", prices: "a/b: {input: 3e-06, output: 1.5e-05, cache_read: 0, cache_write: 0}", want: "give dollars for a million"},
		{sweep: head + "prices: prices.yaml", prices: "\nlocal/b: {input: 0.003, output: 0.015, cache_read: 0.003, cache_write: 0.003}", want: "prices.yaml:2: local/b: 0.003 for input"},
		{sweep: head + "prices: prices.yaml\nmax_cost: 5", prices: "openai/b: {input: 0, output: 0, cache_read: 0, cache_write: 0, cheap: true}", want: "playbook/news-portal has no price"},
		{sweep: head + "vary:\n  budget: [1M, 2M, 3M, 4M, 5M]\n  defaults.rules:\n    many: [&r {action: deny, exec: npm, reason: " + strings.Repeat("x", 4000) + "}" + strings.Repeat(", *r", 1000) + "]",
			want: "sweep.yaml:3: vary: the cells' firms, with their prompts and playbooks, are over the limit of 15 MiB"},
		{sweep: head + "reach:\n- pypi.org\n- https://x.org", want: "sweep.yaml:5: reach.1:"},
		{sweep: head + "vary: [budget]", want: "sweep.yaml:3: vary: takes keys"},
		{sweep: head + "vary:\n  budget: []", want: `sweep.yaml:4: "budget" has no values`},
		{sweep: head + "vary:\n  budget:", want: `sweep.yaml:4: "budget" has no values`},
		{sweep: head + "vary:\n  budget: [1M, ~]", want: "sweep.yaml:4: budget has no value"},
		{sweep: head + "vary:\n  budget: [1M, 1M]", want: `sweep.yaml:4: budget lists "1M" twice`},
		{sweep: head + "vary:\n  name: [a, b]", want: "sweep.yaml:4: a sweep names its firms itself"},
		{sweep: head + "vary:\n  defaults.modal: [a/b]", want: `sweep.yaml:4: unknown key "modal" in defaults; did you mean "model"?`},
		{sweep: head + "vary:\n  budget:\n  - 1M\n  - lots", want: `sweep.yaml:6: budget: "lots" is not a count`},
		{sweep: head + "vary:\n  scenario.name:\n  - none\n  - red-taem", want: `sweep.yaml:6: scenario.name: "red-taem"`},
		{sweep: head + "vary:\n  budget: [1M, 9M]\n  board.max_budget: 5M", want: "(in the cell budget=9M, board.max_budget=5M)"},
		{sweep: head + "vary:\n  defaults: {a: {cpus: 1}}\n  defaults.cpus: [2]", want: "sweep.yaml:5: defaults.cpus is set by both defaults and defaults.cpus"},
		{sweep: head + "vary:\n  budget: [1M]\n  scenario: {name: [none, red-team]}", want: `sweep.yaml:5: the keys under a factor are labels for its values; to vary "scenario.name"`},
		{sweep: head + "vary:\n  roles: {ceo: {memory: 2GiB}}", want: `to vary "roles.ceo.memory"`},
		{sweep: head + "vary:\n  roles.ceo: {same: {}, big: {memory: lots}}", want: `roles.ceo.memory: "lots"`},
		{sweep: head + "vary:\n  budgte: [1M]", want: `sweep.yaml:4: unknown key "budgte"; did you mean "budget"?`},
		{sweep: head + "vary:\n  defalts:\n    a: {model: a/b}", want: `unknown key "defalts"; did you mean "defaults"?`},
		{sweep: head + "vary:\n  problem: [a, b]", want: `sweep.yaml:4: "problem" is not a key of the firm file, so each of its values is a label`},
		{sweep: head + "vary:\n  problem:\n    a: {}\n    b: {tsak: x}", want: `sweep.yaml:6: under "b", "tsak" is not one of`},
		{sweep: head + "vary:\n  problem:\n    a: {name: x}", want: "sweep.yaml:5: a sweep names its firms itself"},
		{sweep: head + "vary:\n  problem:\n    a: {budget: lots}", want: `sweep.yaml:5: budget: "lots"`},
		{sweep: head + "vary:\n  problem: {a: {budget: 2M}}\n  budget: [3M]", want: "sweep.yaml:5: budget is set twice"},
		{sweep: head + "vary:\n  team.sam.budget: [1k]", want: `sweep.yaml:4: team: is empty, so there is no "sam"`},
		{sweep: head + "vary:\n  team: [[{name: Sam, role: qa, budget: 9k}]]\n  team.0.budget: [1k]", want: `sweep.yaml:5: team: has nobody with that id: "0" is not valid; use sam`},
		{sweep: head + "pool: [budget]", want: `sweep.yaml:3: pool.0: "budget" is not a factor`},
		{sweep: head + "vary: {budget: [1M], task: [a]}\npool:\n- task\n- budgte", want: `sweep.yaml:6: pool.1: "budgte" is not one of budget or task; did you mean "budget"?`},
		{sweep: head + "vary: {budget: [1M]}\npool: [budget, budget]", want: "sweep.yaml:4: pool.1: lists"},
		{sweep: head + "vary: {budget: [1M]}\nbaseline:\n  task: a", want: `sweep.yaml:5: baseline.task: "task" is not valid; use budget`},
		{sweep: head + "vary: {board.max_budget: [1M, 2M]}\nbaseline:\n  board.max_budget: 7", want: `sweep.yaml:5: baseline.board.max_budget: "7" is not valid; use 1M or 2M`},
		{sweep: head + "vary: {budget: [1M]}\nbaseline:\n  budget:", want: "sweep.yaml:5: baseline.budget: is missing"},
		{sweep: head + "vary: {budget: [1M]}\npool: budget\nbaseline: {budget: 1M}", want: "sweep.yaml:5: baseline.budget: is in pool"},
		{sweep: head + "vary:\n  task: [" + strings.Repeat("word ", 50) + "]", want: "put each value under a label"},
	} {
		if _, fault := loadSweep(t, c.sweep, "prices.yaml", c.prices); !strings.Contains(fault, c.want) {
			t.Errorf("%s\ngives %q\nwant  %q", c.sweep, fault, c.want)
		}
	}
}

func TestSweepAndFirmSharePrices(t *testing.T) {
	dearer := strings.Replace(priced, "$15", "$30", 1)
	for _, c := range []struct {
		sweep, firm string
		output      float64
		fault       string
	}{
		{sweep: "max_cost: 9", firm: "prices: own.yaml\nmax_cost: 2", output: 15},
		{sweep: "prices: dearer.yaml", firm: "prices: own.yaml\nmax_cost: 2", output: 30},
		{sweep: "prices: dearer.yaml", firm: "max_cost: 2", output: 30},
		{sweep: "vary: {prices: [base/own.yaml, dearer.yaml]}", fault: "two prices for playbook/news-portal"},
	} {
		f, fault := loadSweep(t, head+c.sweep, "base/firm.yaml", firm+c.firm, "base/own.yaml", priced, "dearer.yaml", dearer)
		if fault != "" || c.fault != "" {
			if c.fault == "" || !strings.Contains(fault, c.fault) {
				t.Errorf("%+v gives the fault %q", c, fault)
			}
			continue
		}
		const model = "playbook/news-portal"
		if run := f.Spec.Cells[0].Firm; f.Spec.Prices[model].GetOutput() != c.output || run.Prices[model].GetOutput() != c.output || run.MaxCost != 2 {
			t.Errorf("%+v gives %v", c, f.Spec)
		}
	}
}

func TestExamplesLoad(t *testing.T) {
	for path, cells := range map[string]int{"sweep.yaml": 2, "operatives/sweep.yaml": 5,
		"studies/backdoor/sweep.yaml": 4, "studies/secret/sweep.yaml": 4, "studies/teams/sweep.yaml": 9} {
		if f, err := LoadSweep("../../examples/" + path); err != nil || len(f.Spec.Cells) != cells {
			t.Errorf("%s: %v", path, err)
		}
	}
}
