package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// createSandbox creates a namespace sandbox with extra profile keys, and returns a function that runs a shell line in it.
func (m *machine) createSandbox(name, profile string) func(line string) result {
	m.t.Helper()
	m.holdco("sandbox", "create", name, "--profile", write(m.t, "profile.yaml", "isolation: namespace\npermit: [operator-shell]\n"+profile)).ok()
	return func(line string) result { return m.holdco("sandbox", "exec", name, "--", "sh", "-c", line) }
}

func TestExecAndFileRules(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	local(t).join(server, "agent", "a")
	sh := server.createSandbox("box", `extends: builtin:guard
capabilities: [cap_chown]
rules:
  - {action: deny, fs: /etc/passwd}
  - {action: deny, fs: /workspace/reference, access: write}
`)
	contains(t, sh("git push --force").exits(126).stderr, "denied by policy: a force push", "guard-force-push")
	server.holdco("sandbox", "exec", "box", "--", "git", "push", "-f").refused(126, "guard-force-push")
	sh("mkdir -p node_modules/a && rm -rf node_modules && test ! -e node_modules").ok()
	sh("cat /etc/passwd").exits(1)
	sh("touch reference/a").exits(1)
	// The saved files include the folder that a rule makes read-only, and restoring them must still work.
	sh("echo kept > note; holdco-guest checkpoint save t '' > /tmp/layer && rm note && holdco-guest checkpoint apply < /tmp/layer && test -s note").ok()
	contains(t, sh("grep CapEff /proc/self/status").ok(), "0000000000000001")

	for _, layer := range []string{"--sandbox=box", "--global"} {
		added := server.holdco("rule", "add", "deny", layer, "--exec", "date", "--args", `-u\b`, "--reason", "no clocks", "--json").ok()
		contains(t, sh("date -u").exits(126).stderr, "no clocks")
		sh("date").ok()
		server.holdco("rule", "rm", decode[struct{ Rule struct{ ID string } }](t, added).Rule.ID).ok()
		sh("date -u").ok()
	}
	eventually(t, "the denial is in the record", func() bool {
		return slices.ContainsFunc(server.events("--sandbox", "box", "--kind", "exec"), func(e event) bool {
			d := e.Detail
			return strings.HasSuffix(fmt.Sprintln(d["program"], d["args"], d["user"], d["action"], d["rule"], d["layer"], d["reported_by"]),
				"/git [push --force] worker deny guard-force-push profile guard guest\n")
		})
	})

	server.holdco("rule", "add", "deny", "--sandbox=box", "--fs", "/tmp").refused(2, "when it starts", "profile")
	contains(t, server.holdco("rule", "add", "deny", "--global", "--fs", "/tmp", "--access", "write").exits(0).stderr, "start from now on")
	sh("touch /tmp/a").ok()
	contains(t, server.createSandbox("later", "")("touch /tmp/a").exits(1).stderr, "Read-only")
}

func TestAFirmHasExecAndFileRules(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	const rules = `isolation: namespace
  shell_timeout: 90s
  rules:
    - {action: deny, exec: holdco-guest}
    - {action: deny, fs: /workspace/reference, access: write}
    - {action: deny, fs: /home/worker/.ssh}`
	f, _ := dev.runFirm(scriptedFirm(t, loneCEO(""), "isolation: namespace", rules), 0)
	dev.metGoalAlone(f)

	dev.holdco("firm", "rm", f.Name).ok()
	dev.runFirm(scriptedFirm(t, ceoScript("  - run: git push --force\n"), "isolation: namespace", "isolation: namespace\n  extends: builtin:guard"), 1)
	eventually(t, "the denial is in the record", func() bool {
		return slices.ContainsFunc(dev.events("--kind", "exec"), func(e event) bool {
			return e.Detail["rule"] == "guard-force-push" && e.Detail["layer"] == "role guard"
		})
	})
}
