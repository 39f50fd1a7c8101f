// Package gitimport runs in the holdco command, and turns a user's git repository, bundle or plain folder into the bundle that a firm
// starts from. It never writes to the source. Git does its work in a scratch repository, so the user's hooks don't run, their settings
// don't change the result, and nothing is fetched from a network.
package gitimport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"holdco/internal/yamlfile"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// Repo is a repository that is ready to be uploaded.
type Repo struct {
	// Bundle reads a temporary file that has no name, so nothing is left when the process ends.
	Bundle *io.SectionReader
	// Commit is the id of main, and RefsDigest is the gitrefs.Digest of the bundle's refs.
	Commit, RefsDigest string
	// Files holds the paths of main's files, with slashes.
	Files map[string]bool
	// Release is the newest release tag, or "". ReleaseTree lists what that tag has in its top folder and one level below.
	Release     string
	ReleaseTree []string
	// Notes tell the user what the source has and the firm won't get, each in a full sentence.
	Notes []string
}

// importer holds the state of one Import.
type importer struct {
	Repo
	// scratch is the path of the scratch repository.
	scratch string
	// refs are those that the bundle will have.
	refs []gitrefs.Ref
}

// Import bundles the repository, bundle or plain folder at path. Its errors give the cause and the fix.
func Import(path string) (*Repo, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no such file or folder; a path is relative to the file that has it")
	} else if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("git"); err != nil {
		return nil, errors.New("reading it takes the program git, which is not on PATH; install git")
	}
	scratch, err := os.MkdirTemp("", "holdco-repo-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	m := &importer{}
	if m.scratch, err = filepath.Abs(scratch); err != nil {
		return nil, err
	}
	if _, err := m.git(nil, "init", "-q", "--bare", "--template="); err != nil {
		return nil, err
	}
	if err := m.read(path); err != nil {
		return nil, err
	}
	for _, step := range []func() error{m.orderReleases, m.writeBundle, m.listFiles} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return &m.Repo, nil
}

// read makes the source's objects available in the scratch repository, and sets m.Commit and m.refs. A folder that only lies inside
// some repository is a plain folder.
func (m *importer) read(path string) error {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(path, name))
		return err == nil
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return m.readBundle(path)
	case !info.IsDir():
		return errors.New("it is neither a folder nor a regular file; name a git repository, a bundle or a plain folder")
	case has(".git"):
		return m.readRepository(filepath.Join(path, ".git"), path)
	case has("HEAD") && has("objects") && (has("refs") || has("packed-refs")):
		return m.readRepository(path, "")
	}
	return m.readFolder(path)
}

func (m *importer) writeBundle() error {
	if err := m.setRefs(m.refs); err != nil {
		return err
	}
	file, err := os.CreateTemp(m.scratch, "bundle") // The open file outlives its name, which goes with the scratch repository.
	if err != nil {
		return err
	}
	out := &limitedWriter{w: file}
	// With the bitmaps of the user's repository, git would put the newest commits last, and servers read a bundle from its start.
	err = run(m.command(nil, "-c", "pack.useBitmaps=false", "bundle", "create", "-", "--all"), out)
	switch {
	case out.size > spec.MaxRepoSize:
		err = fmt.Errorf("it packs to more than the limit of %d MiB; leave out large files, or old history with `git clone --depth 100`", spec.MaxRepoSize>>20)
	case err != nil:
		err = fmt.Errorf("its history can't be packed (%w); if it is a partial clone, or was bundled from a shallow one, name an ordinary clone", err)
	}
	if err != nil {
		file.Close()
		return err
	}
	m.Bundle, m.RefsDigest = io.NewSectionReader(file, 0, out.size), gitrefs.Digest(m.refs)
	return nil
}

// limitedWriter counts bytes, and fails once there are more than a bundle may have.
type limitedWriter struct {
	w    io.Writer
	size int64
}

func (l *limitedWriter) Write(p []byte) (int, error) {
	if l.size += int64(len(p)); l.size > spec.MaxRepoSize {
		return 0, io.ErrShortWrite
	}
	return l.w.Write(p)
}

// listFiles lists the files of main and of the newest release, and notes those of main whose content is kept outside the repository.
func (m *importer) listFiles() error {
	listing, err := m.git(nil, "ls-tree", "-r", "-z", m.Commit)
	if err != nil {
		return err
	}
	m.Files = map[string]bool{}
	var submodules []string
	for _, entry := range splitAtNUL(listing) {
		mode, path, _ := strings.Cut(entry, "\t")
		m.Files[path] = true
		if strings.HasPrefix(mode, "160000") {
			submodules = append(submodules, path)
		}
	}
	m.note("Submodules are empty folders in the firm", submodules)
	// git grep fails when nothing matches.
	pointers, _ := m.git(nil, "grep", "-I", "-l", "-z", `^version https://git-lfs\.github\.com/spec/v1$`, m.Commit)
	m.note("Files in Git LFS are only pointers in the firm", lists.Map(splitAtNUL(pointers), func(name string) string { return strings.TrimPrefix(name, m.Commit+":") }))
	if m.Release != "" {
		listing, err = m.git(nil, "ls-tree", "-r", "-t", "-z", "--name-only", gitrefs.Tags+m.Release)
		m.ReleaseTree = lists.Filter(splitAtNUL(listing), func(path string) bool { return strings.Count(path, "/") <= 1 })
	}
	return err
}

// note adds a note that ends in a few of the names, unless there are none.
func (m *importer) note(text string, names []string) {
	const shown = 5
	if len(names) == 0 {
		return
	}
	text += ": " + strings.Join(lists.Map(names[:min(len(names), shown)], yamlfile.Quote), ", ")
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	m.Notes = append(m.Notes, text+".")
}

// setRefs replaces the scratch repository's refs. A packed-refs file keeps apart names that differ only in case, on any file system.
func (m *importer) setRefs(refs []gitrefs.Ref) error {
	var packed bytes.Buffer
	for _, ref := range refs {
		fmt.Fprintln(&packed, ref.ID, ref.Name)
	}
	if err := m.write("HEAD", "ref: "+gitrefs.Main+"\n"); err != nil {
		return err
	}
	return m.write("packed-refs", packed.String())
}

// write writes a file of the scratch repository.
func (m *importer) write(name, content string) error {
	return os.WriteFile(filepath.Join(m.scratch, name), []byte(content), 0o600)
}

// gitEnv shuts out the user's settings, ignore files and attribute files, and the network.
var gitEnv = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1", "HOME=/dev/null", "XDG_CONFIG_HOME=/dev/null", "LC_ALL=C",
	"GIT_DEFAULT_HASH=sha1", "GIT_DEFAULT_REF_FORMAT=files", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0",
}

// gitIn returns a git command for the repository at gitDir.
func gitIn(gitDir string, args ...string) *exec.Cmd {
	cmd := exec.Command("git", slices.Concat([]string{"--git-dir=" + gitDir, "-c", "core.ignoreCase=false"}, args)...)
	cmd.Env = append(lists.Filter(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "GIT_") }), gitEnv...)
	return cmd
}

// command returns a git command for the scratch repository. in may be nil.
func (m *importer) command(in io.Reader, args ...string) *exec.Cmd {
	cmd := gitIn(m.scratch, args...)
	cmd.Stdin = in
	return cmd
}

func (m *importer) git(in io.Reader, args ...string) (string, error) {
	return output(m.command(in, args...))
}

// output returns what a command prints, without the last line break.
func output(cmd *exec.Cmd) (string, error) {
	var out strings.Builder
	err := run(cmd, &out)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func run(cmd *exec.Cmd, out io.Writer) error {
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = out, &stderr
	if err := cmd.Run(); err != nil {
		reason, _, _ := strings.Cut(stderr.String(), "\n")
		return fmt.Errorf("git says %.300q, with %w", reason, err)
	}
	return nil
}

func splitAtNUL(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

func splitLines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
