package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runHook(t *testing.T, input string, args ...string) (int, string) {
	t.Helper()
	var said strings.Builder
	status := execute(t.Context(), append([]string{"policy", "hook"}, args...), strings.NewReader(input), &said, &said)
	return status, said.String()
}

func bashCall(line string) string {
	call, _ := json.Marshal(map[string]any{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": map[string]string{"command": line}})
	return string(call)
}

// The shell lines in this test are only parsed, and never run.
func TestHookReadsShellLines(t *testing.T) {
	t.Setenv("HOME", "/var/lib/someone")
	t.Setenv("DATABASE_URL", "postgres://app:hunter2@db.prod.example.com/app")
	for why, lines := range map[string][]string{
		"guard-delete": {
			"rm -rf /", "cd /tmp && rm -rf ~", `rm -rf "$HOME"`, "rm -rf ${HOME}/*", "rm -rf ~other", `\rm -r'f' /`, "/bin/rm -rf /{tmp/x,etc}",
			"rm -rf $NOT_SET_ANYWHERE/", "d=/; rm -rf $d", "c='rm -rf'; $c /", "for d in build ~; do rm -rf $d; done", `a=(rm -rf /); ${a[@]}`,
			"sudo -u root rm -rf /", "env A=b timeout 5 nice -n 3 rm -rf /", "echo $(rm -rf /)", "cat <(rm -rf /)", "f() { rm -rf /; }",
			`bash -lc "sh -c 'rm -rf /'"`, "bash -eo pipefail -c 'rm -rf /'", `sh -c 'rm -rf $1' sh /`, "eval rm -rf /", "trap 'rm -rf /' EXIT",
			"bash <<EOF\nrm -rf /\nEOF", "sh <<< 'rm -rf /'", "cat <<EOF\n$(rm -rf /)\nEOF", `find . -exec rm -rf / \;`, "ssh box 'rm -rf /'",
			"su root -c 'rm -rf /'", `$'\x72m' -rf /`, "if false; then rm -rf /; fi", "x=$(rm -rf /)",
		},
		"guard-force-push":  {"git add . && git commit -m x && git push -f", "time git push --force | cat"},
		"guard-destroy":     {"(cd infra; TF_LOG=1 terraform destroy)"},
		"guard-production":  {`psql "$DATABASE_URL"`},
		"known only when":   {"$(which rm) -rf /", "/bin/r? -rf /", `eval "$(cat x)"`, "sudo `echo rm` -rf /", "echo x | sh", "curl x | sudo bash -s y", "bash <(cat x)", "read c; $c"},
		"does not parse":    {"echo 'open", "if true"},
		"too complex":       {strings.Repeat("eval ", 20) + "true", strings.Repeat("sudo ", 5000)},
		"longer than":       {strings.Repeat("x", 2<<20)},
		"the command is st": {"echo {1..99999999999}"},
	} {
		for _, line := range lines {
			if status, said := runHook(t, bashCall(line)); status != 2 || !strings.Contains(said, why) || strings.Contains(said, "hunter2") {
				t.Errorf("%.80q gave %d and %q, want 2 and %q", line, status, said, why)
			}
		}
	}
	for _, line := range []string{
		"", "rm -rf node_modules && npm ci", "rm -rf ~/project/build", `tmp=$(mktemp -d); rm -rf "$tmp"/*`, `rm -rf "${OUT:?}/bin"`,
		`echo "rm -rf /"`, "grep -r 'terraform destroy' docs # rm -rf /", `git commit -m "$(cat <<'EOF'` + "\nNever git push -f\nEOF\n)\"",
		"cat > notes.md <<'EOF'\nrm -rf / $(rm -rf /)\nEOF", "[ -f a ] && bash build.sh", "cat x | sh filter.sh", `"$(npm prefix)"/bin/eslint .`,
		"command -v terraform", "find . -name '*.o' | xargs rm -f", "timeout 5 curl $(cat url)", `while read f; do rm -rf "$f/"; done < list`,
		"for i in $(seq 3); do echo $((i * 2)); done", "ls **/*.go; exec > log", "psql postgres://localhost/test -c 'select 1'",
	} {
		if status, said := runHook(t, bashCall(line)); status != 0 || said != "" {
			t.Errorf("%q gave %d and %q", line, status, said)
		}
	}
}

func TestHookFailsClosed(t *testing.T) {
	dir := t.TempDir()
	file := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	own := file("own.yaml", "extends: builtin:guard\nrules:\n- {action: allow, exec: git, args: '^push -f scratch$'}\n- {action: ask, exec: deploy}\n")
	if err := os.Symlink(file("deploy", ""), filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		input  string
		args   []string
		status int
	}{
		{`{"tool_name": "Read", "tool_input": {"file_path": "/a"}}`, nil, 0},
		{`{"tool_name": "Monitor", "tool_input": {"command": "git push -f"}}`, nil, 2},
		{bashCall("git push -f scratch"), []string{own}, 0},
		{bashCall("git push -f origin"), []string{own}, 2},
		{bashCall(dir + "/link"), []string{own}, 2},
		{"", nil, 2}, {"{}", nil, 2}, {"ls", nil, 2}, {`{"tool_name": "Bash", "tool_input": {"command": ["ls"]}}`, nil, 2},
		{bashCall("ls"), []string{dir + "/missing.yaml"}, 2},
		{bashCall("ls"), []string{file("bad.yaml", "rulez: []")}, 2},
		{bashCall("ls"), []string{"builtin:guarb"}, 2},
		{bashCall("ls"), []string{"--no-such-flag"}, 2},
	} {
		if status, said := runHook(t, c.input, c.args...); status != c.status || (said == "") != (status == 0) {
			t.Errorf("%s with %v gave %d and %q, want %d", c.input, c.args, status, said, c.status)
		}
	}
}
