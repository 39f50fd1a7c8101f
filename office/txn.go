package office

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
)

// singletonKey is the key of each kind of row of which a firm has only one.
const singletonKey = "firm"

type rowID struct {
	kind protoreflect.FullName
	key  string
}

// txn is a firm as one command or query sees it. A command gets a private copy of each row that it reads, and edits that copy
// freely. The copies that differ at the end are its changes. So no rule can change a shared row, or forget to save a row.
type txn struct {
	state State
	now   time.Time
	// copies holds the rows that a command has read or added. It is nil for a query.
	copies map[rowID]proto.Message
	firm   *rows.Firm
	// spec is shared, and must not be changed.
	spec        *api.FirmSpec
	workerCache []*rows.Worker
	digestCache map[*api.CheckSpec]string
}

func newTxn(s State, now time.Time, write bool) *txn {
	tx := &txn{state: s, now: now}
	if founding, ok := s.Get(kindOf[*rows.Founding](), singletonKey).(*rows.Founding); ok {
		tx.spec = founding.GetSpec()
	}
	if write {
		tx.copies = map[rowID]proto.Message{}
	}
	tx.firm = get[*rows.Firm](tx, singletonKey)
	return tx
}

// read returns a read-only txn, for a query that doesn't depend on the time.
func read(s State) *txn { return newTxn(s, time.Time{}, false) }

func kindOf[T proto.Message]() protoreflect.FullName {
	var row T
	return row.ProtoReflect().Descriptor().FullName()
}

// get returns a row, or nil.
func get[T proto.Message](tx *txn, key string) T {
	id := rowID{kindOf[T](), key}
	if row, ok := tx.copies[id]; ok {
		return row.(T)
	}
	row, ok := tx.state.Get(id.kind, key).(T)
	if ok && tx.copies != nil {
		row = proto.CloneOf(row)
		tx.copies[id] = row
	}
	return row
}

// ensure returns the firm's only row of a kind, and first adds an empty row if there is none.
func ensure[T proto.Message](tx *txn) T {
	if row := get[T](tx, singletonKey).ProtoReflect(); !row.IsValid() {
		tx.put(singletonKey, row.Type().New().Interface())
	}
	return get[T](tx, singletonKey)
}

// storedRows returns the rows of a kind as they were before this command. They must not be changed.
func storedRows[T proto.Message](tx *txn) []T {
	return lists.Map(tx.state.List(kindOf[T]()), func(row proto.Message) T { return row.(T) })
}

// currentRows returns the rows of a numbered kind, such as tasks, including this command's changes. The caller must not change them;
// rowByID returns a row that may be changed.
func currentRows[T proto.Message](tx *txn) []T {
	all := storedRows[T](tx)
	for n := 1; len(tx.copies) > 0; n++ {
		row, changed := tx.copies[rowID{kindOf[T](), numberKey(uint64(n))}]
		switch {
		case changed && n > len(all):
			all = append(all, row.(T))
		case changed:
			all[n-1] = row.(T)
		case n > len(all):
			return all
		}
	}
	return all
}

func (tx *txn) put(key string, row proto.Message) {
	tx.copies[rowID{proto.MessageName(row), key}] = row
}

func (tx *txn) changes() []Change {
	ids := slices.SortedFunc(maps.Keys(tx.copies), func(x, y rowID) int {
		return cmp.Or(cmp.Compare(x.kind, y.kind), cmp.Compare(x.key, y.key))
	})
	var changes []Change
	for _, id := range ids {
		if row := tx.copies[id]; !proto.Equal(row, tx.state.Get(id.kind, id.key)) {
			changes = append(changes, Change{Key: id.key, Value: row})
		}
	}
	return changes
}

// numberKey pads a number with zeros, so that rows sort by key in the order of their numbers.
func numberKey(n uint64) string { return fmt.Sprintf("%010d", n) }

// rowByID returns the row that an id such as T3 names, or nil.
func rowByID[T proto.Message](tx *txn, prefix, id string) T {
	return get[T](tx, numberKey(numberOf(prefix, id)))
}

func (tx *txn) timestamp() *timestamppb.Timestamp { return timestamppb.New(tx.now) }

// hasPassed reports whether t is set and is not in the future.
func (tx *txn) hasPassed(t *timestamppb.Timestamp) bool { return t != nil && !t.AsTime().After(tx.now) }

// storyStep is a step that has just been added to the firm's story.
type storyStep struct{ *api.Step }

// on sets the mail, task or request that a step is about, if any, and the workers whom it affects.
func (l storyStep) on(about string, targets ...string) storyStep {
	l.About, l.Targets = about, targets
	return l
}

func (tx *txn) stepAt(seq uint64) *api.Step { return get[*rows.Step](tx, numberKey(seq)).GetStep() }

func (tx *txn) lastStep() storyStep { return storyStep{tx.stepAt(tx.firm.Steps)} }

// addStep adds a line to the firm's story, which is its history as The Board reads it. No worker sees the story.
func (tx *txn) addStep(kind, actor, format string, a ...any) storyStep {
	tx.firm.Steps++
	step := &api.Step{Seq: tx.firm.Steps, Time: tx.timestamp(), Kind: kind, ActorId: actor, TokensSpent: tx.spent(),
		Text: prompt.Clip(prompt.Line(fmt.Sprintf(format, a...)), maxStepText)}
	if actor != officeID {
		step.Actor = tx.name(actor)
	}
	tx.put(numberKey(step.Seq), &rows.Step{Step: step})
	return storyStep{step}
}
