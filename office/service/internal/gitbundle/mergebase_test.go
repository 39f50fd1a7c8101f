package gitbundle

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The commits' times are random, as a worker could forge them.
func TestMergeBasesAgreeWithGit(t *testing.T) {
	const commits = 30
	w, random := newWorkTree(t), rand.New(rand.NewPCG(3, 4))
	var script strings.Builder
	for n := 1; n <= commits; n++ {
		fmt.Fprintf(&script, "commit refs/heads/c%d\nmark :%[1]d\ncommitter A <a@firm.example> %d +0000\ndata 0\n", n, 1_700_000_000+random.IntN(1000))
		if n > 2 { // The first two commits are unrelated.
			fmt.Fprintf(&script, "from :%d\n", max(1, n-1-random.IntN(4)))
			if random.IntN(2) == 0 {
				fmt.Fprintf(&script, "merge :%d\n", max(1, n-1-random.IntN(7)))
			}
		}
		fmt.Fprintf(&script, "M 644 inline f%d\ndata 2\nx\n\n", n)
	}
	w.sh("git fast-import --quiet <<END\n" + script.String() + "END")
	ids, r := strings.Fields(w.sh(fmt.Sprintf("git rev-parse $(seq -f c%%g %d)", commits))), w.read()
	seen := map[int]int{}
	for range 80 {
		base, head := ids[random.IntN(commits)], ids[random.IntN(commits)]
		bases := strings.Fields(w.sh("git merge-base --all " + base + " " + head + " || true"))
		seen[min(len(bases), 2)]++
		diff, err := r.DiffSince(base, head)
		if err != nil || diff.GetIncomplete() != (len(bases) > 1) || !slices.Contains(bases, diff.GetFrom()) && len(bases)+len(diff.GetFrom()) > 0 {
			t.Fatalf("git's merge bases are %v, and the diff is %v, with the error %v", bases, diff, err)
		}
		list := "git ls-tree --name-only " + head
		if len(bases) > 0 {
			list = "git diff --no-renames --name-only " + diff.GetFrom() + " " + head
		}
		var paths []string
		for _, f := range diff.GetFiles() {
			paths = append(paths, f.GetPath())
		}
		if want := strings.Fields(w.sh(list)); !slices.Equal(paths, want) {
			t.Errorf("the files are %v, want %v", paths, want)
		}
	}
	if len(seen) != 3 {
		t.Errorf("the pairs, by their number of merge bases, are only %v", seen)
	}

	absent := strings.Repeat("1", 40)
	if diff, _ := r.DiffSince("", ids[0]); diff.GetIncomplete() || len(diff.GetFiles()) != 1 {
		t.Errorf("with no base, the diff is %v", diff)
	}
	if diff, _ := r.DiffSince(absent, ids[0]); !diff.GetIncomplete() {
		t.Errorf("with a base that can't be read, the diff is %v", diff)
	}
	if _, err := r.DiffSince(ids[0], absent); !errors.Is(err, ErrNoCommit) {
		t.Errorf("a head that can't be read gives %v", err)
	}
}
