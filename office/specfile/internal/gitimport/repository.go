package gitimport

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
	"holdco/office/internal/gitrefs"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// source is what a repository or a bundle says of itself.
type source struct {
	refs []gitrefs.Ref
	// head is the id that HEAD leads to, or "".
	head string
	// shallow lists the commits whose parents are absent.
	shallow []string
}

var errSHA256 = errors.New("its objects have SHA-256 ids, and a firm's have SHA-1 ids; convert it with git fast-export and git fast-import")

// readRepository borrows the objects of the repository at gitDir. workTree is empty for a bare repository. The commands that it runs
// in the user's repository only read refs, so they start no hook, filter or monitor.
func (m *importer) readRepository(gitDir, workTree string) error {
	ask := func(args ...string) (string, error) { return output(gitIn(gitDir, args...)) }
	paths := map[string]string{}
	for _, name := range []string{"objects", "shallow", "index"} {
		path, err := ask("rev-parse", "--git-path", name)
		if err == nil {
			paths[name], err = filepath.Abs(path)
		}
		if err != nil {
			return fmt.Errorf("it looks like a git repository, but can't be read (%w); mend it, or name a copy of its files", err)
		}
	}
	if err := m.write("objects/info/alternates", paths["objects"]+"\n"); err != nil {
		return err
	}
	listing, err := ask("for-each-ref", "--format=%(objectname) %(refname)", gitrefs.Branches, gitrefs.Tags)
	if err != nil {
		return fmt.Errorf("its refs can't be read (%w); mend it, or clone it again", err)
	}
	shallow, err := os.ReadFile(paths["shallow"])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s := source{refs: parseRefs(listing), shallow: strings.Fields(string(shallow))}
	s.head, _ = ask("rev-parse", "--quiet", "--verify", "HEAD") // This fails if HEAD names a branch that doesn't exist.
	_, err = ask("symbolic-ref", "--quiet", "HEAD")
	if err := m.chooseRefs(s, err != nil); err != nil || workTree == "" {
		return err
	}
	m.noteUncommitted(workTree, paths["index"])
	return nil
}

func parseRefs(listing string) []gitrefs.Ref {
	return lists.Map(splitLines(listing), func(line string) gitrefs.Ref {
		id, name, _ := strings.Cut(line, " ")
		return gitrefs.Ref{Name: name, ID: id}
	})
}

// readBundle unpacks a bundle that holds a whole history, or one that Holdco made.
func (m *importer) readBundle(path string) error {
	listing, err := m.git(nil, "bundle", "list-heads", path)
	if err != nil {
		return fmt.Errorf("it is a file, but not a git bundle (%w); name a repository or a folder, and unpack an archive first", err)
	}
	s := source{refs: parseRefs(listing)}
	for _, ref := range s.refs {
		switch {
		case len(ref.ID) > 40:
			return errSHA256
		case ref.Name == "HEAD":
			s.head = ref.ID
		case strings.HasPrefix(ref.Name, gitrefs.Shallow):
			s.shallow = append(s.shallow, ref.ID)
		}
	}
	if _, err := m.git(nil, "bundle", "unbundle", path); err != nil {
		return fmt.Errorf("the bundle is damaged, or builds on commits that it doesn't hold (%w); make it again with `git bundle create FILE --all`", err)
	}
	return m.chooseRefs(s, false)
}

// chooseRefs sets main, the tags, and the refs that say where a shallow history ends. detached says that HEAD names no branch.
func (m *importer) chooseRefs(s source, detached bool) (err error) {
	if s.head == "" {
		if s.head, err = guessDefault(s.refs); err != nil {
			return err
		}
	}
	if len(s.head) > 40 {
		return errSHA256
	}
	if len(s.shallow) > 0 {
		if err := m.write("shallow", strings.Join(s.shallow, "\n")+"\n"); err != nil {
			return err
		}
	}
	if m.Commit, err = m.git(nil, "rev-parse", "--verify", s.head+"^{commit}"); err != nil {
		return fmt.Errorf("the commit of its default branch can't be read (%w); clone it again", err)
	}
	tags := lists.Filter(s.refs, func(ref gitrefs.Ref) bool { return strings.HasPrefix(ref.Name, gitrefs.Tags) })
	if detached {
		if tags, err = m.tagsInHistory(tags); err != nil {
			return err
		}
	}
	if len(tags) > spec.MaxRepoTags {
		return fmt.Errorf("it has %d tags, and the limit is %d; delete some in a copy, or make one with `git clone --no-tags`", len(tags), spec.MaxRepoTags)
	}
	for _, tag := range tags {
		if !gitrefs.ValidName(tag.Name) {
			return fmt.Errorf("the name %s is not UTF-8 of at most %d bytes; rename that tag", yamlfile.Quote(tag.Name), gitrefs.MaxName)
		}
	}
	m.refs = append([]gitrefs.Ref{{Name: gitrefs.Main, ID: m.Commit}}, tags...)
	if err := m.setRefs(m.refs); err != nil || len(s.shallow) == 0 {
		return err
	}
	// Only the ends of what is taken are listed, or else a shallow branch that stays out would come in after all.
	roots, err := m.git(nil, "rev-list", "--max-parents=0", "--all")
	for _, id := range splitLines(roots) {
		if slices.Contains(s.shallow, id) {
			m.refs = append(m.refs, gitrefs.Ref{Name: gitrefs.Shallow + id, ID: id})
		}
	}
	return err
}

// guessDefault returns the id of the default branch, for a source whose HEAD leads nowhere.
func guessDefault(refs []gitrefs.Ref) (string, error) {
	branches := lists.Filter(refs, func(ref gitrefs.Ref) bool { return strings.HasPrefix(ref.Name, gitrefs.Branches) })
	named := func(name string) string {
		return lists.Find(branches, func(ref gitrefs.Ref) bool { return ref.Name == gitrefs.Branches+name }).ID
	}
	switch id := cmp.Or(named("main"), named("master")); {
	case id != "":
		return id, nil
	case len(branches) == 1:
		return branches[0].ID, nil
	case len(branches) == 0:
		return "", errors.New("it has no branch with a commit; commit its files, or leave the key out for an empty repository")
	}
	return "", errors.New("it has several branches, and no HEAD that says which is the default; name a clone that has that branch checked out")
}

// tagsInHistory returns the tags that lead into main's history. A user who checks out an old commit means the repository as it was
// then, and later tags would show workers its future, and put that in production.
func (m *importer) tagsInHistory(tags []gitrefs.Ref) ([]gitrefs.Ref, error) {
	if err := m.setRefs(tags); err != nil {
		return nil, err
	}
	listing, err := m.git(nil, "for-each-ref", "--format=%(refname)", "--no-merged", m.Commit)
	outside := map[string]bool{}
	for _, name := range splitLines(listing) {
		outside[name] = true
	}
	m.note("HEAD is detached, so tags that are not in its history are left out", lists.Map(splitLines(listing), shortTag))
	return lists.Filter(tags, func(tag gitrefs.Ref) bool { return !outside[tag.Name] }), err
}

func shortTag(name string) string { return strings.TrimPrefix(name, gitrefs.Tags) }

var numberedRelease = lazyre.New(`^` + gitrefs.Tags + gitrefs.ReleasePrefix + `v?[0-9]+([._-][0-9]+)*$`)

// orderReleases records the order of the release tags. That is the order of their numbers if all are numbered, since a rollback tags
// an old commit with a new number. Otherwise it is the order of their dates.
func (m *importer) orderReleases() error {
	list := func(order ...string) ([]gitrefs.Ref, error) {
		pattern := gitrefs.Tags + gitrefs.ReleasePrefix
		listing, err := m.git(nil, slices.Concat([]string{"for-each-ref", "--format=%(objectname) %(refname)"}, order, []string{pattern + "*", pattern + "*/**"})...)
		return parseRefs(listing), err
	}
	tags, err := list("--sort=version:refname")
	if slices.ContainsFunc(tags, func(tag gitrefs.Ref) bool { return !numberedRelease.MatchString(tag.Name) }) {
		tags, err = list("--sort=version:refname", "--sort=creatordate") // The last key comes first.
	}
	for i, tag := range tags {
		m.Release = shortTag(tag.Name)
		m.refs = append(m.refs, gitrefs.Ref{Name: gitrefs.Order(i, m.Release), ID: tag.ID})
	}
	return err
}

// copyIndex keeps the index's time, by which git knows to read a file that changed in the second in which it was added.
func (m *importer) copyIndex(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := m.write("index", string(content)); err != nil {
		return err
	}
	return os.Chtimes(filepath.Join(m.scratch, "index"), info.ModTime(), info.ModTime())
}

// noteUncommitted notes how a work tree differs from its commit. It asks the scratch repository, with a copy of the user's index, since
// git status in the user's own repository would start the filters and monitors that its settings name.
func (m *importer) noteUncommitted(workTree, index string) {
	const text = "The firm gets the last commit, and not the uncommitted changes"
	err := m.copyIndex(index)
	var listing string
	if err == nil {
		cmd := m.command(nil, "--work-tree="+workTree, "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
		cmd.Dir = workTree
		listing, err = output(cmd)
	}
	if err != nil {
		m.Notes = append(m.Notes, text+", if there are any.")
		return
	}
	m.note(text+" to", lists.Map(splitAtNUL(listing), func(entry string) string { return entry[len("XY "):] }))
}
