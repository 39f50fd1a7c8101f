package gitserver

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/office"
	"holdco/office/host/internal/spool"
)

// plainGuest stands in for a sandbox: it runs commands in a folder, behind a real channel.
type plainGuest struct {
	channel.Guest
	dir string
}

func (g plainGuest) Run(ctx context.Context, c channel.Command) (int, error) {
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env = g.dir, slices.Concat(c.Env, []string{"PATH=" + os.Getenv("PATH")})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func plainSandbox(t *testing.T) *channel.Client {
	t.Helper()
	host, guest := net.Pipe()
	server := &channel.Server{Guest: plainGuest{dir: t.TempDir()}}
	go server.Serve(guest) //nolint:errcheck // If Serve fails, Connect fails below.
	client, err := channel.Connect(t.Context(), host)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// released is a release as fakeOffice received it, with the files of its zip unpacked.
type released struct {
	tag, commit, problem string
	files                map[string]string
	authors              []string
}

// fakeOffice is an Office that remembers the calls that it gets.
type fakeOffice struct {
	releases chan released

	mu       sync.Mutex
	levels   map[string]string
	bundle   []byte
	pushes   []string
	refusals []string
	// authors is what the last push of the default branch said of it.
	authors []string
	// before, if set, runs at the start of each call and gets the method's name. The call fails with its error.
	before func(call string) error
}

func (l *fakeOffice) with(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *fakeOffice) grant(worker, level string) { l.with(func() { l.levels[worker] = level }) }

func (l *fakeOffice) on(call string, do func() error) {
	l.with(func() {
		l.before = func(called string) error {
			if called != call {
				return nil
			}
			return do()
		}
	})
}

func (l *fakeOffice) begin(call string) error {
	var before func(string) error
	if l.with(func() { before = l.before }); before == nil {
		return nil
	}
	return before(call)
}

func (l *fakeOffice) Authorize(_ context.Context, worker, password string) (level string, err error) {
	if password != worker+"-password" {
		return "", ErrWrongPassword
	}
	err = l.begin("Authorize")
	l.with(func() { level = l.levels[worker] })
	return level, err
}

func (l *fakeOffice) Pushed(_ context.Context, push office.Pushed, bundle io.ReadSeeker) error {
	data, err := io.ReadAll(bundle)
	if err := errors.Join(err, l.begin("Pushed")); err != nil {
		return err
	}
	worker := push.Worker
	for _, ref := range push.Refs {
		worker += " " + ref.Name
		if ref.Name == mainBranch {
			l.with(func() { l.authors = ref.Authors })
		}
	}
	l.with(func() { l.bundle, l.pushes = data, append(l.pushes, worker) })
	return l.begin("the answer to Pushed")
}

func (l *fakeOffice) Bundle(context.Context) (*api.Blob, error) {
	return &api.Blob{}, l.begin("Bundle")
}

func (l *fakeOffice) Download(_ context.Context, _ *api.Blob, use func(io.Reader) error) error {
	var bundle []byte
	l.with(func() { bundle = l.bundle })
	return use(bytes.NewReader(bundle))
}

func (l *fakeOffice) PushRefused(_ context.Context, push office.PushRefused) {
	l.with(func() { l.refusals = append(l.refusals, push.Worker+": "+push.Reason) })
}

func (l *fakeOffice) Released(_ context.Context, r office.Released, archive *spool.File) error {
	if err := l.begin("Released"); err != nil {
		return err
	}
	got := released{tag: r.Tag, commit: r.Commit, problem: r.Problem, authors: r.Authors}
	if archive != nil {
		data, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		if got.files, err = unzip(data); err != nil {
			return err
		}
	}
	l.releases <- got
	return nil
}

func unzip(data []byte) (map[string]string, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, file := range archive.File {
		r, err := file.Open()
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(r)
		if err != nil {
			return nil, err
		}
		files[file.Name] = string(content)
	}
	return files, nil
}

// firm is the test rig: one git server, with its sandbox and its fake office.
type firm struct {
	*fakeOffice
	t     *testing.T
	guest *channel.Client
	git   *Git
}

func newFirm(t *testing.T) *firm {
	t.Parallel()
	return openFirm(t, plainSandbox(t), nil)
}

func openFirm(t *testing.T, guest *channel.Client, restore io.Reader) *firm {
	t.Helper()
	f := &firm{fakeOffice: &fakeOffice{levels: map[string]string{}, releases: make(chan released, 100)}, t: t, guest: guest}
	var err error
	f.git, err = Open(t.Context(), guest, f.fakeOffice, Settings{ReleaseFolder: SiteFolder}, restore)
	must(t, err)
	return f
}

// reopenElsewhere restores the last stored bundle in a new sandbox, as after a move to another host.
func (f *firm) reopenElsewhere() *firm {
	f.t.Helper()
	var bundle []byte
	f.with(func() { bundle = f.bundle })
	return openFirm(f.t, plainSandbox(f.t), bytes.NewReader(bundle))
}

// reports returns the pushes and the refusals that the office has been told of, one on each line.
func (f *firm) reports() (pushes, refusals string) {
	f.with(func() { pushes, refusals = strings.Join(f.pushes, "\n"), strings.Join(f.refusals, "\n") })
	return pushes, refusals
}

// release returns the one release that was reported since the last call.
func (f *firm) release() released {
	f.t.Helper()
	if n := len(f.releases); n != 1 {
		f.t.Fatalf("%d releases were reported, want 1", n)
	}
	return <-f.releases
}

// clone is a worker's git clone. Each has its own listener for the git server, since a worker is identified by its connection.
type clone struct {
	t                    *testing.T
	dir, address, remote string
}

func (f *firm) hire(worker, level string) *clone {
	f.t.Helper()
	f.grant(worker, level)
	d := &clone{t: f.t, dir: f.t.TempDir()}
	link, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := link.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { f.git.Serve(f.t.Context(), conn, worker) })
		}
	})
	f.t.Cleanup(func() { link.Close(); serving.Wait() })
	d.address = link.Addr().String()
	d.remote = fmt.Sprintf("http://%s:%[1]s-password@%s%s", worker, d.address, Path)
	d.ok("git init -q --template= && git symbolic-ref HEAD refs/heads/main && git remote add origin $GIT_URL")
	return d
}

func (d *clone) shell(script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = d.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + d.dir, "GIT_URL=" + d.remote, "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=W", "GIT_AUTHOR_EMAIL=w@example.com", "GIT_COMMITTER_NAME=W", "GIT_COMMITTER_EMAIL=w@example.com",
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (d *clone) ok(script string) string {
	d.t.Helper()
	out, err := d.shell(script)
	if err != nil {
		d.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

func (d *clone) fails(script string, saying ...string) string {
	d.t.Helper()
	out, err := d.shell(script)
	if err == nil {
		d.t.Fatalf("%s succeeded:\n%s", script, out)
	}
	contains(d.t, out, saying...)
	return out
}

// commit writes one file, commits it, and returns the commit's id.
func (d *clone) commit(name, content string) string {
	d.t.Helper()
	path := filepath.Join(d.dir, name)
	must(d.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(d.t, os.WriteFile(path, []byte(content), 0o644))
	return d.ok("git add -A && git commit -qm change && git rev-parse HEAD")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got:\n%v\nwant:\n%v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	return conn
}
