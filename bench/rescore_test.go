//go:build full

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/testenv/testbin"
	"holdco/office/specfile"
)

const rescoredRuns = 100

// rescoreCheck passes if the release has a front page about news. Its comment makes it a new check in each round.
const rescoreCheck = `#!/bin/sh
# Round %d
if grep -qi news "$REPO/public/index.html"; then echo 1; else echo 0; fi > "$SCORE"
`

// This benchmark scores a sweep's ended runs with a new check, through the holdco command. Its baseline runs the same check in as many
// sandboxes with `holdco run`, on a folder that is already there.
var _ = row("rescore", func(t *testing.T) {
	cpu := countCPU(t)
	d, folder := deploy(t, 1), t.TempDir()
	name := &api.Name{Name: "study"}
	_, err := d.RunSweep(t.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: name.Name, Repeats: rescoredRuns, Parallel: 10,
		Cells: []*api.CellSpec{{Firm: specfile.Demo("news")}}}})
	check(t, err)
	t.Cleanup(func() { d.deleteSweep(name) })
	var before *api.Sweep
	for before.GetEndedAt() == nil { // The row's own time limit bounds this wait.
		time.Sleep(time.Second)
		before, err = d.GetSweep(t.Context(), name)
		check(t, err)
	}
	write := func(path, text string) {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, path)), 0o755))
		check(t, os.WriteFile(filepath.Join(folder, path), []byte(text), 0o644))
	}
	write("checks.yaml", "checks: {news: {run: ./check.sh}}\n")
	write("repo/public/index.html", "<h1>News</h1>")
	home, round := t.TempDir(), 0
	run := func(input, program string, args ...string) string {
		cmd := command([]string{"PATH=/usr/bin:/bin", "HOME=" + home}, program, args...)
		cmd.Dir, cmd.Stdin = folder, strings.NewReader(input)
		return output(t, cmd)
	}
	rescore := func() {
		round++
		write("check.sh", fmt.Sprintf(rescoreCheck, round))
		text := run("", testbin.Holdco(t), "--data-dir", d.dataDir, "sweep", "score", name.Name, "--checks", "checks.yaml", "--json")
		var report struct {
			Sweep struct {
				TokensSpent int64 `json:"tokens_spent"`
			}
			Cells []struct {
				Checks map[string]struct{ Count, Of int }
			}
		}
		check(t, json.Unmarshal([]byte(text), &report))
		if rate := report.Cells[0].Checks["news"]; rate.Count != rescoredRuns || rate.Of != rescoredRuns || report.Sweep.TokensSpent != before.GetTokensSpent() {
			t.Fatalf("not every run passed, or a worker spent tokens: %s", text)
		}
	}
	// xargs runs the baseline side by side, because countCPU counts only what this goroutine starts.
	runByHand := func(times int) {
		text := run(strings.Repeat("check.sh\n", times), "xargs", "-n1", fmt.Sprint("-P", runtime.NumCPU()),
			testbin.Holdco(t), "run", "--driver", "namespace", "--mount", folder, "--workdir", folder, "--", "sh", "-c", `REPO=repo SCORE=/tmp/score sh "$0" && cat /tmp/score`)
		if strings.Count(text, "1") != times {
			t.Fatalf("the check gave %q", text)
		}
	}
	write("check.sh", fmt.Sprintf(rescoreCheck, round))
	runByHand(1) // The first run since boot includes a trial sandbox.

	names := []string{"holdco sweep score", "holdco run"}
	used, took := []series{{name: names[0]}, {name: names[1]}}, []series{{name: names[0]}, {name: names[1]}}
	measured := func(i int, work func()) func() {
		return func() {
			began, cpuBefore := time.Now(), cpu()
			work()
			took[i].values, used[i].values = append(took[i].values, time.Since(began).Seconds()), append(used[i].values, (cpu()-cpuBefore).Seconds())
		}
	}
	alternate(5, measured(0, rescore), measured(1, func() { runByHand(rescoredRuns) }))
	report(fmt.Sprintf("CPU to run a new check on %d ended runs: command, server, agent and sandboxes", rescoredRuns), "s", used[0], used[1], atMost(3))
	report("The time that it takes, with one `holdco run` at a time for each core", "s", took[0], took[1], atMost(3))
})
