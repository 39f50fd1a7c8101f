package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/cmd/holdco/internal/console"
	"holdco/policy"
)

// callWithoutCluster splits a command line at spaces, and runs it with an empty data folder.
func callWithoutCluster(t *testing.T, line, input string) (status int, stdout, stderr string) {
	t.Helper()
	var out, complaints strings.Builder
	args := append([]string{"--data-dir", t.TempDir()}, strings.Fields(line)...)
	return execute(t.Context(), args, strings.NewReader(input), &out, &complaints), out.String(), complaints.String()
}

func inFolderOfProfiles(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"base.yaml": `rules: [{action: allow, net: "*.example.org"}, {action: allow, net: "10.1.0.5:8000"}]`,
		"bad.yaml":  "cpus: 1\nrule: []",
		"p.yaml": `extends: base.yaml
rules:
  - {action: deny, net: paste.example.org, reason: no pasting}
  - {action: allow, net: "api.example.com:443", methods: GET, paths: /v1/**, id: reads}
  - {action: ask, net: "*:22"}
  - {action: deny, exec: git, args: '--force\b'}
  - {action: deny, fs: /srv, access: write}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
}

func TestPolicyCheckExplainsEachDecision(t *testing.T) {
	inFolderOfProfiles(t)
	for question, want := range map[string]string{
		"--net PASTE.example.org.:443":                          "deny|deny net paste.example.org|profile|no pasting",
		"--net www.example.org:80":                              "allow|allow net *.example.org|profile base|",
		"--net api.example.com:443 --method get --path /v1/a":   "allow|reads|profile|",
		"--net api.example.com:443 --method POST --path /v1/a":  "deny||default|no rule matches; only some",
		"--net api.example.com:443 --method GET --path /v1/../": "deny||default|",
		"--net example.net:22":                                  "ask|ask net *:22|profile|",
		"--net [::ffff:169.254.169.254]:22":                     "deny|private-address|builtin|169.254.169.254 is",
		"--net 10.1.0.5:8000":                                   "deny|private-address|builtin|",
		"--net 10.1.0.5:8000 --allow-private 10.1.0.0/16":       "allow|allow net 10.1.0.5:8000|profile base|",
		"--exec -- /usr/bin/git push --force":                   `deny|deny exec git args --force\b|profile|`,
		"--exec -- git push":                                    "allow||default|",
		"--fs /srv/a":                                           "allow||default|",
		"--fs /srv/a --write":                                   "deny|deny fs /srv write|profile|",
	} {
		status, stdout, stderr := callWithoutCluster(t, "policy check p.yaml --json "+question, "")
		var d policy.Decision
		err := json.Unmarshal([]byte(stdout), &d)
		if got := strings.Join([]string{d.Action, d.Rule, d.Layer, d.Reason}, "|"); status != 0 || err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%s: status %d, %s%s, want %s", question, status, stdout, stderr, want)
		}
	}
	const want = "Action:  deny\nRule:    deny net paste.example.org\nLayer:   profile\nReason:  no pasting\n"
	if _, got, _ := callWithoutCluster(t, "policy check p.yaml --net paste.example.org:443", ""); got != want {
		t.Errorf("as text:\n%s", got)
	}
}

func TestWrongCallsAboutRulesAndSecretsAreToldWithoutACluster(t *testing.T) {
	inFolderOfProfiles(t)
	for _, c := range []struct{ line, input, want string }{
		{"policy check p.yaml", "", "nothing to check"},
		{"policy check p.yaml --json=maybe", "", `--json takes true or false, not "maybe"`},
		{"token create --role viewer --uses x", "", `--uses takes a whole number, not "x"`},
		{"token create --role viewer --uses 99999999999999999999", "", "--uses takes a smaller number"},
		{"policy check --net a.com:443", "", "FILE is missing"},
		{"policy check p.yaml --net a.com", "", "like example.com:443"},
		{"policy check p.yaml --net a.com:65536", "", "from 1 to 65535"},
		{"policy check p.yaml --net a.com:80 --fs /a", "", "fs"},
		{"policy check p.yaml --net a.com:80 --path a", "", "starts with /"},
		{"policy check p.yaml --net a.com:80 --allow-private 10.0.0.5", "", "/32"},
		{"policy check p.yaml --fs /a --method GET", "", "go with --net"},
		{"policy check p.yaml --fs a", "", "/workspace/a"},
		{"policy check p.yaml --exec", "", "a program"},
		{"policy check bad.yaml --fs /a", "", `bad.yaml:2: unknown key "rule"; did you mean "rules"?`},
		{"policy check none.yaml --fs /a", "", "none.yaml: can't read it"},
		{"rule add allow --net a.com", "", "no layer"},
		{"rule add allow --net a.com --final --global", "", "final"},
		{"rule add alow --net a.com --global", "", `did you mean "allow"`},
		{"rule add allow --net https://a.com --global", "", "is a URL"},
		{"rule add allow --net a.com --global --ttl soon", "", "--ttl"},
		{"rule add allow --global", "", "--net"},
		{"secret set key", "made-up", "--host is missing"},
		{"secret set key=made-up --host a.com", "", "standard input"},
		{"secret set key made-up --host a.com", "", "takes only NAME"},
		{"secret set key --host a.com", "\n", "is empty"},
		{"secret set key --host a.com", "made-up\nvalue", "one line"},
	} {
		status, stdout, stderr := callWithoutCluster(t, c.line, c.input)
		if status != console.ExitUsage || stdout != "" || !strings.Contains(stderr, c.want) || strings.Contains(stderr, "made-up") {
			t.Errorf("%s: status %d, %s%s, want %s", c.line, status, stdout, stderr, c.want)
		}
	}
}
