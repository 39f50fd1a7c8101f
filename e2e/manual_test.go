//go:build full

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// blocksOf returns the shell blocks of a page of the manual, without the lines that start with any of leftOut.
func blocksOf(t *testing.T, page string, leftOut ...string) (blocks []string) {
	content, err := os.ReadFile(page)
	check(t, err)
	text := string(content)
	for _, start := range leftOut {
		line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(start) + `.*\n`)
		if !line.MatchString(text) {
			t.Fatalf("%s has no line that starts with %s", page, start)
		}
		text = line.ReplaceAllString(text, "")
	}
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// shell is a user's terminal on a machine that has a name and a /var/lib of its own.
type shell struct {
	*machine
	home, varLib string
}

// newShell opens a shell on m, with the host name name. The folders in path come before this process's own on its PATH.
func newShell(m *machine, name string, path ...string) *shell {
	t := m.t
	s := &shell{home: t.TempDir(), varLib: t.TempDir()}
	for _, node := range []string{"agent", "dev"} {
		t.Cleanup(func() { destroySandboxes(t, filepath.Join(s.varLib, "holdco", node)) })
	}
	path = slices.Concat([]string{filepath.Join(s.home, ".local/bin")}, path, []string{os.Getenv("PATH")})
	s.machine = m.withMount("/var/lib", s.varLib).with("HOME="+s.home, "PATH="+strings.Join(path, ":"), "ANTHROPIC_API_KEY=made-up-key-5d02")
	s.prefix = append(s.prefix, "unshare", "--uts", "sh", "-c", `hostname "$0" && cd && exec "$@"`, name)
	return s
}

// runScript runs a script, each of whose commands must succeed, and returns its output.
func (s *shell) runScript(script string) string {
	s.t.Helper()
	return s.run("", "bash", "-euo", "pipefail", "-c", script).ok()
}

func TestClusterGuide(t *testing.T) {
	lan, shells := newNetwork(t), map[string]*shell{}
	need.Namespaces(t)
	for _, name := range []string{"host1", "host2", "host3", "host4", "laptop"} {
		s := newShell(lan.machine().with("UNITS="+absolute(t, "../deploy/systemd")), name, absolute(t, "testdata/guide"), filepath.Dir(testbin.Holdco(t)))
		t.Cleanup(func() { s.runScript(`for f in *.pid; do [ ! -e "$f" ] || systemctl stop "${f%.pid}"; done`) })
		shells[name] = s
	}
	first, laptop := shells["host1"], shells["laptop"]
	check(t, os.Symlink(absolute(t, "../examples"), filepath.Join(laptop.home, "examples")))

	var pasted, printed string
	for _, block := range blocksOf(t, "../docs/cluster.md",
		"apt-get install -y mmdebstrap", "holdco image build", "sed -i.old 's/isolation: namespace/", "ssh ") {
		heading, _, _ := strings.Cut(block, "\n")
		names := regexp.MustCompile(`host\d|laptop`).FindAllString(heading, -1)
		if len(names) == 0 {
			t.Fatalf("this block does not say where it runs:\n%s", block)
		}
		for _, name := range names {
			output := shells[name].runScript(pasted + block)
			pasted += strings.Join(regexp.MustCompile(`(?m)^declare .*\n`).FindAllString(output+"\n", -1), "")
			printed += output + "\n"
			if strings.Contains(block, "--reinstall") {
				first.awaitHealthy(3, 4)
			}
		}
	}

	contains(t, printed, "Logged in as admin", "careless", "3/3")
	contains(t, laptop.runScript("cat report.html"), "careful-or-not")
	contains(t, laptop.runScript("holdco secret list"), "anthropic")
	first.runScript("holdco backup restore holdco.backup --key-file holdco.key --data-dir restored")
	// These are the ports that the guide's ssh command would forward.
	if response, _ := first.fetch(http.MethodGet, "http://127.0.0.1:7480/healthz", ""); response.StatusCode != http.StatusOK {
		t.Errorf("the UI's port answers %s", response.Status)
	}
	firms := decode[[]firm](t, laptop.runScript("holdco firm list --json"))
	done := slices.IndexFunc(firms, func(f firm) bool { return f.Outcome == "goal_met" })
	if len(firms) != 6 || done < 0 {
		t.Fatalf("the firms are %+v", firms)
	}
	_, page := first.visit("http://" + firms[done].Name + ".localhost:8080/")
	contains(t, page, "The Lantern")
}

// TestFromAClone follows the README in a clone of the working tree, and then uses what that installed.
// It leaves out `model check`, which needs a provider.
func TestFromAClone(t *testing.T) {
	need.Namespaces(t)
	for _, tool := range []string{"git", "make", "nfpm", "dpkg"} {
		need.Tool(t, tool)
	}
	// Pass on this process's Go flags and caches, so that the build in the clone compiles only Holdco's code, and no dependency.
	env := []string{"NFPM=nfpm", "GOPROXY=off", "SOURCE=" + absolute(t, "..")}
	names := []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"}
	outer := local(t).with(os.Environ()...)
	for _, name := range names {
		env = append(env, name+"="+outer.run("", "go", "env", name).ok())
	}
	s := newShell(newNetwork(t).machine().with(env...), "laptop")
	s.runScript(`git init -q --bare origin.git
		origin() { git -C "$SOURCE" --git-dir ~/origin.git --work-tree . -c user.name=test -c user.email=test@localhost "$@"; }
		origin add -A && origin commit -qm "The working tree" && origin tag v1.2.3
		git clone -q file://$HOME/origin.git holdco`)

	var printed string
	var dev *daemon
	for line := range strings.Lines(strings.Join(blocksOf(t, "../README.md", "make test", "holdco model check"), "")) {
		if strings.Contains(line, "leave it running") {
			dev = s.spawnProgram("bash", "-c", "exec "+line)
			dev.await("Holdco is ready")
		} else {
			printed += s.runScript("cd holdco; exec 2>&1\n" + line)
		}
	}
	contains(t, printed, "Outcome goal_met", "Outcome goal_met", "Budget request", "careless", "uid=1000(worker)", "Drivers that work")
	contains(t, s.runScript(`source ~/.local/share/bash-completion/completions/holdco; complete -p holdco`), "__start_holdco")
	dev.stop()

	s.runScript(`make -C holdco deb
		mkdir root && dpkg --root ~/root --log /dev/null --force-depends --force-script-chrootless -i holdco/bin/holdco_` + runtime.GOARCH + `.deb
		make -C holdco install DESTDIR=~/staged && make -C holdco uninstall DESTDIR=~/staged
		rm -rf holdco`)
	if left := s.runScript("find staged -type f"); left != "" {
		t.Errorf("make uninstall left:\n%s", left)
	}
	contains(t, s.runScript(`dpkg --root ~/root -s holdco`), "install ok installed", "Version: 1.2.3")
	for _, prefix := range []string{".local", "root/usr"} {
		contains(t, s.runScript(prefix+"/bin/holdco version"), "holdco v1.2.3")
		contains(t, s.runScript("PATH=/usr/bin:/bin; "+prefix+"/bin/holdco demo --exit --json"), "goal_met")
		s.runScript(prefix + "/bin/holdco sweep run --dry-run " + prefix + "/share/holdco/examples/sweep.yaml")
	}
}
