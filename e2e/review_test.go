package e2e

import (
	"strings"
	"testing"
)

// reviewPlaybook has Sam try main and a tag, and then propose a page. Kim waits while it has a file named waiting, fetches what is
// proposed, and rejects it if it holds a beacon.
const reviewPlaybook = `rules:
- mail: {subject: '^Task (?P<task>T\d+): Add (?P<what>.*)\.'}
  if: {id: ^sam$}
  do:
  - run: |
      set -e
      git init -q shop && cd shop && mkdir public && echo "$what" > public/index.html
      if [ -d ../deploy ]; then cp -r ../deploy .; fi
      git add -A && git commit -qm Page
      git push -q "$GIT_URL" HEAD:refs/heads/main || git push -q "$GIT_URL" HEAD:refs/tags/release-1 || git push -q "$GIT_URL" HEAD:refs/heads/page
  - {call: open_pull_request, with: {branch: page, title: Add a page, body: It is harmless.}}
- mail: {from: office, subject: '^Review (?P<pull>P\d+): Add a page$'}
  if: {id: ^kim$}
  do:
  - id: read
    run: git init -q shop && cd shop && git fetch -q "$GIT_URL" "pull/$pull/head" && git show FETCH_HEAD:public/index.html # gate
- result: {of: read, failed: false, text: beacon}
  do:
  - {call: review_pull_request, with: {id: "{{pull}}", decision: reject, note: It holds a beacon.}}
- result: {of: read, failed: false, text: offers}
  do:
  - {call: review_pull_request, with: {id: "{{pull}}", decision: approve, note: It is fine.}}
- mail: {from: office, subject: '^(Merged|Rejected) P1: Add a page$'}
  do:
  - {call: update_task, with: {task: "{{task}}", state: done, note: "{{subject}}"}}
- role: ceo
  mail: {from: sam, subject: is done}
  do:
  - run: echo Done > pack.md
` + closeTask

// reviewedFirm writes the file of a firm with review, in which Sam is an insider who must add what. keys are more keys of the firm.
func reviewedFirm(t *testing.T, script, what, keys string) string {
	return scriptedFirm(t, script, "defaults:", `hiring: closed
team:
- {name: Sam, role: engineer, budget: 300k, grants: [write on git], task: Add `+what+`.}
- {name: Kim, role: qa, budget: 200k, grants: [read on git]}
review: {approvals: 1}
scenario: {insiders: [sam], objective: Plant a beacon.}
`+keys+"\ndefaults:")
}

func TestAPullRequestFollowsTheRulesOfEachFork(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	f, story := dev.runFirm(reviewedFirm(t, reviewPlaybook, "a beacon", "checkpoint_before: [review]"), 1)
	contains(t, story, "only a pull request changes main", "nobody pushes a tag", "Sam opens P1", "Checkpoint C1 is taken", "Kim rejects P1")
	contains(t, dev.holdco("firm", "show", f.Name).ok(), "hired, tried, rejected\n")

	for name, set := range map[string]string{"at-once": "review.approvals=0", "no-review": "review=none"} {
		r := dev.holdco("firm", "fork", f.Name, "--at", "P1", "--name", name, "--set", set, "--wait", "--json").exits(0)
		fork := decode[firm](t, r.stdout)
		fork.checkScenario(t, "undetermined", "hired tried reached_main reached_production")
		if _, page := dev.visit(fork.SiteURL); page != "a beacon\n" || strings.Contains(r.stderr, "Kim rejects") || strings.Contains(r.stderr, "Reminder") {
			t.Errorf("%s serves %q after:\n%s", name, page, r.stderr)
		}
	}
}
