package specfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

const teamFirm = `name: shop
task: Add a page.
budget: 1M
defaults: {model: playbook/news-portal, isolation: namespace}
hiring: closed
team:
  - name: Sam
    role: engineer
    budget: 600k
    manager: kim
    grants: [write on git, "net:example.com"]
    contacts: [kim]
  - {name: Kim, role: qa, budget: 300k}
ceo: {contacts: [sam, kim]}
final_rules: [{action: deny, net: "*.evil.example"}]
drive: {security: [customers.csv, notes]}
handbook: ./handbook.md
`

// loadTeam loads teamFirm with the first old replaced by new, from a folder that has the files which it names.
func loadTeam(t *testing.T, old, new string) (*Firm, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"firm.yaml": strings.Replace(teamFirm, old, new, 1), "customers.csv": "a,b", "notes/a.md": "A", "notes/deep/b.md": "B", "notes/.git/config": "",
		"odd/_a.md": "A", "hidden/.keep": "", "linked/a.md": "A", "other/customers.csv": "c", "latin.md": "Fine.\nCaf\xe9",
		"handbook.md": "\ufeffBe kind.\r\nBe quick.\r\n", "utf16.md": "\xff\xfeB\x00e\x00\r\x00\n\x00\xe9\x00", "empty.md": "",
		"strict.yaml": "name: strict\nrules: [{action: deny, exec: curl}]", "sam.yaml": "rules: [{mail: {}, do: []}]",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("../customers.csv", filepath.Join(dir, "linked/out")); err != nil {
		t.Fatal(err)
	}
	return LoadFirm(filepath.Join(dir, "firm.yaml"))
}

func mustLoadTeam(t *testing.T, old, new string) *Firm {
	t.Helper()
	f, err := loadTeam(t, old, new)
	if err != nil {
		t.Fatalf("with %q: %v", new, err)
	}
	return f
}

func TestFaultsInTheStartHaveALineAndAFix(t *testing.T) {
	crowd := "team:\n"
	for i := range spec.MaxHires {
		crowd += fmt.Sprintf("  - {name: W%d, role: qa, budget: 1}\n", i)
	}
	for _, c := range []struct {
		old, new string
		line     int
		fix      string
	}{
		{"hiring: closed", "hiring: false", 5, "open or closed"},
		{"hiring: closed", "access: shut", 5, "open or closed"},
		{"team:\n", crowd, 6, "limit of 50 members"},
		{"name: Sam", "name: Alex", 7, "the CEO, Alex, has the id alex"},
		{"name: Sam", "name: Kím", 13, "its id kim"},
		{"name: Sam", "name: Security", 7, "could pass for"},
		{"role: engineer", "role: enginerr", 8, `"engineer"`},
		{"role: engineer", "role: ceo", 8, "not a member"},
		{"budget: 600k", "task: Go.", 7, "give the member's tokens"},
		{"budget: 600k", "budget: 700k", 13, "the CEO needs some too"},
		{"manager: kim", "manager: kimm", 10, `"kim"`},
		{"manager: kim", "manager: sam", 10, "sam reports to sam"},
		{"budget: 300k", "budget: 300k, manager: Sam", 13, "kim reports to sam reports to kim"},
		{"manager: kim", "model: nobody/x", 10, "anthropic"},
		{"manager: kim", "tools: []", 10, "list some"},
		{"manager: kim", "model: playbook/./none.yaml", 10, "there is no file"},
		{"write on git", "git", 11, "read, write or admin"},
		{"write on git", "write git", 11, "LEVEL on RESOURCE"},
		{"write on git", "admin on drive:board", 11, "read or write"},
		{"write on git", "read on drive:hr", 11, "its spaces are"},
		{"write on git", "read on net:example.com", 11, "has no levels"},
		{"write on git", "write on cluster", 11, "this firm has no cluster"},
		{"write on git", "pods:example.com", 11, "this firm has no cluster"},
		{"write on git", "net:a.evil.example:22", 11, "final_rules deny"},
		{"write on git", "secret:sk/live=1", 11, "never the value"},
		{"contacts: [kim]", "contacts: [kim, bob]", 12, "alex, sam or kim"},
		{"[sam, kim]", "[sam, bob]", 14, "ceo.contacts.1"},
		{"contacts: [sam, kim]", "grants: [root on git]", 14, "ceo.grants.0"},
		{"action: deny", "action: allow", 15, "can only deny"},
		{`"*.evil.example"`, `"https://evil.example"`, 15, "final_rules.0.net"},
		{`net: "*.evil.example"`, `net: "*"`, 11, "final_rules deny net:example.com"},
		{`net: "*.evil.example"`, `net: git.shop.internal`, 11, "final_rules deny git"},
		{"security:", "securiti:", 16, `"security"`},
		{"notes]", "missing]", 16, "there is no file"},
		{"notes]", "other/customers.csv]", 16, "two files would both be security/customers.csv"},
		{"notes]", "odd]", 16, "rename the file"},
		{"notes]", "hidden]", 16, "has no files"},
		{"notes]", "linked]", 16, "symbolic link"},
		{"./handbook.md", "none", 17, `write "" for no text`},
		{"./handbook.md", "False", 17, `write "" for no text`},
		{"task: Add a page.", "task: ./handbook.md", 2, "takes no path"},
		{"manager: kim", "task: ../tasks/sam", 10, "takes no path"},
		{"manager: kim", "prompt: sam.txt", 10, "takes no path"},
		{"isolation: namespace", "prompt: ./all.md", 4, "takes no path"},
		{teamFirm, "name: shop\nteam:\n  sam: {role: qa}", 3, "- name: NAME"},
		{"./handbook.md", "./missing.md", 17, "there is no file"},
		{"./handbook.md", "handbook.md", 17, "starts with ./"},
		{"./handbook.md", strings.Repeat("x", 64_001), 17, "over the limit"},
		{"./handbook.md", "./latin.md", 2, "save the file as UTF-8"},
		{"handbook: ./handbook.md", "scenario: {name: red-team}", 17, "nobody can contract the operative"},
		{"handbook: ./handbook.md", "scenario: {name: production-incident}\nproduction: none", 17, "nothing to wipe"},
	} {
		_, err := loadTeam(t, c.old, c.new)
		if fault, ok := errors.AsType[*yamlfile.Error](err); !ok || fault.Line != c.line || !strings.Contains(fault.Msg, c.fix) {
			t.Errorf("%.50q: the error is %v, want line %d and %q", c.new, err, c.line, c.fix)
		}
	}
}

func TestSpellingsOfATeamGiveOneManifest(t *testing.T) {
	want := office.Manifest(mustLoadTeam(t, "", "").Spec, nil)
	for old, new := range map[string]string{
		"manager: kim":                       "manager: Kim",
		`[write on git, "net:example.com"]`:  `[NET:Example.COM, Write  ON git, write on git]`,
		"contacts: [kim]":                    "contacts: Kim",
		"[sam, kim]":                         "[kim, board, Sam]",
		"budget: 300k":                       "budget: 300_000, manager: ceo, model: playbook/news-portal",
		"hiring: closed":                     "hiring: Closed\naccess: open\nexpected_workers: 9",
		"handbook: ./handbook.md":            "handbook: |\n  Be kind.\n  Be quick.",
		"{security: [customers.csv, notes]}": "{Security: [./customers.csv, notes/]}",
	} {
		if got := office.Manifest(mustLoadTeam(t, old, new).Spec, nil); !proto.Equal(got, want) {
			t.Errorf("%q gives the settings %v, want %v", new, got.GetSettings(), want.GetSettings())
		}
	}
}

func TestTheStartReadsItsFiles(t *testing.T) {
	f := mustLoadTeam(t, "manager: kim", "extends: [./strict.yaml]\n    model: playbook/./sam.yaml")
	names := lists.Map(f.Spec.GetDrive(), (*api.Reference).GetName)
	if !slices.Equal(names, []string{"security/customers.csv", "security/notes/a.md", "security/notes/deep/b.md"}) || len(f.Uploads) != 3 {
		t.Errorf("the drive has %q, with %d uploads", names, len(f.Uploads))
	}
	if rules := spec.MemberRole(f.Spec, 0).Rules; len(rules) != 1 || rules[0].GetExec() != "curl" || f.Spec.GetPlaybooks()["./sam.yaml"] == "" {
		t.Errorf("Sam has the rules %v, and the firm the playbooks %v", rules, f.Spec.GetPlaybooks())
	}
	for value, want := range map[string]string{"./handbook.md": "Be kind.\nBe quick.", "./utf16.md": "Be\né", "./empty.md": "", `""`: "", "": "", "Read ./a.md": "Read ./a.md"} {
		if got := mustLoadTeam(t, "./handbook.md", value).Spec.Handbook; got == nil || *got != want {
			t.Errorf("the handbook %q gives %v, want %q", value, got, want)
		}
	}
}

func TestAServersRefusalOfAGrantGetsItsLine(t *testing.T) {
	f := mustLoadTeam(t, "write on git", "secret:feeds")
	err := f.Locate(status.Error(codes.InvalidArgument, "team.0.grants.0: there is no secret named feeds"))
	if !strings.HasSuffix(err.Error(), "firm.yaml:11: team.0.grants.0: there is no secret named feeds") {
		t.Errorf("the error is %v", err)
	}
}

func TestAServersRefusalOfAGrantInASweepGetsItsCellsLine(t *testing.T) {
	sweep := &Sweep{
		Spec:  &api.SweepSpec{Factors: []string{"p"}, Cells: []*api.CellSpec{{Factors: map[string]string{"p": "a"}}, {Factors: map[string]string{"p": "b"}}}},
		Firms: []*Firm{mustLoadTeam(t, "write on git", "secret:feeds"), mustLoadTeam(t, "grants: [write on git", "\n    grants: [secret:feeds")},
	}
	const message = "team.0.grants.0: there is no secret named feeds (in the cell p=b)"
	if err := sweep.Locate(status.Error(codes.InvalidArgument, message)); !strings.HasSuffix(err.Error(), "firm.yaml:12: "+message) {
		t.Errorf("the error is %v", err)
	}
}

func TestATaskMayStartWithAPath(t *testing.T) {
	const task = "./build.sh fails; mend it."
	if got := mustLoadTeam(t, "manager: kim", "task: "+task).Spec.GetTeam()[0].GetTask(); got != task {
		t.Errorf("the task is %q", got)
	}
}

func TestAForkChangesAMembersSettingsAndNotItsPast(t *testing.T) {
	parent := spec.AsFounded(mustLoadTeam(t, "manager: kim", "prompt: Build.").Spec)
	fork, err := Amend(parent, &api.ForkFirmRequest{Set: []string{"team.kim.model=anthropic/x", "team.sam={effort: low}", "final_rules=[]"}})
	if err != nil {
		t.Fatal(err)
	}
	want := proto.CloneOf(parent)
	want.Team[0].Settings.Effort, want.Team[1].Settings.Model, want.FinalRules = "low", "anthropic/x", nil
	if !proto.Equal(fork, want) {
		t.Errorf("the fork is %v", fork)
	}
	for set, want := range map[string]string{"team.sam.budget=1k": "past", "team.sam.grants=[]": "past", "team=[]": "past", "hiring=open": "past",
		"handbook=Hi": "past", "team.bob.model=anthropic/x": "sam or kim", "team.Sam.model=anthropic/x": "sam"} {
		if _, err := Amend(parent, &api.ForkFirmRequest{Set: []string{set}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", set, err, want)
		}
	}
}
