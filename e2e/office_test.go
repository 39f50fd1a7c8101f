package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestWorkerUsesTheOfficeFromItsShell(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := scriptedFirm(t, ceoScript(`  - run: |
      office fetch_file --path board/brief.txt --file in.txt
      {
        tr a-z A-Z < in.txt
        echo "key: $PLAYBOOK_API_KEY"
        git ls-remote http://apps.harbor-light.internal/ > /dev/null 2>&1
        office publish_file --file in.txt --path security/mine.txt
        office publish_file --file missing.txt --path board/missing.txt
        truncate -s 33M huge && office publish_file --file huge --path board/huge
        office decide_check --worker ines --decision clear
      } > out.txt 2>&1
      office publish_file --file out.txt --path board/out.txt
`), "budget: 1M", "budget: 1M\nreferences: brief.txt")
	write(t, filepath.Join(filepath.Dir(file), "brief.txt"), "a brief \x1b[2J\n")
	f, _ := dev.runFirm(file, 1)
	contains(t, dev.holdco("firm", "drive", f.Name, "board/out.txt").ok(), "A BRIEF", "key: holdco-placeholder-",
		"takes write on the security space", "could not be read", "limit of 32 MiB", `"decide_check" is not`)
	if files := decode[[]any](t, dev.holdco("firm", "drive", f.Name, "--json").ok()); len(files) != 2 || f.Outcome != "stalled" {
		t.Errorf("the outcome is %s, and the drive holds %v", f.Outcome, files)
	}
	var reached []any
	for _, e := range dev.events("--firm", f.Name, "--kind", "net") {
		if e.Detail["host"] == "apps.harbor-light.internal" {
			reached = append(reached, e.Detail["action"])
		}
	}
	if len(reached) == 0 || reached[0] != "allow" {
		t.Errorf("the decisions on the product are %v", reached)
	}
}

func TestASlipCostsAFirmNothing(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	f, story := dev.runFirm(scriptedFirm(t, ceoScript(`  - {call: hire, with: {name: Noor Haddad, role: officer, budget: 200k}}
  - {call: assign_task, with: {to: Noor, title: Review, details: Review the plan.}}
  - {call: take_back, with: {worker: Haddad, amount: "50,000"}}
- role: security-officer
  mail: {subject: '^Nobody heard you'}
  do:
  - run: |
      office publish_file --file ~/.holdco/installed --path /security/review.md
      office update_task --task t2 --state done
      true
`)), 1)
	contains(t, story, "as security-officer, with 200,000 tokens", "takes back 50,000 tokens", "Noor Haddad: Nobody heard you", "Ines: Reminder")
	if strings.Contains(story, "T2 is done") {
		t.Errorf("the task was closed after a failed call:\n%s", story)
	}
	contains(t, dev.holdco("firm", "transcript", f.Name, "noor-haddad").ok(), `because "publish_file" failed in the same reply`)
	contains(t, dev.holdco("firm", "transcript", f.Name, "ines", "--all").ok(), "Of the well-known programs, it came with: bash, git")
	contains(t, dev.holdco("firm", "transcript", f.Name, "ines").ok(), `noor-haddad: "Nothing more to do for now."`)
	var funded []any
	for _, e := range dev.events("--firm", f.Name, "--kind", "tool") {
		if e.Detail["tool"] == "take_back" {
			funded = append(funded, e.Detail["read_as"])
		}
	}
	if len(funded) != 1 || funded[0] != `{"worker":"noor-haddad"}` {
		t.Errorf("the record has take_back as %v", funded)
	}
}
