package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var engine = []string{"policy", "scheduler", "fsm", "server", "netguard", "agent"}

// mayImport lists what each top folder may import, besides itself, api and internal.
var mayImport = map[string][]string{
	"api": {}, "bench": {}, "policy": {}, "scheduler": {}, "fsm": {}, "guest": {}, "deploy": {}, "e2e": {}, "internal": {}, "ui": {},
	"server":   {"fsm", "scheduler", "policy"},
	"netguard": {"policy"},
	"agent":    {"policy", "netguard", "deploy"},
	"office":   engine,
	"cmd":      append([]string{"office", "guest", "ui"}, engine...),
}

// narrower holds the packages whose rule is not their top folder's.
var narrower = map[string][]string{
	"office": {"policy"},
	// It is for tests alone, and boots the image that agents do.
	"internal/testenv/kvmhost": {"agent"},
}

// pure packages take all that they know as arguments.
var pure = []string{"policy", "scheduler", "office", "office/analysis/detect", "office/analysis/score", "office/service/sweep"}

var inputAndOutput = []string{"os", "os/exec", "syscall", "crypto/rand", "math/rand", "math/rand/v2", "log", "log/slog", "google.golang.org/grpc"}

// testOnly packages are never linked into a program.
var testOnly = []string{"holdco/internal/testenv/need", "holdco/internal/testenv/testbin", "holdco/internal/testenv/kvmhost", "holdco/office/internal/officetest", "holdco/internal/testenv/standin"}

func goList(t *testing.T, args ...string) []string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "..", t.Output()
	out, err := cmd.Output()
	check(t, err)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestImportRules(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		imports := strings.Fields(line)
		name := strings.TrimPrefix(imports[0], "holdco/")
		top, _, _ := strings.Cut(name, "/")
		allowed, known := mayImport[top]
		if !known {
			t.Errorf("%s has no import rule; add one, and a row to docs/architecture.md", top)
		}
		if own, ok := narrower[name]; ok {
			allowed = own
		}
		for _, imported := range imports[1:] {
			path, ours := strings.CutPrefix(imported, "holdco/")
			folder, _, _ := strings.Cut(path, "/")
			switch {
			case ours && !slices.Contains(append([]string{top, "api", "internal"}, allowed...), folder),
				ours && name == "office" && folder == top && !strings.HasPrefix(path, "office/internal/"),
				slices.Contains(pure, name) && slices.Contains(inputAndOutput, imported):
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

// builtinOnly packages are large, and would slow each start of a sandbox and of the CLI.
var builtinOnly = []string{"holdco/office/guest/harness/builtin", "github.com/anthropics/anthropic-sdk-go", "github.com/openai/openai-go"}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	hostOnly := []string{"holdco/server", "holdco/agent", "holdco/netguard", "holdco/office/service"}
	for program, banned := range map[string][]string{
		"./cmd/holdco":         testOnly,
		"./cmd/holdco-guest":   slices.Concat(hostOnly, testOnly),
		"./cmd/holdco-builtin": slices.Concat(hostOnly, testOnly),
	} {
		for _, linked := range goList(t, "-deps", program) {
			large := slices.ContainsFunc(builtinOnly, func(prefix string) bool { return strings.HasPrefix(linked, prefix) })
			if slices.Contains(banned, linked) || large && program != "./cmd/holdco-builtin" {
				t.Errorf("%s links %s", program, linked)
			}
		}
	}
}
