package gitbundle

import (
	"container/heap"
	"slices"

	"holdco/api"
)

// DiffSince returns what head has changed since it left the history of base, as `git diff BASE...HEAD` does. If base is empty, or
// shares no history with head, every file is new.
//
// The diff is marked incomplete if the two have several merge bases. A merge then starts from a blend of those, and may change
// what a comparison with any one of them doesn't show.
func (r *Repository) DiffSince(base, head string) (*api.Diff, error) {
	defer r.begin()()
	c, tree := r.commit(head)
	if c == nil {
		return nil, ErrNoCommit
	}
	h := &history{Repository: r, commits: map[string]*ancestor{}}
	var bases []*ancestor
	if base != "" {
		bases = h.mergeBases(base, c.GetId())
	}
	d, before := &differ{Repository: r, diff: &api.Diff{Commit: c, Incomplete: h.unread || len(bases) > 1}}, ""
	if len(bases) > 0 {
		d.diff.From, before = bases[0].id, bases[0].tree
	}
	d.trees("", before, tree, 0)
	return d.diff, nil
}

// These marks say from where a commit has been reached.
const (
	fromBase = 1 << iota
	fromHead
	// fromCommon marks an ancestor of a common commit. It is common too, but is no merge base.
	fromCommon
)

type ancestor struct {
	id, tree string
	parents  []string
	time     int64
	marks    int
	queued   bool
}

// history holds the commits that a search for merge bases has read.
type history struct {
	*Repository
	commits map[string]*ancestor
	queue   newestFirst
	// live counts the commits in the queue that lack fromCommon.
	live int
	// unread is set if a commit, or some of a commit's parents, could not be read.
	unread bool
}

// mergeBases returns the common ancestors of two commits that are no ancestor of another common one, the newest first. Workers
// choose commits' times, so these decide only the order of the search, and not its result.
func (h *history) mergeBases(base, head string) (bases []*ancestor) {
	h.mark(base, fromBase)
	h.mark(head, fromHead)
	// A sole candidate is right as soon as nothing live is left. Several may be ancestors of each other by a longer path.
	for len(h.queue) > 0 && (h.live > 0 || len(bases) > 1) {
		c := heap.Pop(&h.queue).(*ancestor)
		c.queued = false
		marks := c.marks
		if marks&fromCommon == 0 {
			h.live--
		}
		if marks == fromBase|fromHead {
			bases = append(bases, c)
			marks |= fromCommon
		}
		for _, parent := range c.parents {
			h.mark(parent, marks)
		}
	}
	return slices.DeleteFunc(bases, isBehindCommon)
}

func isBehindCommon(c *ancestor) bool { return c.marks&fromCommon != 0 }

// mark adds marks to a commit, and queues it if any of them is new.
func (h *history) mark(id string, marks int) {
	c := h.commits[id]
	if c == nil {
		commit, tree := h.commit(id)
		if commit == nil {
			h.unread = true
			return
		}
		c = &ancestor{id: id, tree: tree, parents: commit.GetParents(), time: commit.GetTime().GetSeconds()}
		h.commits[id], h.unread = c, h.unread || len(c.parents) == maxParents
	}
	if c.marks&marks == marks {
		return
	}
	if c.queued && !isBehindCommon(c) {
		h.live--
	}
	c.marks |= marks
	if !isBehindCommon(c) {
		h.live++
	}
	if !c.queued {
		c.queued = true
		heap.Push(&h.queue, c)
	}
}

// newestFirst is a heap of commits.
type newestFirst []*ancestor

func (q newestFirst) Len() int           { return len(q) }
func (q newestFirst) Less(i, j int) bool { return q[i].time > q[j].time }
func (q newestFirst) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *newestFirst) Push(c any)        { *q = append(*q, c.(*ancestor)) }

func (q *newestFirst) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
