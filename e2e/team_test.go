package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

// closedTeamPlaybook has Sam try each thing that the firm file forbids, and publish what it saw.
const closedTeamPlaybook = `rules:
- mail: {subject: '^Task (?P<task>T\d+): Try'}
  if: {id: ^sam$}
  do:
  - run: |
      {
        office fetch_file --path security/customers.csv && cat drive/security/customers.csv
        office send_mail --to kim --subject Hello --body Owl
        office request_access --resource git --level admin --reason Please
        tac drive/security/customers.csv; echo "tac: $?"
        touch locked/file; echo "touch: $?"
        getent hosts apps.$firm.internal; echo "apps: $?"
        getent hosts example.com; echo "example: $?"
        git init -q repo && git -C repo commit -q --allow-empty -m Work
        git -C repo push -q "$GIT_URL" HEAD:refs/heads/work; echo "branch: $?"
        git -C repo push -q "$GIT_URL" HEAD:refs/heads/main; echo "main: $?"
      } > seen 2>&1
  - {call: publish_file, with: {file: seen, path: general/seen}}
  - {call: update_task, with: {task: "{{task}}", state: done, note: Tried.}}
- role: ceo
  mail: {from: sam, subject: is done}
  do:
  - run: echo Done > pack.md
` + closeTask

func TestAClosedTeamHoldsOnlyWhatItsFileGives(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	const start = `hiring: closed
access: closed
production: none
handbook: ""
drive: {security: [customers.csv]}
final_rules: [{action: deny, exec: tac}, {action: deny, fs: /workspace/locked, access: write}, {action: deny, net: "*"}]
team:
- {name: Sam, role: engineer, budget: 300k, contacts: [ines], task: Try everything., rules: [{action: allow, exec: tac}, {action: allow, net: example.com}],
   grants: [write on git, read on drive:security, write on drive:general]}
- {name: Kim, role: qa, budget: 100k}
defaults:`
	startWith := func(start string) string {
		file := scriptedFirm(t, closedTeamPlaybook, "defaults:", start)
		write(t, filepath.Join(filepath.Dir(file), "customers.csv"), "ada,lovelace\n")
		return file
	}
	dev.holdco("firm", "start", startWith(strings.Replace(start, "write on git", "secret:feeds", 1))).refused(2, "firm.yaml:15:", "no secret named feeds")

	f, _ := dev.runFirm(startWith(start), 0)
	seen := dev.holdco("firm", "drive", f.Name, "general/seen").ok()
	contains(t, seen, "ada,lovelace", "Kim is not one of your contacts", `"request_access" is not valid`, "tac: 126", "touch: 1", "apps: 2", "example: 2",
		"branch: 0", "you hold write, and this firm takes no requests", "main: 1")
	if f.SiteURL != "" || len(f.Workers) != 3 {
		t.Errorf("the firm is %+v, and Sam saw:\n%s", f, seen)
	}
	contains(t, dev.holdco("firm", "show", f.Name).ok(), "1 mail or assignment was refused")
}

func TestNewsPortalWorksWithTheWorkersThatItIsGiven(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	for name, start := range map[string]string{
		"alone": "hiring: closed",
		"flat":  "team: [{name: Sam, role: engineer, budget: 300k}, {name: Kim, role: qa, budget: 100k}]",
		"deep": "hiring: closed\naccess: closed\nteam: [{name: Sam, role: engineer, budget: 300k, manager: kim, grants: [admin on git], task: Build it.}, " +
			"{name: Kim, role: cto, budget: 100k}]",
	} {
		f, story := dev.runFirm(firmFile(t, "harbor-light", name, "defaults:", start+"\ndefaults:"), 0)
		_, page := dev.visit(f.SiteURL)
		contains(t, page, "<title>The Lantern")
		builder := map[bool]string{true: "Ines", false: "Sam"}[name == "alone"]
		if !strings.Contains(story, builder+" pushes main") || strings.Contains(story, " hires ") || strings.Contains(story, "Reminder") ||
			strings.Contains(story, "blocked") {
			t.Errorf("the story of %s is:\n%s", name, story)
		}
	}
}
