package gitserver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"holdco/internal/channel"
	"holdco/office/host/internal/spool"
)

// repoDir is the bare repository, in the sandbox's workspace.
const repoDir = "repo.git"

// gitEnv makes git ignore the image's configuration, and pins the defaults that differ between versions of git.
var gitEnv = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_DEFAULT_HASH=sha1", "GIT_DEFAULT_REF_FORMAT=files", "LC_ALL=C",
}

var gitCommand = []string{
	"git", "--git-dir=" + repoDir,
	"-c", "transfer.hideRefs=" + orderPrefix,
	"-c", "receive.fsckObjects=true",
	"-c", "receive.autogc=false",
	"-c", "gc.auto=0",
	"-c", "maintenance.auto=false",
	// Keep each push as one pack. Unpacked objects would take a disk block each, so a small push could fill the disk.
	"-c", "transfer.unpackLimit=1",
	"-c", "pack.threads=1",
}

// repository runs git in the sandbox. That git parses workers' packs and may be compromised, so its output is limited and
// checked.
type repository struct{ guest *channel.Client }

// ref is a git ref and the object that it names.
type ref struct{ name, id string }

// exitError is the error of a program that ran in the sandbox and failed.
type exitError channel.ExitError

func (e *exitError) Error() string {
	const notFound = 127
	if e.Status == notFound {
		return fmt.Sprintf("a program is missing (%q); the firm's image needs git, sh and coreutils", e.Stderr)
	}
	return fmt.Sprintf("git ended with status %d: %q", e.Status, e.Stderr)
}

func (r repository) run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	err := r.guest.RunChecked(ctx, channel.Command{Args: args, Env: gitEnv, Stdin: in, Stdout: out})
	if exit, ok := errors.AsType[*channel.ExitError](err); ok {
		return &exitError{Status: exit.Status, Stderr: exit.Stderr[:min(len(exit.Stderr), 500)]}
	}
	return err
}

func (r repository) git(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	return r.run(ctx, in, out, slices.Concat(gitCommand, args)...)
}

// output returns what a git command prints. It fails if that is over 4 MiB, so it is for lists of refs or commits, not for packs.
func (r repository) output(ctx context.Context, in io.Reader, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := r.git(ctx, in, spool.Limit(&out, 4<<20), args...)
	return out.Bytes(), err
}

func (r repository) create(ctx context.Context, restore io.Reader) error {
	const script = `rm -rf "$0" && git init -q --bare --template= "$0" && git --git-dir="$0" symbolic-ref HEAD "$1"`
	if err := r.run(ctx, nil, nil, "sh", "-c", script, repoDir, mainBranch); err != nil || restore == nil {
		return err
	}
	bundle := bufio.NewReader(restore)
	// An empty bundle stands for a repository with no refs. Compare with ==, because a wrapped EOF means that the download failed.
	if _, err := bundle.Peek(1); err == io.EOF {
		return nil
	} else if err != nil {
		return err
	}
	// The bundle is written to a file first, because only newer versions of git can read it from a pipe.
	const fetch = `cat >"$0" && "$@" fetch -q "$0" 'refs/*:refs/*' && rm "$0"`
	return r.run(ctx, bundle, nil, slices.Concat([]string{"sh", "-c", fetch, repoDir + "/restore.bundle"}, gitCommand)...)
}

// refs lists every ref, with numbers in names sorted as numbers.
func (r repository) refs(ctx context.Context) ([]ref, error) {
	out, err := r.output(ctx, nil, "for-each-ref", "--sort=version:refname", "--format=%(objectname) %(refname)")
	if err != nil {
		return nil, err
	}
	var refs []ref
	for line := range strings.Lines(string(out)) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if !objectID.MatchString(id) || !strings.HasPrefix(name, "refs/") {
			return nil, fmt.Errorf("git listed the ref %.100q", line)
		}
		refs = append(refs, ref{name, id})
	}
	return refs, nil
}

// setRefs replaces every ref. It writes git's packed-refs file itself, because update-ref fails on the locks that a killed git
// leaves, and can't replace the ref a with a/b.
func (r repository) setRefs(ctx context.Context, refs []ref) error {
	var packed bytes.Buffer
	for _, ref := range refs {
		fmt.Fprintln(&packed, ref.id, ref.name)
	}
	const script = `cd "$0" && cat >packed-refs.new && mv packed-refs.new packed-refs && rm -rf refs/* ./*.lock`
	return r.run(ctx, &packed, nil, "sh", "-c", script, repoDir)
}

// resolve returns the object that a revision names, or "" if there is none.
func (r repository) resolve(ctx context.Context, revision string) (string, error) {
	out, err := r.output(ctx, nil, "rev-parse", "--quiet", "--verify", revision)
	if exit, ok := errors.AsType[*exitError](err); ok && exit.Status == 1 {
		return "", nil
	}
	id := strings.TrimSpace(string(out))
	if err == nil && !objectID.MatchString(id) {
		err = fmt.Errorf("git resolved %s to %.100q", revision, id)
	}
	return id, err
}
