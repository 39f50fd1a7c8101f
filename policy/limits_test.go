package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"holdco/api"
	"holdco/policy"
	"holdco/policy/profilefile"
)

func compiled(rules ...*api.Rule) *policy.Policy {
	return must(policy.Compile([]policy.Layer{{Name: "stored", Rules: rules}}, policy.Options{}))
}

// Holdco's first release stored odd rules that CheckRule refuses. Compile must still accept them, because one rule that fails to
// compile leaves its sandbox with no policy, and so denies it everything.
func TestStoredRulesStillCompile(t *testing.T) {
	for _, r := range []*api.Rule{
		{Exec: "n\u200bpm"}, {Exec: "npm,yarn"}, {Exec: "\n"}, {Exec: "npm\\\n"}, {Fs: "/etc/{a,b}\n"}, {Net: "a.com", Paths: []string{"/{owner}"}},
		{Exec: "npm", Args: "x^"}, {Exec: "npm", Args: " *x"}, {Exec: "npm", Args: "x\\\n"}, {Exec: "npm", Args: `x\ `}, {Exec: "npm", Args: "x|\n"},
		{Exec: "npm", Args: strings.Repeat("x", 4095) + " "}, {Exec: "npm", Args: strings.Repeat("x{1000}", 100)},
	} {
		r.Action = policy.Deny
		if d := compiled(policy.Tidy(r)).Exec("ls", nil, epoch); d.Action != policy.Allow {
			t.Errorf("with %v, ls gets %v", r, d)
		}
	}
	p := compiled(&api.Rule{Action: policy.Deny, Exec: "npm\n", Args: "^publish\n"}, &api.Rule{Action: policy.Deny, Fs: "/etc/ssh\n"})
	if p.Exec("npm", []string{"publish"}, epoch).Action != policy.Deny || p.FS("/etc/ssh/config", false, epoch).Action != policy.Deny {
		t.Error("a stored block denies nothing")
	}
}

func TestWhatIsTooLongToCheckIsDenied(t *testing.T) {
	long := strings.Repeat("a", 1<<20)
	var ranges []*api.Rule
	for port := range 20_000 {
		ranges = append(ranges, &api.Rule{Action: policy.Deny, Net: fmt.Sprintf("a.com:%d-%d", 1+3*port, 2+3*port)})
	}
	for name, d := range map[string]policy.Decision{
		"name": compiled(ranges...).Lookup("a.com", epoch),
		"args": compiled(&api.Rule{Action: policy.Allow, Exec: "npm", Args: "(a|aa){900}b"}).Exec("npm", []string{long}, epoch),
		"glob": compiled(&api.Rule{Action: policy.Allow, Exec: strings.Repeat("{,}", 60) + "x"}).Exec("npm", nil, epoch),
		"path": compiled(&api.Rule{Action: policy.Allow, Net: "a.com", Paths: []string{"/" + strings.Repeat("*a", 2000)}}).Net("a.com", 443, "GET", "/"+long, epoch),
	} {
		if d.Action != policy.Deny || d.Rule != "too-long" {
			t.Errorf("%s: %v", name, d)
		}
	}
}

func TestTheGuardChecksALongCommandLine(t *testing.T) {
	guard := compiled(must(profilefile.Load(profilefile.Guard)).GetRules()...)
	files := slices.Repeat([]string{"build/object-file.o"}, 50_000) // 1 MB
	if d := guard.Exec("/bin/rm", files, epoch); d.Action != policy.Allow {
		t.Errorf("rm gets %v", d)
	}
}

func TestAListOfRulesHasALimitOnItsPatterns(t *testing.T) {
	large := &api.Rule{Action: policy.Deny, Exec: "npm", Args: "(abcdef){1000}"}
	rules := slices.Repeat([]*api.Rule{large}, 200)
	if err := policy.CheckRules(rules[:50]); err != nil {
		t.Error(err)
	}
	for _, err := range []error{policy.CheckRules(rules), policy.CheckRoom(rules, large)} {
		if err == nil || !strings.Contains(err.Error(), "over the limit of 1000000") {
			t.Errorf("200 large patterns give %v", err)
		}
	}
}

func TestExtendedProfilesHaveALimitTogether(t *testing.T) {
	dir := t.TempDir()
	heavy := "rules: [{action: deny, exec: npm, reason: &r " + strings.Repeat("x", 4000) + "}" + strings.Repeat(", {action: deny, exec: npm, reason: *r}", 1800) + "]"
	for i := range 3 {
		must(0, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte(heavy), 0o644))
	}
	load := func(bases string) error {
		top := filepath.Join(dir, "top")
		must(0, os.WriteFile(top, []byte("extends: "+bases), 0o644))
		_, err := profilefile.Load(top)
		return err
	}
	if err := load("[0, ./0, 0, 1, 0]"); err != nil {
		t.Errorf("one file, named several times, gives %v", err)
	}
	if err := load("[0, 1, 2]"); err == nil || !strings.Contains(err.Error(), "over the limit of 16 MiB") {
		t.Errorf("three heavy files give %v", err)
	}
}

func TestADenialOnEveryPort(t *testing.T) {
	for net, host := range map[string]string{"a.com": "a.com", "*": "a.com", "2001:db8::1": "2001:db8::1", "[2001:db8::1]": "2001:db8::1", "2001:db8::/32": "2001:db8::1"} {
		p := compiled(policy.OnEveryPort(&api.Rule{Action: policy.Deny, Net: net}), &api.Rule{Action: policy.Allow, Net: "*:*"})
		if d := p.Net(host, 8443, "", "", epoch); d.Action != policy.Deny {
			t.Errorf("%s: %v", net, d)
		}
	}
	if r := (&api.Rule{Action: policy.Deny, Net: "a.com:443"}); policy.OnEveryPort(r) != r {
		t.Error("a denial of one port is widened")
	}
}
