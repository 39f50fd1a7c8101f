// Package gitrefs defines the refs in the git bundle that holds a firm's repository. It is shared by the holdco command, which makes
// the first bundle, by hosts, which make one after each push, and by servers, which read them.
package gitrefs

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// These are the refs that workers see.
const (
	Branches = "refs/heads/"
	Tags     = "refs/tags/"
	Main     = Branches + "main"
	// ReleasePrefix starts the name of a tag that goes to production.
	ReleasePrefix = "release-"
)

// Pulls starts the refs of pull requests, which workers can fetch and only the office writes.
const Pulls = "refs/pull/"

// PullHead returns the ref of the commit that a pull request proposes, given the number in its id.
func PullHead(number int) string { return fmt.Sprintf("%sP%d/head", Pulls, number) }

// Holdco keeps what it must know about a repository in refs under Hidden, so that a bundle stores that too. No worker sees them.
const (
	Hidden = "refs/holdco/"
	// Under Kept, a ref that is named after its commit keeps the starting commit, and each commit that was released or reviewed, in the bundle.
	Kept = Hidden + "kept/"
	// Under Shallow, a ref that is named after its commit says that the commit's parents are absent. A bundle has no other way to say so.
	Shallow = Hidden + "shallow/"
)

// MaxName is the most bytes in the full name of a branch or a tag.
const MaxName = 200

// ValidName reports whether the full name of a branch or a tag is short enough, and is UTF-8.
func ValidName(name string) bool { return len(name) <= MaxName && utf8.ValidString(name) }

// Order returns the hidden ref which records that a release tag came at an index, from 0 for the oldest. Git keeps no such order, and
// workers control the tags' dates and names.
func Order(index int, tag string) string { return fmt.Sprintf("%s%d/%s", Hidden, index, tag) }

// Unbundle is a script for sh that brings all of the bundle "$1" into the empty bare repository "$2". Every kept commit can then be
// checked out by its id. Unlike git clone, the script also takes a bundle whose history is shallow.
const Unbundle = `while read -r id name && [ -n "$id" ]; do
	case $name in ` + Shallow + `*) echo "$id" >>"$2/shallow" ;; esac
done <"$1" &&
git --git-dir="$2" -c gc.auto=0 -c maintenance.auto=false fetch -q "$1" 'refs/*:refs/*'`

// Ref is a ref's full name and the id of the object that it names.
type Ref struct{ Name, ID string }

// maxListed limits the refs that ReadHeader keeps in memory. It is far above what a firm's repository can hold.
const maxListed = 200_000

// ReadHeader reads the refs that a bundle lists, and leaves in at the first byte of the bundle's pack.
func ReadHeader(in *bufio.Reader) (refs []Ref, err error) {
	for first := true; ; first = false {
		line, err := in.ReadSlice('\n')
		switch {
		case err != nil || first && string(line) != "# v2 git bundle\n":
			return nil, errors.New("it is not a git bundle of version 2")
		case line[0] == '-':
			return nil, errors.New("it builds on commits that it doesn't hold")
		case len(refs) == maxListed:
			return nil, fmt.Errorf("it lists more than %d refs", maxListed)
		case len(line) == 1:
			return refs, nil
		case !first:
			id, name, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
			refs = append(refs, Ref{name, id})
		}
	}
}

// Digest identifies a repository by its refs, whose ids in turn cover all of its history. It ignores their order, and HEAD.
func Digest(refs []Ref) string {
	var lines []string
	for _, ref := range refs {
		if ref.Name != "HEAD" {
			lines = append(lines, ref.ID+" "+ref.Name+"\n")
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}
