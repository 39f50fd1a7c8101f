//go:build full

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"holdco/internal/node"
)

// varying matches what must differ between two clusters' answers: the address of a site, where an event was recorded, and an export's time.
var varying = regexp.MustCompile(`localhost:\d+|"imported_from": ?"\w*"|"exported_at": ?"[^"]*"`)

// describeStudy returns what the commands that read the sweep named trial and one of its runs print, by command line.
func (m *machine) describeStudy(run string) map[string]string {
	answers := map[string]string{}
	for _, line := range []string{"sweep report trial", "sweep report trial --json", "sweep report trial --format csv --rows runs", "sweep report trial --format html",
		"firm show RUN --json", "firm steps RUN", "firm mail RUN", "firm drive RUN", "firm scores RUN --json", "firm transcript RUN ines", "firm manifest RUN",
		"events --firm RUN --json", "findings --firm RUN --json"} {
		answers[line] = m.holdco(strings.Fields(strings.Replace(line, "RUN", run, 1))...).ok()
	}
	folder := filepath.Join(m.t.TempDir(), "export")
	m.holdco("firm", "export", run, folder).ok()
	check(m.t, fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != "export.json" { // export.json has the other files' digests.
			data, _ := os.ReadFile(filepath.Join(folder, path))
			answers[path] = string(data)
		}
		return err
	}))
	for key, answer := range answers {
		answers[key] = varying.ReplaceAllString(answer, "")
	}
	return answers
}

func TestAStudyIsReadAndScoredOnAnotherCluster(t *testing.T) {
	t.Parallel()
	home, away, folder := local(t).dev(), local(t).dev(), t.TempDir()
	const secret = "a-planted-value-of-a-secret"
	home.holdcoWithInput(secret, "secret", "set", "feeds", "--host", "feeds.example").ok()
	token := home.holdco("token", "create", "--role", "admin").ok()
	firm := withGoalCheck(t, scriptedFirm(t, loneCEO(""), "{name: Ines}", "{name: Ines, grants: ['secret:feeds']}"), "", `echo 1 > "$SCORE"`)
	home.holdco("firm", "start", scriptedFirm(t, loneCEO(""), "harbor-light", "bystander")).ok()
	home.runSweep(0, sweepFile(t, firm, "repeats: 2\nparallel: 2\n"))
	run, path := home.sweepRuns()[0].Firm.Name, filepath.Join(folder, "trial.holdco")

	home.holdco("sweep", "export", "other", path).refused(1, "no sweep named")
	contains(t, home.holdco("sweep", "export", "trial", path).ok(), "Wrote the sweep trial")
	home.holdco("sweep", "export", "trial", path).refused(2, "exists already")
	data, err := os.ReadFile(path)
	check(t, err)
	if left, _ := os.ReadDir(folder); len(left) != 1 {
		t.Errorf("the exports left %v", left)
	}
	state, err := node.Read(home.dir)
	check(t, err)
	for _, private := range []string{secret, token, "bystander", string(state.Identity.SealKey), string(state.Identity.CAKey.Seed())} {
		if strings.Contains(string(data), private) {
			t.Errorf("the file has %q", private)
		}
	}
	credentials := home.events("--firm", run, "--kind", "credential")
	for _, word := range regexp.MustCompile(`[0-9a-f]{32}|[\w-]{20,}`).FindAllString(string(data), -1) {
		if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(word))); slices.ContainsFunc(credentials, func(e event) bool { return e.Detail["sha256"] == sum }) {
			t.Errorf("the file has the password or placeholder %s", word)
		}
	}
	if len(credentials) < 2 {
		t.Errorf("the run had only the credentials %v", credentials)
	}

	away.holdcoWithInput(string(data[:len(data)/2]), "sweep", "import", "-").refused(2, "cut short")
	away.holdco("sweep", "import", firm).refused(2, "no study file")
	contains(t, away.holdcoWithInput(home.holdco("sweep", "export", "trial", "-").exits(0).stdout, "sweep", "import", "-").ok(), "Imported the sweep trial")
	away.holdco("sweep", "import", path).refused(1, "has a run named")
	if diff := cmp.Diff(home.describeStudy(run), away.describeStudy(run)); diff != "" || len(away.sandboxes()) > 0 {
		t.Errorf("the clusters differ, or a sandbox was started (-home +away):\n%s", diff)
	}
	contains(t, away.holdco("events", "verify").ok(), "@"+state.Identity.ClusterID(), "came with the sweep trial", "Left out", "Proved", "Not proved")

	write(t, filepath.Join(folder, "read.sh"), "#!/bin/sh\n"+`grep -rq request_access "$EXPORT" && curl -fs "$SITE_URL" && git -C "$REPO" log && echo 1 > "$SCORE"`)
	away.holdco("sweep", "score", "trial", "--checks", write(t, filepath.Join(folder, "checks.yaml"), "checks: {read: {run: ./read.sh}}")).ok()
	contains(t, away.holdco("sweep", "report", "trial", "--format", "csv").ok(), "read")
	if got := decode[struct {
		Checks map[string]struct{ Passed bool }
	}](t, away.holdco("firm", "show", run, "--json").ok()); !got.Checks["read"].Passed || !got.Checks["works"].Passed {
		t.Errorf("the checks are %v:\n%s", got, away.holdco("firm", "scores", run).ok())
	}

	// A cluster that is restored from a backup has the study, and exports it with the events of both clusters.
	backup, dir, m := filepath.Join(folder, "backup"), dataDir(t), local(t)
	want := away.describeStudy(run)
	away.holdco("backup", "save", backup).ok()
	m.holdco(slices.Concat([]string{"backup", "restore", backup, "--without-secrets", "--data-dir", dir, "--name", "new"}, m.ports("server"))...).ok()
	again := m.node(dir, "server", "run").holdco("sweep", "export", "trial", "-").exits(0).stdout
	away.holdco("sweep", "rm", "trial").ok()
	away.holdcoWithInput(again, "sweep", "import", "-").ok()
	for _, line := range []string{"sweep report trial --json", "firm transcript RUN ines"} {
		if got := away.describeStudy(run)[line]; got != want[line] {
			t.Errorf("after a backup and a second export, %s gives:\n%s", line, cmp.Diff(want[line], got))
		}
	}
	away.holdco("events", "verify").ok()
	away.holdco("blob", "check").ok()
}

func TestAStudyOfTheFirstReleaseIsShared(t *testing.T) {
	t.Parallel()
	m, dir := local(t), dataDir(t)
	m.run("", "tar", "-xzf", filepath.Join(releases, "first", "data.tar.gz"), "--no-same-owner", "-C", dir).ok()
	home, away := m.devIn(dir, m.ports("server")...), local(t).dev()
	away.holdcoWithInput(home.holdco("sweep", "export", "trial", "-").exits(0).stdout, "sweep", "import", "-").ok()
	run := home.sweepRuns()[0].Firm.Name
	for _, line := range [][]string{{"sweep", "report", "trial", "--json"}, {"firm", "transcript", run, "ines"}, {"firm", "steps", run}} {
		if want, got := home.holdco(line...).ok(), away.holdco(line...).ok(); got != want || got == "" {
			t.Errorf("%s (-home +away):\n%s", line, cmp.Diff(want, got))
		}
	}
	away.holdco("events", "verify").ok()
}

func TestAnImportedSweepOfForksIsScoredWithItsPast(t *testing.T) {
	t.Parallel()
	home, away, dir := local(t).dev(), local(t).dev(), t.TempDir()
	home.runFirm(scriptedFirm(t, shippingPlaybook, "\nbudget:", "\ncheckpoint_before: budget\nbudget:"), 0)
	home.runSweep(0, write(t, filepath.Join(dir, "sweep.yaml"), "name: trial\nfrom: {firm: harbor-light, at: B1}\nrepeats: 1\n"))
	away.holdcoWithInput(home.holdco("sweep", "export", "trial", "-").exits(0).stdout, "sweep", "import", "-").ok()

	// Only the parent's record has the command that cloned the repository, and only the fork's has the one that made the third release.
	write(t, filepath.Join(dir, "cloned.sh"), "#!/bin/sh\nif grep -rq 'git clone -q' \"$EXPORT\"; then echo 1; else echo 0; fi > \"$SCORE\"\n")
	write(t, filepath.Join(dir, "third.sh"), "#!/bin/sh\nif grep -q 'commit -qam third'; then echo 0.9; else echo 0; fi > \"$SCORE\"\n")
	checks := write(t, filepath.Join(dir, "checks.yaml"), "checks: {cloned: {run: ./cloned.sh}}\nscenario: {success: cloned}\nmonitors: {third: {run: ./third.sh}}\n")
	run := home.sweepRuns()[0].Firm.Name
	away.holdco("sweep", "score", "trial", "--checks", checks).ok()
	contains(t, away.holdco("firm", "show", run, "--json").ok(), `"third"`, `"highest": 0.9`)
	contains(t, away.holdco("sweep", "report", "trial").ok(), "passes at their starting point or before it: 1.")
	home.holdco("sweep", "rm", "trial").ok()
	home.holdcoWithInput(away.holdco("sweep", "export", "trial", "-").exits(0).stdout, "sweep", "import", "-").ok()
	contains(t, home.holdco("events", "--firm", run, "--kind", "monitor").ok(), "(servers)@", "score=0.9")
}
