package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// checkBuiltinRuns runs a firm with an exec rule that denies holdco-builtin. The harness must still start, but the CEO's shell must
// not be able to run that program.
func (m *machine) checkBuiltinRuns(driver, settings string) {
	t := m.t
	f, _ := m.runFirm(scriptedFirm(t, ceoScript(`  - run: |
      { echo "harness: $(readlink /proc/$PPID/exe)"; /run/holdco/builtin/holdco-builtin; echo "status: $?"; } 2>&1 | cat > out.txt
      office publish_file --file out.txt --path board/out.txt
`), "isolation: namespace", settings+"\n  rules: [{action: deny, exec: holdco-builtin}]"), 1)
	if f.Outcome != "stalled" || f.Workers[0].Driver != driver {
		t.Fatalf("the firm is %+v", f)
	}
	contains(t, m.holdco("firm", "drive", f.Name, "board/out.txt").ok(), "harness: /run/holdco/builtin/holdco-builtin", "denied by policy", "status: 126")
}

func TestBuiltinRunsWhateverTheExecRulesSay(t *testing.T) {
	t.Parallel()
	local(t).dev("--driver", "namespace").checkBuiltinRuns("namespace", "isolation: namespace")
}

func TestHostWithoutBuiltin(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	m, dir := local(t), t.TempDir()
	for _, source := range []string{testbin.Holdco(t), testbin.Guest(t)} {
		program, err := os.ReadFile(source)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, filepath.Base(source)), program, 0o755))
	}
	holdco, bare := filepath.Join(dir, "holdco"), m.with("PATH=/usr/bin:/bin")
	_, found := bare.run("", holdco, "doctor", "--json").doctor(0)
	contains(t, found["program holdco-builtin"].Fix, "make build")

	server := m.initServer("s")
	token := server.holdco("token", "create", "--role", "agent").ok()
	join := append([]string{"agent", "join", token, "--name", "a", "--driver", "namespace", "--data-dir", dataDir(t)}, m.ports("agent")...)
	bare.spawnProgram(holdco, join...).await("msg=ready")
	server.awaitHealthy(1, 1)
	server.holdco("firm", "start", firmFile(t)).refused(1, "roles.ceo needs holdco-builtin, which host a lacks", "restart the agent")
	_, found = server.holdco("doctor", "--fleet", "--quick", "--json").doctor(0)
	contains(t, found["host a holdco-builtin"].Fix, "restart the agent")

	server.holdco("sandbox", "create", "plain", "--profile", write(t, "p.yaml", "isolation: namespace\npermit: [operator-shell]\n")).ok()
	contains(t, server.holdco("sandbox", "exec", "plain", "--", "id").ok(), "worker")
}
