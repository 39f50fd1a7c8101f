package e2e

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// This file holds the rules of docs/architecture.md on what each folder may import, and on which packages are pure.

// mayImport says which folders each folder may import, besides itself, api and internal. A package belongs to the longest key that
// its path starts with, so "office" means only the package of the office's rules, and not office/service.
var mayImport = map[string]string{
	"api": "", "internal": "", "deploy": "", "examples": "", "bench": "", "e2e": "", "ui": "",
	"policy": "", "scheduler": "", "fsm": "", "record": "", "blobstore": "", "guest": "",

	"policy/profilefile": "policy",
	"server":             "fsm scheduler policy record blobstore",
	"netguard":           "policy record",
	"agent":              "policy netguard record blobstore deploy",

	// These packages are shared by the office's code on servers, on hosts, in sandboxes and on users' machines.
	"office/spec":            "policy office/internal",
	"office":                 "policy office/spec office/internal office/analysis/result",
	"office/internal":        "record",
	"office/guestcmd":        "",
	"office/site":            "",
	"office/playbook":        "office/internal",
	"office/analysis/result": "",
	"office/specfile":        "policy policy/profilefile office office/spec office/internal office/playbook",

	// Each of these runs only on servers, on hosts, in sandboxes or on users' machines, and imports no code meant for another of
	// those places. The exception is the analysis of runs, which servers and users' machines share.
	"office/service": "policy scheduler fsm record server office office/spec office/specfile office/internal office/site office/playbook " +
		"office/service/sweep office/analysis office/analysis/result",
	"office/service/sweep": "office office/spec office/internal office/analysis office/analysis/result",
	"office/host":          "record netguard agent office office/spec office/internal office/guestcmd office/site office/playbook",
	"office/guest":         "office/internal office/guestcmd",
	"office/analysis":      "record office office/spec office/internal office/service/sweep office/analysis/result",
	"office/client":        "office office/spec office/internal",

	// The programs that run in a sandbox import only the parts of the agent that set a sandbox up from inside.
	"cmd/holdco-guest":   "guest agent office/guest office/guestcmd",
	"cmd/holdco-builtin": "office/guest office/guestcmd",
	"cmd/holdco": "policy policy/profilefile scheduler record blobstore server netguard agent ui office office/spec office/specfile " +
		"office/guestcmd office/service office/service/sweep office/host office/analysis office/analysis/result office/client examples",

	"internal/testenv": anything, "office/testenv": anything,
}

const anything = "*"

// pure lists the packages that get all their input as arguments. They read no clock, do no I/O and use no randomness of their own.
var pure = []string{
	"policy", "policy/shellline", "scheduler", "office", "office/spec", "office/service/sweep", "office/analysis/detect", "office/analysis/evidence", "office/analysis/score",
	"office/analysis/result", "office/internal/gitrefs", "office/internal/lists", "office/internal/prompt", "office/internal/rows", "office/internal/events", "office/internal/turns", "office/internal/mask",
	"office/internal/monitorview", "internal/spans",
	"internal/models", "internal/drivertable", "internal/names", "internal/paging", "internal/pattern", "internal/level", "internal/wire",
}

// partlyPure lists packages that a pure package may import, as long as it calls none of the functions that impureCall matches.
var partlyPure = []string{"api", "record", "internal/yamlfile", "internal/lazyre", "internal/replies", "office/internal/officerpc"}

var (
	impureImport = regexp.MustCompile(`^(os|os/.*|net|net/http|syscall|log|log/slog|crypto/rand|math/rand.*|golang.org/x/sys/.*|google.golang.org/grpc)$`)
	impureCall   = regexp.MustCompile(`^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|timestamppb\.Now|context\.With(Timeout|Deadline).*|` +
		`fmt\.(Print|Scan).*|filepath\.(Abs|Glob|Walk.*|EvalSymlinks)|yamlfile\.(Load|Read|SameAs)|api\.(Dial|Upload|Download)|record\.Open.*|officerpc\.Inspect|.*\.New.*Client)$`)
)

type goPackage struct {
	ImportPath, Dir        string
	GoFiles, Imports, Deps []string
}

// goPackages returns the module's packages, by their paths in it.
func goPackages(t *testing.T) map[string]goPackage {
	cmd := exec.Command("go", "list", "-json=ImportPath,Dir,GoFiles,Imports,Deps", "./...")
	cmd.Dir, cmd.Stderr = "..", t.Output()
	out, err := cmd.Output()
	check(t, err)
	packages := map[string]goPackage{}
	for in := json.NewDecoder(strings.NewReader(string(out))); in.More(); {
		var p goPackage
		check(t, in.Decode(&p))
		packages[strings.TrimPrefix(p.ImportPath, "holdco/")] = p
	}
	return packages
}

// ownImports returns the packages of this module that p imports.
func (p goPackage) ownImports() (own []string) {
	for _, imported := range p.Imports {
		if name, ok := strings.CutPrefix(imported, "holdco/"); ok {
			own = append(own, name)
		}
	}
	return own
}

// folderOf returns the key of mayImport that a package belongs to, or "." if there is none.
func folderOf(name string) string {
	for _, known := mayImport[name]; !known && name != "."; _, known = mayImport[name] {
		name = path.Dir(name)
	}
	return name
}

func TestEachFolderKeepsToItsImports(t *testing.T) {
	users := map[string]int{}
	packages := goPackages(t)
	for name, p := range packages {
		folder := folderOf(name)
		if folder == "." || folder == "office" && name != "office" {
			t.Errorf("%s has no import rule; add one here, and a row to docs/architecture.md", name)
		}
		allowed := append(strings.Fields(mayImport[folder]), folder, "api", "internal")
		for _, imported := range p.ownImports() {
			users[imported]++
			if !slices.Contains(allowed, folderOf(imported)) && mayImport[folder] != anything && !isTestRig(name) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
	for name := range packages {
		if folderOf(name) == "internal" && users[name] < 2 {
			t.Errorf("%s has %d users; move it under its user, or delete it", name, users[name])
		}
	}
}

func TestPurePackagesReadNoClockAndDoNoIO(t *testing.T) {
	packages := goPackages(t)
	for _, name := range pure {
		p, exists := packages[name]
		if !exists {
			t.Errorf("there is no package %s", name)
		}
		for _, imported := range p.ownImports() {
			if !slices.Contains(pure, imported) && !slices.Contains(partlyPure, imported) {
				t.Errorf("%s imports %s, which is not pure", name, imported)
			}
		}
		for _, file := range p.GoFiles {
			for _, use := range impureUses(t, filepath.Join(p.Dir, file), nil) {
				t.Errorf("%s/%s uses %s", name, file, use)
			}
		}
	}
	const impure = `package p; import ("os"; "time"); var a, b = time.Now, time.Second`
	if found := impureUses(t, "example.go", impure); !slices.Equal(found, []string{"os", "time.Now"}) {
		t.Errorf("in a file that is not pure, the check finds %q", found)
	}
}

// impureUses lists a file's impure imports and calls. It skips generated files, which hold gRPC clients that nothing pure calls.
func impureUses(t *testing.T, filename string, source any) (uses []string) {
	file, err := parser.ParseFile(token.NewFileSet(), filename, source, parser.ParseComments)
	check(t, err)
	if ast.IsGenerated(file) {
		return nil
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.ImportSpec:
			if imported := strings.Trim(node.Path.Value, `"`); impureImport.MatchString(imported) {
				uses = append(uses, imported)
			}
		case *ast.SelectorExpr:
			if owner, ok := node.X.(*ast.Ident); ok && impureCall.MatchString(owner.Name+"."+node.Sel.Name) {
				uses = append(uses, owner.Name+"."+node.Sel.Name)
			}
		}
	}
	return uses
}

func isTestRig(name string) bool {
	return strings.Contains(name, "/testenv/") || strings.HasSuffix(name, "/drivertest") || strings.HasSuffix(name, "/officetest")
}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	// The providers' SDKs are large, and would slow each start of a sandbox and of the holdco command.
	const sdks = `holdco/office/guest/harness/builtin|github.com/anthropics/|github.com/openai/`
	const outsideSandboxes = `holdco/(server|agent|netguard)$|holdco/office/(service|host)`
	packages := goPackages(t)
	for program, banned := range map[string]string{
		"cmd/holdco":         sdks + `|holdco/guest|holdco/office/guest/`,
		"cmd/holdco-guest":   sdks + "|" + outsideSandboxes,
		"cmd/holdco-builtin": outsideSandboxes,
	} {
		isBanned := regexp.MustCompile("^(" + banned + ")").MatchString
		for _, linked := range packages[program].Deps {
			if isBanned(linked) || isTestRig(linked) {
				t.Errorf("%s links %s", program, linked)
			}
		}
	}
}
