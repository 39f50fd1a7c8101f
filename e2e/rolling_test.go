//go:build full

package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// mixedCluster is three servers and two agents that began on the first release.
type mixedCluster struct {
	// The embedded machine runs commands against the cluster with the current release's holdco.
	*machine
	first    string
	nodes    map[string]*daemon
	upgraded map[string]bool
	// all holds every node process that has been started. acknowledged lists the domains of the deny rules that were added during
	// the upgrade, none of which may be lost.
	all          []*daemon
	acknowledged []string
}

func startFirstRelease(t *testing.T) *mixedCluster {
	need.Namespaces(t)
	c := &mixedCluster{machine: local(t), first: testbin.FirstRelease(t), nodes: map[string]*daemon{}, upgraded: map[string]bool{}}
	c.start("s1", dataDir(t), slices.Concat([]string{"server", "init", "--name", "s1"}, c.ports("server"))...)
	token := func(role string) string {
		return c.nodes["s1"].run("", c.first, "token", "create", "--role", role).ok()
	}
	for _, name := range []string{"s2", "s3", "a1", "a2"} {
		role := roleOf(name)
		c.start(name, dataDir(t), slices.Concat([]string{role, "join", token(role), "--name", name}, c.ports(role))...)
	}
	c.machine = c.with("HOLDCO_TOKEN=" + token("admin"))
	return c
}

func roleOf(node string) string { return map[byte]string{'s': "server", 'a': "agent"}[node[0]] }

func (c *mixedCluster) start(name, dir string, args ...string) {
	program := c.first
	if c.upgraded[name] {
		program = testbin.Holdco(c.t)
	}
	d := local(c.t).with("HOLDCO_DATA_DIR="+dir).spawnProgram(program, args...)
	d.dir, c.nodes[name], c.all = dir, d, append(c.all, d)
	d.await("msg=ready")
}

// restart stops a node, which must still be running, and starts it again on the release that c.upgraded selects. It then adds a
// rule, to show that the cluster still accepts writes.
func (c *mixedCluster) restart(name string) {
	old := c.nodes[name]
	old.stop()
	c.start(name, old.dir, roleOf(name), "run", "--listen", old.loggedAddress("listen"))
	c.awaitHealthy(3, 2)
	host := fmt.Sprintf("after-%d.example.com", len(c.acknowledged))
	c.holdco("rule", "add", "deny", "--final", "--net", host).ok()
	c.acknowledged = append(c.acknowledged, host)
}

// finishARun releases one of the sweep's runs from the point where it waits, and follows it to its end. It does nothing if no run
// is active.
func (c *mixedCluster) finishARun() {
	if !slices.ContainsFunc(c.sweepRuns(), func(r sweepRun) bool { return r.Firm.Outcome == "" }) {
		return
	}
	name := c.awaitGate()
	c.holdco("sandbox", "exec", name+".ines", "--", "mv", "waiting", "go").ok()
	c.holdco("firm", "steps", name, "--follow").ok()
}

// promptsAndTools returns the tools and the system prompts that a run's CEO was really sent, with the firm's name removed.
func (c *mixedCluster) promptsAndTools(firm string) string {
	type entry struct{ Message struct{ Role, Text string } }
	sent := map[string]bool{}
	for _, e := range decode[[]entry](c.t, c.holdco("firm", "transcript", firm, "ines", "--all", "--json").ok()) {
		if m := e.Message; m.Role == "system" || m.Role == "tools" {
			sent[strings.ReplaceAll(m.Text, firm, "")] = true
		}
	}
	if len(sent) < 2 {
		c.t.Fatalf("the transcript of %s lacks its prompt or its tools", firm)
	}
	return strings.Join(slices.Sorted(maps.Keys(sent)), "\n")
}

// checkCells requires that all the scored runs of a cell were sent the same prompts and tools, and returns the number of scored
// runs.
func (c *mixedCluster) checkCells() (scored int) {
	cells := map[string]string{}
	for _, r := range c.sweepRuns() {
		if r.Firm.Outcome != "goal_met" {
			c.t.Errorf("a run is %+v", r.Firm)
		}
		if r.Upgraded {
			continue
		}
		sent := c.promptsAndTools(r.Firm.Name)
		if earlier, ok := cells[r.Cell]; ok && earlier != sent {
			c.t.Errorf("the cell %s has runs with different prompts or tools, such as %s", r.Cell, r.Firm.Name)
		}
		cells[r.Cell] = sent
		if len(r.Factors) > 0 {
			scored++
		}
	}
	return scored
}

func TestRollingUpgrade(t *testing.T) {
	t.Parallel()
	guide := []string{"s1", "s2", "s3", "a1", "a2"}
	reverse := slices.Clone(guide)
	slices.Reverse(reverse)
	for name, order := range map[string][]string{"in the guide's order": guide, "in reverse": reverse} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upgradeUnderASweep(startFirstRelease(t), order)
		})
	}
}

func upgradeUnderASweep(c *mixedCluster, order []string) {
	t, base := c.t, scriptedFirm(c.t, loneCEO(awaitGo))
	file := sweepFile(t, base, "vary: {budget: [1M, 2M]}\nrepeats: 5\nparallel: 2")
	c.run("", c.first, "sweep", "run", file, "--detach").ok()
	for range 3 {
		c.finishARun()
	}
	finished := slices.DeleteFunc(c.sweepRuns(), func(r sweepRun) bool { return r.Firm.Outcome == "" })
	release := c.gatedTeam()
	capped := firmFile(t, "harbor-light", "capped", "budget: 1M", "budget: 1M\nmax_cost: 5\nprices: prices.yaml")
	write(t, filepath.Join(filepath.Dir(capped), "prices.yaml"), "playbook/news-portal: {input: 1, output: 1, cache_read: 1, cache_write: 1}")

	for i, name := range order {
		c.upgraded[name] = true
		c.restart(name)
		servers := len(slices.DeleteFunc(slices.Clone(order[:i+1]), func(name string) bool { return roleOf(name) != "server" }))
		for servers == 2 && !c.upgraded[c.status().Leader] { // Restart old leaders until an upgraded server leads.
			c.restart(c.status().Leader)
		}
		if leader := c.status().Leader; !c.upgraded[leader] {
			const refusal = "would score runs that met both releases"
			c.holdco("sweep", "report", "trial").refused(1, refusal)
			// The first release's holdco lacks this check, so the upgraded follower that it calls must refuse the report.
			if roleOf(name) == "server" && c.upgraded["a1"] {
				c.nodes[name].run("", c.first, "sweep", "report", "trial").refused(1, refusal)
			}
		}
		switch {
		case servers < 3:
			c.holdco("firm", "start", capped).refused(1, "upgrade")
		case name == "s3" && !c.upgraded["a1"]:
			eventually(t, "the servers take a new feature", func() bool { return c.holdco("firm", "start", capped).status == 0 })
			eventually(t, "it waits for a host", func() bool { return strings.Contains(c.firm("capped").Reason, "runs an older release") })
			contains(t, c.holdco("status").ok(), "Upgrade:", "a1, a2", "first")
		}
		if i < len(order)-2 {
			c.finishARun()
		}
	}

	eventually(t, "the new feature is taken", func() bool {
		return c.holdco("firm", "start", capped).status == 0 || c.holdco("firm", "show", "capped").status == 0
	})
	release(c.machine)
	c.holdco("firm", "steps", "capped", "--follow").ok()
	for _, name := range []string{"harbor-light", "capped"} {
		if f := c.firm(name); f.Outcome != "goal_met" {
			t.Errorf("the firm is %+v", f)
		}
	}
	eventually(t, "the sweep has paused", func() bool {
		c.finishARun()
		return c.sweep("show").State == "paused"
	})
	contains(t, c.sweep("show").Reason, "an upgrade has changed", "run the file again")
	report, scored := decode[sweepReport](t, c.holdco("sweep", "report", "trial", "--format", "json").ok()), c.checkCells()
	if runs := report.Cells[0].Runs + report.Cells[1].Runs; runs != scored || runs < len(finished) {
		t.Errorf("the report has %d runs, %d were run by one release, and %d had finished before the upgrade", runs, scored, len(finished))
	}

	// The same sweep file can be run again after the upgrade. The new release's runs go in new cells, apart from the old runs.
	c.runSweep(0, file, "--detach", "--pilot", "1")
	eventually(t, "the sweep is done", func() bool {
		c.finishARun()
		return c.sweep("show").State == "done"
	})
	if scored := c.checkCells(); scored != 2 {
		t.Errorf("%d runs are scored after the pilot", scored)
	}
	runs := c.sweepRuns()
	for _, before := range finished {
		if !slices.ContainsFunc(runs, func(r sweepRun) bool {
			return r.Firm.Name == before.Firm.Name && r.Firm.TokensSpent == before.Firm.TokensSpent && !r.Upgraded
		}) {
			t.Errorf("the finished run %s was lost or changed", before.Firm.Name)
		}
	}
	rules := c.holdco("rule", "list", "--final").ok()
	for _, host := range c.acknowledged {
		contains(t, rules, host)
	}
	c.holdco("blob", "check").ok()
	if text := c.holdco("events", "verify").ok(); strings.Contains(text, "A gap") {
		t.Errorf("the record is not whole:\n%s", text)
	}
	if text := c.holdco("status").ok(); strings.Contains(text, "Upgrade:") || strings.Contains(text, "first") {
		t.Errorf("the upgrade is over, and the status is:\n%s", text)
	}

	// A node of the first release can no longer join, and its error says why.
	join := []string{"server", "join", c.holdco("token", "create", "--role", "server").ok(), "--name", "late", "--data-dir", dataDir(t)}
	c.run("", c.first, slices.Concat(join, c.ports("server"))...).refused(1, "older release", "upgrade it")
	for _, node := range c.nodes {
		node.stop()
	}
	c.run("", c.first, "server", "run", "--data-dir", c.nodes["s1"].dir).refused(1, "upgrade holdco")
	for _, node := range c.all {
		if strings.Contains(node.log(), "panic") {
			t.Errorf("a node panicked:\n%s", node.log())
		}
	}
}
