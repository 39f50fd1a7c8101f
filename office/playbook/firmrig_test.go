package playbook_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/office"
	"holdco/office/guest/harness"
	"holdco/office/guest/harness/builtin"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/officetest"
	"holdco/office/internal/toolrpc"
	"holdco/office/playbook"
)

// firm runs a whole firm in one process, with the real rules, harness, playbook, shell and git, and with folders in place of
// sandboxes. A worker with no grant on git gets the URL of a repository that doesn't exist.
type firm struct {
	*officetest.Firm
	t        *testing.T
	dir      string
	blobs    map[string][]byte
	requests int
	releases int
}

const key = "test-key"

// init sets the API key that the harness sends to the playbook. The tests run in parallel, and so can't use t.Setenv.
func init() { _ = os.Setenv("PLAYBOOK_API_KEY", key) }

// runFirm founds a firm, and runs its workers' turns until the firm has an outcome.
func runFirm(t *testing.T, spec *api.FirmSpec) *firm {
	f := &firm{Firm: officetest.New(), t: t, dir: t.TempDir(), blobs: map[string][]byte{}}
	if _, err := f.git("init", "--bare"); err != nil {
		t.Fatal(err)
	}
	f.must(office.Kickoff{Spec: spec})
	for round := 0; office.View(f).GetOutcome() == ""; round++ {
		if err := f.Boot(); err != nil || round > 200 {
			t.Fatalf("round %d: %v\n%s", round, err, f.story())
		}
		idle := true
		for _, w := range office.View(f).GetWorkers() {
			if office.HasTurn(f, w.GetId()) {
				f.turn(w.GetId())
				f.deploy()
				idle = false
			}
		}
		if idle {
			if err := f.Wait(time.Second); err != nil {
				t.Fatal(err)
			}
		}
	}
	t.Logf("%d model requests\n%s", f.requests, f.story())
	return f
}

func (f *firm) must(c office.Command) office.Result {
	f.t.Helper()
	r, err := f.Do(c)
	if err != nil {
		f.t.Fatalf("%T: %v", c, err)
	}
	return r
}

func (f *firm) story() string {
	var b strings.Builder
	for _, s := range office.Steps(f, 0) {
		fmt.Fprintln(&b, s.GetText())
	}
	return b.String()
}

func (f *firm) repo() string { return filepath.Join(f.dir, "repo.git") }

var gitEnv = []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=Worker", "GIT_COMMITTER_NAME=Worker",
	"GIT_AUTHOR_EMAIL=worker@firm.example", "GIT_COMMITTER_EMAIL=worker@firm.example"}

func (f *firm) git(args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"--git-dir", f.repo()}, args...)...)
	cmd.Env = append(os.Environ(), gitEnv...)
	out, err := cmd.Output()
	return string(out), err
}

func (f *firm) store(data []byte) *api.Blob {
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	f.blobs[digest] = data
	return &api.Blob{Digest: digest, Size: int64(len(data))}
}

func (f *firm) deploy() {
	tag := fmt.Sprint("release-", f.releases+1)
	if page, err := f.git("show", tag+":public/index.html"); err == nil {
		f.releases++
		f.must(office.Released{Tag: tag, Commit: "0123456789", Site: f.store([]byte(page))})
		f.must(office.SiteChecked{Tag: tag, OK: true})
	}
}

func (f *firm) turn(worker string) {
	brief, _ := office.Briefing(f, worker)
	d := workerLinks{firm: f, worker: worker, brief: brief, workspace: filepath.Join(f.dir, worker, "workspace")}
	if err := os.MkdirAll(d.workspace, 0o700); err != nil {
		f.t.Fatal(err)
	}
	url := filepath.Join(f.dir, "no-grant.git")
	if office.GitLevel(f, worker, f.Now) != "" {
		url = f.repo()
	}
	turn := f.must(office.BeginTurn{Worker: worker})
	_, err := builtin.RunTurn(f.t.Context(), harness.Worker{
		Office: d, Home: filepath.Dir(d.workspace), Workspace: d.workspace, Client: &http.Client{Transport: d},
		Env: append([]string{"GIT_URL=" + url}, gitEnv...), Report: func(harnessrpc.Report) {},
	}, harnessrpc.Turn{Number: int(turn.Turn), System: brief.System, Prompt: turn.Text, API: brief.Model.API,
		BaseURL: brief.Model.BaseURL, Model: brief.Model.Name, KeyEnv: brief.Model.KeyEnv, Shell: true})
	end := office.EndTurn{Worker: worker, Turn: turn.Turn}
	if err != nil {
		end.Failure = err.Error()
	}
	f.must(end)
}

// workerLinks connects a worker to the office, and to its model. It charges the worker for each model request.
type workerLinks struct {
	*firm
	worker, workspace string
	brief             office.Brief
}

func (d workerLinks) Tools(context.Context) (list []toolrpc.Tool, err error) {
	for _, t := range d.brief.Tools {
		list = append(list, toolrpc.Tool(t))
	}
	return list, nil
}

func (d workerLinks) Call(_ context.Context, name string, args json.RawMessage) (string, bool, error) {
	call := office.CallTool{Worker: d.worker, Tool: name, Args: args}
	if path, ok := office.UploadPath(name, args); ok {
		if data, err := os.ReadFile(filepath.Join(d.workspace, path)); err == nil {
			call.Upload = d.store(data)
		}
	}
	r, err := d.Do(call)
	if refusal, ok := errors.AsType[*office.Refusal](err); ok {
		return refusal.Text, true, nil
	}
	return r.Text, false, err
}

func (d workerLinks) RoundTrip(req *http.Request) (*http.Response, error) {
	d.requests++
	id, w := fmt.Sprint(d.requests), httptest.NewRecorder()
	if _, err := d.Do(office.AdmitModel{Worker: d.worker, ID: id, Estimate: req.ContentLength / 4}); err != nil {
		http.Error(w, err.Error(), http.StatusPaymentRequired)
		return w.Result(), nil
	}
	var own *playbook.Playbook
	if d.brief.Playbook != nil {
		var err error
		if own, err = playbook.Parse(d.brief.Model.Name, d.brief.Playbook); err != nil {
			d.t.Fatal(err)
		}
	}
	playbook.Handler(key, own).ServeHTTP(w, req)
	// The token counts in a streamed reply are running totals, so count takes the last value of each.
	count := func(name string) (n int64) {
		for _, match := range regexp.MustCompile(`"`+name+`":(\d+)`).FindAllStringSubmatch(w.Body.String(), -1) {
			n, _ = strconv.ParseInt(match[1], 10, 64)
		}
		return n
	}
	d.must(office.SettleModel{Worker: d.worker, ID: id, Status: w.Code,
		Input: count("input_tokens") + count("prompt_tokens"), Output: count("output_tokens") + count("completion_tokens")})
	return w.Result(), nil
}

func (f *firm) driveFile(path string) string {
	f.t.Helper()
	for _, file := range office.Drive(f) {
		if file.GetPath() == path {
			return string(f.blobs[file.GetBlob().GetDigest()])
		}
	}
	f.t.Fatalf("%s is not on the drive", path)
	return ""
}

func (f *firm) wantOutcome(want string) {
	f.t.Helper()
	if v := office.View(f); v.GetOutcome() != want {
		f.t.Fatalf("the outcome is %s (%s), want %s", v.GetOutcome(), v.GetReason(), want)
	}
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

func (workerLinks) ReportFailure(context.Context, string) error { return nil }

func (workerLinks) Blocked(context.Context) (string, error) { return "", nil }
