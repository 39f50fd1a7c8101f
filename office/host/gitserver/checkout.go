package gitserver

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"holdco/office/host/internal/spool"
	"holdco/office/site"
)

// This file works out which files a checkout of a commit shows in a folder. It follows links as a file system would, but only inside
// the commit.

const (
	// maxTreeListing limits the bytes that list a commit's files, and those of its links' targets. That is room for some 200,000 files.
	maxTreeListing = 32 << 20
	// maxLinkTarget and maxLinkHops are Linux's own limits.
	maxLinkTarget = 4095
	maxLinkHops   = 40
	// maxLinkSteps limits the names that are looked up to follow all of a release's links.
	maxLinkSteps = 1_000_000

	folderMode    = "040000"
	linkMode      = "120000"
	submoduleMode = "160000"
)

// treeEntry is a file, a folder, a link or a submodule of a commit.
type treeEntry struct {
	mode, id string
	// target is where a link leads, as it is written.
	target string
	// names lists what a folder holds.
	names []string
}

// checkout holds the entries of a commit by their paths. The top folder is ".".
type checkout struct {
	entries map[string]*treeEntry
	steps   int
}

// readCheckout lists a commit's files. It returns spool.ErrTooLarge if there are too many.
func (r repository) readCheckout(ctx context.Context, commit string) (*checkout, error) {
	var listing bytes.Buffer
	if err := r.git(ctx, nil, spool.Limit(&listing, maxTreeListing), "ls-tree", "-r", "-t", "-l", "-z", commit); err != nil {
		return nil, err
	}
	c := &checkout{entries: map[string]*treeEntry{".": {mode: folderMode}}}
	var links []*treeEntry
	for line := range strings.FieldsFuncSeq(listing.String(), func(r rune) bool { return r == 0 }) {
		head, name, _ := strings.Cut(line, "\t")
		fields, folder := strings.Fields(head), c.entries[path.Dir(name)]
		if len(fields) != 4 || !objectID.MatchString(fields[2]) {
			return nil, fmt.Errorf("git listed the file %.100q", line)
		} else if folder == nil || c.entries[name] != nil || path.Clean(name) != name {
			continue // No checkout can have this path.
		}
		entry := &treeEntry{mode: fields[0], id: fields[2]}
		c.entries[name], folder.names = entry, append(folder.names, path.Base(name))
		if size, _ := strconv.Atoi(fields[3]); entry.mode == linkMode && size <= maxLinkTarget {
			links = append(links, entry)
		}
	}
	return c, r.readTargets(ctx, links)
}

func (r repository) readTargets(ctx context.Context, links []*treeEntry) error {
	if len(links) == 0 {
		return nil
	}
	var ids, contents bytes.Buffer
	for _, link := range links {
		fmt.Fprintln(&ids, link.id)
	}
	if err := r.git(ctx, &ids, spool.Limit(&contents, maxTreeListing), "cat-file", "--batch=%(objectsize)"); err != nil {
		return err
	}
	in := bufio.NewReader(&contents)
	for _, link := range links {
		var size uint16
		if _, err := fmt.Fscanln(in, &size); err != nil {
			return fmt.Errorf("reading a link: %w", err)
		}
		target := make([]byte, int(size)+len("\n"))
		if _, err := io.ReadFull(in, target); err != nil {
			return fmt.Errorf("reading a link: %w", err)
		}
		link.target = string(target[:size])
	}
	return nil
}

// follow returns the path of the file, folder or submodule that a name in a folder leads to. If there is none, it returns "" and why.
func (c *checkout) follow(folder, name string) (found, why string) {
	at, rest := folder, []string{name}
	for hops := 0; len(rest) > 0; {
		step, next := rest[0], path.Join(at, rest[0])
		rest = rest[1:]
		c.steps++
		switch entry := c.entries[next]; {
		case step == ".." && at == ".", entry != nil && strings.HasPrefix(entry.target, "/"):
			return "", "a link that leads out of the repository"
		case entry == nil, c.entries[at].mode != folderMode, entry.mode == linkMode && entry.target == "":
			return "", "a link to nothing that is committed"
		case entry.mode != linkMode:
			at = next
		case hops == maxLinkHops:
			return "", "a link that leads in a circle"
		default:
			hops++
			rest = append(strings.Split(entry.target, "/"), rest...)
		}
	}
	return at, ""
}

// releasePlan says what a release is made of.
type releasePlan struct {
	// files has the name of each file in the release, and its path in the commit.
	files []struct{ name, source string }
	// sources lists the files and folders of the commit that hold them all.
	sources []string
	// omitted says of each path that the release leaves out what it is.
	omitted []string
	// seen counts the files and folders.
	seen int
}

func (p *releasePlan) omit(name, what string) {
	p.omitted = append(p.omitted, fmt.Sprintf("%.100q is %s", name, what))
}

// plan lists what a checkout shows in a folder. It returns a problem if that can't be released.
func (c *checkout) plan(folder string) (p *releasePlan, problem string) {
	source, _ := c.follow(".", folder)
	if entry := c.entries[source]; entry != nil && entry.mode == submoduleMode {
		return nil, folder + "/ is a submodule, whose files are not in the repository"
	} else if entry == nil || entry.mode != folderMode {
		return nil, "it has no " + folder + "/ folder"
	}
	p = &releasePlan{sources: []string{source}}
	if c.addFolder(p, ".", source, map[string]bool{}); p.seen > site.MaxEntries || c.steps > maxLinkSteps {
		return nil, fmt.Sprintf("in %s/, there are more than %d files and folders, or too many links to follow", folder, site.MaxEntries)
	}
	return p, ""
}

// addFolder adds the content of the commit's folder source to the release, as the folder dest. open holds the folders that are being added.
func (c *checkout) addFolder(p *releasePlan, dest, source string, open map[string]bool) {
	open[source] = true
	defer delete(open, source)
	for _, base := range c.entries[source].names {
		if p.seen++; p.seen > site.MaxEntries || c.steps > maxLinkSteps {
			return
		}
		name := path.Join(dest, base)
		found, why := c.follow(source, base)
		switch {
		case found == "":
			p.omit(name, why)
			continue
		case open[found] || found == "." || strings.HasPrefix(source, found+"/"):
			p.omit(name, "a link to a folder that it lies in")
			continue
		case !fs.ValidPath(name) || strings.Contains(name, `\`):
			p.omit(name, "a name with a backslash, or not in UTF-8")
			continue
		case c.entries[found].mode == submoduleMode:
			p.omit(name, "a submodule")
			continue
		case c.entries[found].mode == folderMode:
			c.addFolder(p, name, found, open)
		default:
			p.files = append(p.files, struct{ name, source string }{name, found})
		}
		if found != path.Join(source, base) && !strings.HasPrefix(found, p.sources[0]+"/") {
			p.sources = append(p.sources, found)
		}
	}
}
