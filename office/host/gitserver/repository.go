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
	"holdco/office/internal/gitrefs"
)

// repoDir is the bare repository, in the sandbox's workspace.
const repoDir = "repo.git"

// gitEnv makes git ignore the image's configuration, and pins the defaults that differ between versions of git.
var gitEnv = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_DEFAULT_HASH=sha1", "GIT_DEFAULT_REF_FORMAT=files", "LC_ALL=C",
}

// harmlessFlaws are mistakes that old tools have left in the histories of real projects, and that git checks out without harm.
var harmlessFlaws = []string{"zeroPaddedFilemode", "badFilemode", "badTimezone", "zeroPaddedDate", "badDate", "badDateOverflow", "badEmail", "missingEmail",
	"badName", "missingNameBeforeEmail", "missingSpaceBeforeEmail", "missingSpaceBeforeDate", "multipleAuthors", "badTagName", "missingTaggerEntry"}

// excuseFlaws returns the settings with which git receive-pack accepts harmlessFlaws.
func excuseFlaws() (settings []string) {
	for _, flaw := range harmlessFlaws {
		settings = append(settings, "-c", "receive.fsck."+flaw+"=ignore")
	}
	return settings
}

var gitCommand = []string{
	"git", "--git-dir=" + repoDir,
	// Git neither lists a hidden ref, nor lets a push change one. These settings match isPushable.
	"-c", "transfer.hideRefs=refs/", "-c", "transfer.hideRefs=!" + branchPrefix, "-c", "transfer.hideRefs=!" + tagPrefix, "-c", "transfer.hideRefs=!" + notesPrefix,
	"-c", "uploadpack.hideRefs=!" + gitrefs.Pulls,
	"-c", "receive.fsckObjects=true",
	// A worker may fetch a commit by its id, and make a partial clone, which fetches files by their ids. The sparse filter is too costly.
	"-c", "uploadpack.allowAnySHA1InWant=true", "-c", "uploadpack.allowFilter=true", "-c", "uploadpackfilter.sparse:oid.allow=false",
	// With bitmaps, git would put the newest commits at the end of a bundle, and servers read a bundle from its start.
	"-c", "repack.writeBitmaps=false",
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

// maxOutput limits what output and ids read, so they are for lists of refs or commits, and not for packs.
const maxOutput = 8 << 20

// output returns what a git command prints.
func (r repository) output(ctx context.Context, in io.Reader, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := r.git(ctx, in, spool.Limit(&out, maxOutput), args...)
	return out.Bytes(), err
}

// script returns the command that runs a script of sh, which stops at the first failure. In it, "$0" is the repository and "$@" is git.
func (repository) script(text string) []string {
	return slices.Concat([]string{"sh", "-ec", text, repoDir}, gitCommand)
}

// ids returns the object ids that a command prints.
func (r repository) ids(ctx context.Context, in io.Reader, args ...string) ([]string, error) {
	var out strings.Builder
	if err := r.run(ctx, in, spool.Limit(&out, maxOutput), args...); err != nil {
		return nil, err
	}
	ids := strings.Fields(out.String())
	for _, id := range ids {
		if !objectID.MatchString(id) {
			return nil, fmt.Errorf("git listed the object %.100q", id)
		}
	}
	return ids, nil
}

// idLines returns the refs' ids, one on each line.
func idLines(refs []ref) io.Reader {
	var lines bytes.Buffer
	for _, ref := range refs {
		fmt.Fprintln(&lines, ref.id)
	}
	return &lines
}

func (r repository) create(ctx context.Context, restore io.Reader) error {
	// The attributes override a commit's own, which could make git archive give other files than a checkout does, or hide a conflict.
	const script = `rm -rf "$0" && git init -q --bare --template= "$0" && git --git-dir="$0" symbolic-ref HEAD "$1" &&
		mkdir -p "$0/info" && echo '* -export-ignore -export-subst !merge' >"$0/info/attributes"`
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
	const fetch = `cat >"$1" && ` + gitrefs.Unbundle + ` && rm "$1"`
	return r.run(ctx, bundle, nil, "sh", "-c", fetch, "sh", repoDir+"/restore.bundle", repoDir)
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

// setState replaces every ref, HEAD and the list of shallow commits. It writes git's packed-refs file itself, because update-ref fails
// on the locks that a killed git leaves, and can't replace the ref a with a/b.
func (r repository) setState(ctx context.Context, s state) error {
	var in bytes.Buffer
	for _, id := range s.shallow {
		fmt.Fprintln(&in, id)
	}
	fmt.Fprintln(&in)
	for _, ref := range s.refs() {
		fmt.Fprintln(&in, ref.id, ref.name)
	}
	const script = `cd "$0"; while read -r id && [ -n "$id" ]; do echo "$id"; done >shallow.new; cat >packed-refs.new; printf 'ref: %s\n' "$1" >HEAD.new
		mv packed-refs.new packed-refs; rm -rf refs/* ./*.lock; mv HEAD.new HEAD
		if [ -s shallow.new ]; then mv shallow.new shallow; else rm -f shallow; fi`
	return r.run(ctx, &in, nil, "sh", "-ec", script, repoDir, s.defaultBranch)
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
