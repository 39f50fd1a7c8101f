//go:build full

package deploy

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestOtherPlatformsTypeCheck type-checks the programs for the other supported platforms. That takes seconds, and finds nearly
// every error that `make cross` finds by compiling for minutes.
func TestOtherPlatformsTypeCheck(t *testing.T) {
	for platform, programs := range map[string][]string{
		"linux/arm64":  {"holdco/cmd/holdco", "holdco/cmd/holdco-guest", "holdco/cmd/holdco-builtin"},
		"darwin/arm64": {"holdco/cmd/holdco"},
	} {
		t.Run(platform, func(t *testing.T) {
			t.Parallel()
			system, arch, _ := strings.Cut(platform, "/")
			list := exec.Command("go", append([]string{"list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap"}, programs...)...)
			list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"), t.Output()
			out, err := list.Output()
			check(t, err)
			checked := map[string]*types.Package{"unsafe": types.Unsafe}
			for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); { // Each package comes after its imports.
				p := listed{checked: checked}
				check(t, packages.Decode(&p))
				if checked[p.ImportPath] == nil {
					checked[p.ImportPath] = p.typeCheck(t, arch)
				}
			}
			if slices.ContainsFunc(programs, func(name string) bool { return checked[name].Scope().Lookup("main") == nil }) {
				t.Error("a program has no main")
			}
		})
	}
}

// listed is a package as `go list` describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	checked         map[string]*types.Package
}

func (p listed) Import(path string) (*types.Package, error) {
	if vendored, ok := p.ImportMap[path]; ok {
		path = vendored
	}
	return p.checked[path], nil
}

func (p listed) typeCheck(t *testing.T, arch string) *types.Package {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		check(t, err)
		files = append(files, file)
	}
	config := types.Config{Importer: p, Sizes: types.SizesFor("gc", arch), IgnoreFuncBodies: !strings.HasPrefix(p.ImportPath, "holdco/"),
		Error: func(err error) { t.Error(err) }}
	checked, _ := config.Check(p.ImportPath, positions, files, nil) // config.Error has reported each error.
	return checked
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
