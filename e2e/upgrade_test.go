package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// releases has a folder of stored data for each release. Its README.md describes the files.
const releases = "testdata/releases"

// releaseData is a release's kept.json: what the release's commands printed, its backup's key, and two of its tokens.
type releaseData struct {
	Key, Token, RevokedToken string
	TokenExpires             time.Time
	// Answers has what each command line printed, as JSON values or else as lines of text.
	Answers map[string][]any
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(releases + "/*/kept.json") // Glob fails only for a malformed pattern.
	if len(files) == 0 {
		t.Fatal("no release is kept")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		k, from := decode[releaseData](t, string(text)), filepath.Dir(file)
		t.Run(filepath.Base(from)+"/folder", func(t *testing.T) {
			t.Parallel()
			m, dir := local(t), dataDir(t)
			m.run("", "tar", "-xzf", filepath.Join(from, "data.tar.gz"), "--no-same-owner", "-C", dir).ok()
			dev := m.devIn(dir, m.ports("server")...)
			as := func(token string) result {
				return m.with("HOLDCO_TOKEN="+token, "HOLDCO_ADDR="+dev.await(`API: +(\S+)/v1/`)).holdco("firm", "list")
			}
			if time.Now().Before(k.TokenExpires) {
				contains(t, as(k.Token).ok(), "harbor-light")
			}
			as(k.RevokedToken).exits(1)
			k.checkCluster(dev, "http://"+dev.await(`Sites: +http://(\S+)/`), true)
		})
		t.Run(filepath.Base(from)+"/backup", func(t *testing.T) {
			t.Parallel()
			m, dir, unpacked := local(t), dataDir(t), t.TempDir()
			m.run("", "tar", "-xzf", filepath.Join(from, "backup.tar.gz"), "--no-same-owner", "-C", unpacked).ok()
			m.holdcoWithInput(k.Key, slices.Concat([]string{"backup", "restore", filepath.Join(unpacked, "backup"), "--data-dir", dir, "--name", "new"}, m.ports("server"))...).ok()
			server := m.node(dir, "server", "run")
			m.join(server, "agent", "fresh")
			k.checkCluster(server, "http://"+server.loggedAddress("site"), false)
		})
	}
}

// checkCluster tests a cluster that the current code runs on an earlier release's data. Commands must still print everything that
// they printed under that release, and the stored firms and secret must still work.
func (k releaseData) checkCluster(d *daemon, site string, withTokens bool) {
	t := d.t
	for line, before := range k.Answers {
		if withTokens || !strings.HasPrefix(line, "token") {
			if loss := firstLoss(before, d.outputOf(line)); loss != "" {
				t.Errorf("holdco %s: %s", line, loss)
			}
		}
	}
	_, page := d.fetch("GET", site, "", "Host", "harbor-light.localhost")
	contains(t, page, "The Lantern")
	export := filepath.Join(t.TempDir(), "export")
	d.holdco("firm", "export", "harbor-light", export).ok()

	// This tests that the stored secret can still be decrypted, since the sandbox would not start otherwise.
	d.holdco("sandbox", "create", "box", "--profile", "scratch", "--secret", "KEY=provider").ok()
	d.holdco("firm", "approve", "waiting", "C1").ok()
	contains(t, d.holdco("firm", "steps", "waiting", "--follow").ok(), "Outcome goal_met")
	d.holdco("blob", "check").ok()
	d.holdco("events", "verify").ok()
}

// outputOf runs a holdco command line, and returns its output in the form of releaseData.Answers.
func (m *machine) outputOf(line string) (values []any) {
	text := m.holdco(strings.Fields(line)...).ok()
	if !strings.HasSuffix(line, "--json") {
		for line := range strings.Lines(text) {
			values = append(values, line)
		}
		return values
	}
	for in := json.NewDecoder(strings.NewReader(text)); in.More(); {
		values = append(values, nil)
		check(m.t, in.Decode(&values[len(values)-1]))
	}
	return values
}

// firstLoss describes the first value in before that is missing or different in now, or returns "". Objects may gain keys, and lists
// may gain items at their end.
func firstLoss(before, now any) string {
	switch before := before.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key, value := range before {
			if loss := firstLoss(value, now[key]); loss != "" && key != "site_url" { // site_url has the server's port, which varies.
				return "." + key + loss
			}
		}
	case []any:
		now, _ := now.([]any)
		if len(now) < len(before) {
			return fmt.Sprintf(" had %d items, and has %d", len(before), len(now))
		}
		for i, value := range before {
			if loss := firstLoss(value, now[i]); loss != "" {
				return fmt.Sprintf("[%d]%s", i, loss)
			}
		}
	default:
		if before != now {
			return fmt.Sprintf(" was %v, and is %v", before, now)
		}
	}
	return ""
}

func TestKeepThisRelease(t *testing.T) {
	name := os.Getenv("HOLDCO_KEEP_RELEASE")
	if name == "" {
		t.Skip("it writes to " + releases + ", whose README.md says when")
	}
	to, scratch := filepath.Join(releases, name), t.TempDir()
	check(t, os.Mkdir(to, 0o755))
	dev := local(t).with("PATH=/usr/bin:/bin").dev("--name", "kept", "--driver", "namespace")
	dev.holdcoWithInput("made-up-key-3c9e", "secret", "set", "provider", "--host", "api.example.com").ok()
	dev.holdco("profile", "apply", write(t, "scratch.yaml", "isolation: namespace\nrules: [{action: allow, net: api.example.com}]")).ok()
	dev.holdco("rule", "add", "deny", "--final", "--net", "*.example.net", "--reason", "A way out.").ok()
	k := releaseData{Key: dev.holdco("backup", "key").ok(), TokenExpires: time.Now().UTC().AddDate(0, 0, 3649), Answers: map[string][]any{},
		Token:        dev.holdco("token", "create", "--role", "viewer", "--ttl", "3650d").ok(),
		RevokedToken: dev.holdco("token", "create", "--role", "admin", "--ttl", "3650d").ok()}
	dev.holdco("token", "revoke", k.RevokedToken).ok()
	dev.runFirm(firmFile(t), 0)
	dev.runSweep(0, sweepFile(t, scriptedFirm(t, loneCEO("")), "vary: {budget: [1M, 2M]}"))
	dev.awaitArchived()
	// A firm's clock stops while it waits for a human Board, so this firm can be resumed years later.
	dev.holdco("firm", "start", firmFile(t, "harbor-light", "waiting", "mode: auto", "mode: human")).ok()
	dev.awaitInbox("waiting", "B1")
	dev.holdco("firm", "approve", "waiting", "B1").ok()
	dev.awaitInbox("waiting", "C1")
	eventually(t, "the firm is idle", func() bool {
		return !strings.Contains(dev.holdco("firm", "show", "waiting", "--json").ok(), `"working"`)
	})

	for _, line := range []string{
		"firm show harbor-light", "firm mail harbor-light", "firm steps harbor-light", "firm drive harbor-light", "firm tasks harbor-light",
		"firm requests harbor-light", "firm manifest harbor-light", "firm turns harbor-light ines", "firm transcript harbor-light ines",
		"events --firm harbor-light", "firm mail waiting", "firm steps waiting", "firm inbox waiting",
		"sweep report trial", "sweep runs trial", "secret list", "profile list", "rule list --final", "token list",
	} {
		k.Answers[line+" --json"] = dev.outputOf(line + " --json")
	}
	const pack = "firm drive harbor-light board/pack.md"
	k.Answers[pack] = dev.outputOf(pack)
	dev.holdco("backup", "save", filepath.Join(scratch, "backup")).ok()
	dev.stop()
	destroySandboxes(t, dev.dir) // A restart of the machine would do the same.

	text, err := json.Marshal(k)
	check(t, err)
	write(t, filepath.Join(absolute(t, to), "kept.json"), string(text)+"\n")
	for file, dir := range map[string]string{"data.tar.gz": dev.dir, "backup.tar.gz": scratch} {
		dev.run("", "tar", "-czf", filepath.Join(to, file), "--owner=0", "--group=0", "--numeric-owner", "-C", dir, ".").ok()
		// The stored files must hold no path of this machine. Searching for the test's name finds any of its temporary folders.
		for _, place := range []string{t.Name(), absolute(t, ".."), "/sys/fs/cgroup"} {
			if found := dev.run("", "grep", "-rlF", place, dir, filepath.Join(to, "kept.json")); found.status != 1 {
				t.Errorf("a path of this machine, with %s, is in:\n%s%s", place, found.stdout, found.stderr)
			}
		}
	}
}
