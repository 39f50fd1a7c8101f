package fsm

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Row is one stored value. Rows are shared between readers and must not be changed.
type Row struct {
	Kind    protoreflect.FullName
	Key     string
	Group   string // optional; rows of any kind that share a group can be listed and watched together
	Version uint64 // the index of the log entry that last wrote this row, or claimed it (see Tx.Claim)
	Value   proto.Message
}

// degree is the B-trees' degree. A higher one makes a tree shallower, but each write then copies larger nodes.
const degree = 16

type tree = btree.BTreeG[*Row]

// table indexes the rows by key and by group. A table that readers can see is never written to. Writers use a clone.
type table struct {
	// byKey has one tree for each kind of row, sorted by kind, so that rows of other kinds don't slow a lookup.
	byKey   []kindTree
	byGroup *tree
}

type kindTree struct {
	kind protoreflect.FullName
	*tree
	// shared is whether another table uses the same tree, which must then be cloned before a write.
	shared bool
}

// cloning serializes calls to a tree's Clone, which may run concurrently with reads but not with another Clone.
var cloning sync.Mutex

func cloneTree(t *tree) *tree {
	cloning.Lock()
	defer cloning.Unlock()
	return t.Clone()
}

func newTable() *table {
	return &table{byGroup: btree.NewG(degree, func(a, b *Row) bool {
		if order := strings.Compare(a.Group, b.Group); order != 0 {
			return order < 0
		}
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Key, b.Key)) < 0
	})}
}

// clone returns a copy-on-write copy. The two tables share each node until the copy writes to it.
func (t *table) clone() *table {
	c := &table{byKey: slices.Clone(t.byKey), byGroup: cloneTree(t.byGroup)}
	for i := range c.byKey {
		c.byKey[i].shared = true
	}
	return c
}

func (t *table) search(kind protoreflect.FullName) (at int, found bool) {
	return slices.BinarySearchFunc(t.byKey, kind, func(k kindTree, kind protoreflect.FullName) int { return strings.Compare(string(k.kind), string(kind)) })
}

func (t *table) writable(kind protoreflect.FullName) *tree {
	at, found := t.search(kind)
	if !found {
		t.byKey = slices.Insert(t.byKey, at, kindTree{kind: kind, tree: btree.NewG(degree, func(a, b *Row) bool { return a.Key < b.Key })})
	} else if t.byKey[at].shared {
		t.byKey[at] = kindTree{kind: kind, tree: cloneTree(t.byKey[at].tree)}
	}
	return t.byKey[at].tree
}

func (t *table) get(kind protoreflect.FullName, key string) (row *Row) {
	if at, found := t.search(kind); found {
		row, _ = t.byKey[at].Get(&Row{Key: key})
	}
	return row
}

// put stores a row, and returns the row that it replaced, or nil.
func (t *table) put(row *Row) *Row {
	old, _ := t.writable(row.Kind).ReplaceOrInsert(row)
	if old != nil && old.Group != "" && old.Group != row.Group {
		t.byGroup.Delete(old)
	}
	if row.Group != "" {
		t.byGroup.ReplaceOrInsert(row)
	}
	return old
}

func (t *table) delete(row *Row) {
	t.writable(row.Kind).Delete(row)
	if row.Group != "" {
		t.byGroup.Delete(row)
	}
}

// firstIn returns the first row of the groups that start with prefix, or nil.
func (t *table) firstIn(prefix string) (first *Row) {
	t.byGroup.AscendGreaterOrEqual(&Row{Group: prefix}, func(row *Row) bool {
		if strings.HasPrefix(row.Group, prefix) {
			first = row
		}
		return false
	})
	return first
}

// query describes one read of rows. A watch is a list of queries.
type query struct {
	by   int
	kind protoreflect.FullName
	text string // a key, a prefix of keys or a group
}

const (
	byKey = iota
	byPrefix
	byGroup
	everything
)

func (t *table) find(q query) (rows []*Row) {
	// take adds a row to the result if it matches. Matching rows are adjacent in a tree, so the first mismatch ends the walk.
	take := func(row *Row, matches bool) bool {
		if matches {
			rows = append(rows, row)
		}
		return matches
	}
	switch q.by {
	case byKey:
		if row := t.get(q.kind, q.text); row != nil {
			return []*Row{row}
		}
	case byPrefix:
		if at, found := t.search(q.kind); found {
			t.byKey[at].AscendGreaterOrEqual(&Row{Key: q.text}, func(row *Row) bool { return take(row, strings.HasPrefix(row.Key, q.text)) })
		}
	case byGroup:
		t.byGroup.AscendGreaterOrEqual(&Row{Group: q.text}, func(row *Row) bool { return take(row, row.Group == q.text) })
	default:
		for _, kind := range t.byKey {
			kind.Ascend(func(row *Row) bool { return take(row, true) })
		}
	}
	return rows
}
