package fsm

import (
	"cmp"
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
	Group   string // optional; gathers rows of any kind, to be listed and watched together
	Version uint64 // the index of the log entry that last wrote or claimed it
	Value   proto.Message
}

// degree trades the depth of a tree against the size of the nodes that each write copies.
const degree = 16

// table is the rows in two orders. Once others can read it, only its clones are written to.
type table struct {
	cloning        sync.Mutex
	byKey, byGroup *btree.BTreeG[*Row]
}

func compareKeys(a, b *Row) int {
	if a.Kind != b.Kind {
		return cmp.Compare(a.Kind, b.Kind)
	}
	return strings.Compare(a.Key, b.Key)
}

func newTable() *table {
	return &table{
		byKey: btree.NewG(degree, func(a, b *Row) bool { return compareKeys(a, b) < 0 }),
		byGroup: btree.NewG(degree, func(a, b *Row) bool {
			if order := strings.Compare(a.Group, b.Group); order != 0 {
				return order < 0
			}
			return compareKeys(a, b) < 0
		}),
	}
}

// clone takes constant time: the two share each node until one of them writes to it.
func (t *table) clone() *table {
	t.cloning.Lock()
	defer t.cloning.Unlock()
	return &table{byKey: t.byKey.Clone(), byGroup: t.byGroup.Clone()}
}

func (t *table) get(kind protoreflect.FullName, key string) *Row {
	row, _ := t.byKey.Get(&Row{Kind: kind, Key: key})
	return row
}

// put returns the row that it replaced, or nil.
func (t *table) put(row *Row) *Row {
	old, _ := t.byKey.ReplaceOrInsert(row)
	if old != nil && old.Group != "" && old.Group != row.Group {
		t.byGroup.Delete(old)
	}
	if row.Group != "" {
		t.byGroup.ReplaceOrInsert(row)
	}
	return old
}

func (t *table) delete(row *Row) {
	if t.byKey.Delete(row); row.Group != "" {
		t.byGroup.Delete(row)
	}
}

// query is one way to read rows, and so to watch them.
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
	while := func(within func(*Row) bool) func(*Row) bool {
		return func(row *Row) bool {
			if !within(row) {
				return false
			}
			rows = append(rows, row)
			return true
		}
	}
	switch q.by {
	case byKey:
		if row := t.get(q.kind, q.text); row != nil {
			return []*Row{row}
		}
	case byPrefix:
		t.byKey.AscendGreaterOrEqual(&Row{Kind: q.kind, Key: q.text}, while(func(row *Row) bool { return row.Kind == q.kind && strings.HasPrefix(row.Key, q.text) }))
	case byGroup:
		t.byGroup.AscendGreaterOrEqual(&Row{Group: q.text}, while(func(row *Row) bool { return row.Group == q.text }))
	default:
		t.byKey.Ascend(while(func(*Row) bool { return true }))
	}
	return rows
}
