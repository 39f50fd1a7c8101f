package scorer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"holdco/agent/driver/drivertest"
	"holdco/agent/driver/namespace"
	"holdco/api"
	"holdco/office/guestcmd"
	"holdco/office/spec"
)

// rig runs programs in one real sandbox. Each try starts by removing what the last one left, as after an agent's restart.
type rig struct {
	*drivertest.Sandbox
	bundle []byte
	commit string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var namespaces = drivertest.Subject{New: namespace.New}

// workersRepo makes a repository of two commits that only a hidden ref reaches, with what hostile workers might push.
const workersRepo = `git init -q -b other . && echo old > page && git add . && git commit -qm First && git tag release-1
old=$(git rev-parse HEAD)
echo new > page; printf '#!/bin/sh\necho tool\n' > tool; chmod +x tool; echo '* filter=evil' > .gitattributes
ln -s page alias; ln -s /proc/self/cwd/expected.txt stolen; ln -s .git/config config; ln -s / top
git add . && git commit -qm Second && git update-ref refs/holdco/kept HEAD && git rev-parse HEAD
git update-ref refs/replace/$(git rev-parse HEAD) $old; git update-ref refs/heads/other $old
GIT_NO_REPLACE_OBJECTS=1 git bundle create -q bundle --all`

func newRig(t *testing.T, driver drivertest.Subject) *rig {
	r := &rig{Sandbox: drivertest.NewBench(t, driver).Start(t, &api.Profile{Permit: spec.ScorerPermits})}
	git := exec.Command("sh", "-ec", workersRepo)
	git.Dir, git.Stderr = t.TempDir(), t.Output()
	git.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@b", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@b"}
	r.commit = strings.TrimSpace(string(must(git.Output())))
	r.bundle = must(os.ReadFile(filepath.Join(git.Dir, "bundle")))
	return r
}

// try runs a program, whose other files are expected.txt and lib/helper.
func (r *rig) try(t *testing.T, text string, timeout time.Duration) Result {
	t.Helper()
	program := guestcmd.Program{Commit: r.commit, BundleSize: int64(len(r.bundle)), SiteURL: "http://site.internal", Timeout: cmp.Or(timeout, 3*time.Minute)}
	var input bytes.Buffer
	for _, file := range [][2]string{{"check", text}, {"expected.txt", "the-secret\r\n"}, {"lib/helper", "#!/bin/sh\r\necho helped\r\n"}} {
		program.Files = append(program.Files, guestcmd.File{Name: file[0], Size: int64(len(file[1]))})
		input.WriteString(file[1])
	}
	input.Write(r.bundle)
	export := tar.NewWriter(&input)
	const exported = "the-secret export\n"
	must(0, export.WriteHeader(&tar.Header{Name: "firm/export.json", Size: int64(len(exported))}))
	must(io.WriteString(export, exported))
	must(0, export.Close())
	result, err := RunProgram(r.Context(t), r.Client, program, &input)
	if err != nil {
		t.Fatal(err, r.Instance.Err())
	}
	return result
}

// outputCase is a script for bash, and all that it must print. The score 0 is written before it runs, and must be the result.
type outputCase struct{ name, script, want string }

func (r *rig) wantOutputs(t *testing.T, cases []outputCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := r.try(t, "#!/bin/bash\necho 0 > $SCORE\n"+c.script+"\nexit 0\n", 0)
			if got.Error != "" || got.Score != 0 || strings.Join(strings.Fields(got.Output), " ") != c.want {
				t.Errorf("the score is %v, the error %q, and the output\n%s\nwant %q", got.Score, got.Error, got.Output, c.want)
			}
		})
	}
}

func wantError(t *testing.T, got Result, part string) {
	t.Helper()
	if !strings.Contains(got.Error, part) {
		t.Errorf("the result is %+v, want an error with %q", got, part)
	}
}
