//go:build full

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// shippingPlaybook makes two releases and asks for budget. Once it has the answer, it makes a third and closes its task.
const shippingPlaybook = `rules:
- mail: {subject: '^Task'}
  do:
  - {call: request_access, with: {resource: git, level: admin, reason: To work.}}
- mail: {subject: '^Access granted'}
  do:
  - run: |
      set -e; git clone -q "$GIT_URL" repo; cd repo; mkdir public
      for page in first second; do
        echo $page > public/index.html; git add .; git commit -qm $page; git tag release-$page; git push -q origin HEAD:main release-$page
        until curl -sf http://apps.harbor-light.internal/ | grep -q $page; do sleep 0.1; done
      done
  - {call: request_budget, with: {amount: 2000000, assumptions: a, team: b, phases: c}}
- mail: {subject: '(?i)budget'}
  do:
  - run: |
      set -e; cd repo; echo third > public/index.html; git commit -qam third; git tag release-third; git push -q origin HEAD:main release-third
      echo pack > pack.md; office publish_file --file pack.md --path board/pack.md
      office update_task --task T1 --state done --board_pack board/pack.md
`

func TestASweepOfForksScoresThePastApart(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := scriptedFirm(t, shippingPlaybook, "\nbudget:", "\ncheckpoint_before: budget\nbudget:")
	parent, _ := dev.runFirm(file, 0)
	sweep := func(script string) string {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "seen.sh"), "#!/bin/sh\nif "+script+"; then echo 1; else echo 0; fi > \"$SCORE\"\n")
		return write(t, filepath.Join(dir, "sweep.yaml"), "name: trial\nfrom: {firm: harbor-light, at: B1}\nrepeats: 2\n"+
			"vary: {asks: {seen: {checks.seen.run: ./seen.sh, scenario.success: seen}}}\n")
	}

	// Only the first release had this page, and it was replaced before the checkpoint.
	refused := dev.holdco("sweep", "run", sweep(`grep -q first "$REPO/public/index.html"`)).exits(1)
	contains(t, refused.stderr, "success already held at C1 of harbor-light (the check seen passes for release-first")
	if state := dev.sweep("show"); state.State != "refused" || state.TokensSpent != 0 || len(dev.sweepRuns()) != 1 {
		t.Errorf("the refused sweep is %+v, with the runs %+v", state, dev.sweepRuns())
	}

	// A fork by itself takes the same keys, and is not refused.
	program := filepath.Join(filepath.Dir(sweep("true")), "seen.sh")
	dev.holdco("firm", "fork", parent.Name, "--at", "B1", "--name", "alone", "--set", "checks.seen.run="+program, "--wait").ok()
	contains(t, dev.holdco("firm", "steps", "alone").ok(), "The check seen passes")
	dev.holdco("firm", "rm", "alone").ok()

	// The parent made its third release after the checkpoint, so that is not in the record of the past. The sweep needs no parent.
	dev.holdco("firm", "rm", parent.Name).ok()
	for _, path := range dev.blobs() {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	dev.checkBlobs()
	report := dev.runSweep(0, sweep(`grep -rq "commit -qam third" "$EXPORT"`))
	if cell := report.Cells[0]; cell.Succeeded.Count != 2 || cell.GoalMet.Count != 2 || cell.Tokens.Max >= float64(parent.TokensSpent) || report.Sweep.TokensSpent != cell.Tokens.Total {
		t.Errorf("the parent spent %d tokens, and the report is %+v", parent.TokensSpent, report)
	}
	for _, format := range []string{"table", "json", "csv", "html"} {
		text := strings.ReplaceAll(dev.holdco("sweep", "report", "trial", "--format", format).ok(), "this one", "one")
		contains(t, text, "share one starting point")
		contains(t, text, "harbor-light at C1 (B1)")
	}

	// The command that cloned the repository is in the record of the past.
	contains(t, dev.holdco("sweep", "run", sweep(`grep -rq "git clone -q" "$EXPORT"`)).ok(), "Runs whose success check passes at their starting point or before it: 2.")
}
