package fsm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// log stands in for Raft: it numbers entries and applies them.
type log struct {
	*FSM
	t       *testing.T
	entries []*raft.Log
}

func newLog(t *testing.T) *log { return &log{FSM: New(), t: t} }

func (l *log) append(tx *Tx, request string) error {
	l.t.Helper()
	data, err := tx.Entry(request, []byte("reply to "+request))
	if err != nil {
		l.t.Fatal(err)
	}
	entry := &raft.Log{Index: uint64(len(l.entries) + 1), Data: data}
	l.entries = append(l.entries, entry)
	err, _ = l.Apply(entry).(error)
	return err
}

func (l *log) write(change func(*Tx)) {
	l.t.Helper()
	tx := l.Begin(epoch)
	change(tx)
	if err := l.append(tx, ""); err != nil {
		l.t.Fatal(err)
	}
}

func (l *log) put(key, group, value string) {
	l.t.Helper()
	l.write(func(tx *Tx) { tx.Put(key, group, name(value)) })
}

func name(s string) *api.Name { return &api.Name{Name: s} }

func keys(rows []*Row) string {
	var all []string
	for _, row := range rows {
		all = append(all, row.Key)
	}
	return strings.Join(all, " ")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestRowsAreFoundByKindPrefixAndGroup(t *testing.T) {
	l := newLog(t)
	l.write(func(tx *Tx) {
		tx.Put("a/2", "g", name("two"))
		tx.Put("a/1", "g", name("one"))
		tx.Put("b", "g2", name("three"))
		tx.Put("z", "g", &api.Host{Name: "host"})
		tx.Put("a/1", "", &api.Rule{})
	})
	v := l.View()
	equal(t, v.Index, 1)
	equal(t, Get[*api.Name](v, "a/1").GetName(), "one")
	equal(t, Get[*api.Name](v, "a"), nil)
	equal(t, Get[*api.Host](v, "b"), nil)
	equal(t, keys(v.Rows(kindOf[*api.Name](), "")), "a/1 a/2 b")
	equal(t, len(List[*api.Name](v, "a/")), 2)
	equal(t, keys(v.Group("g")), "z a/1 a/2")
	equal(t, len(Values[*api.Host](v.Group("g"))), 1)

	l.put("a/1", "g2", "moved")
	equal(t, keys(l.View().Group("g2")), "a/1 b")
	equal(t, keys(l.View().Group("g")), "z a/2")
	equal(t, keys(v.Group("g")), "z a/1 a/2")
}

func TestOnlyADraftSeesItsOwnWrites(t *testing.T) {
	l := newLog(t)
	l.put("old", "", "x")
	tx := l.Begin(epoch)
	tx.Delete("absent", name(""))
	equal(t, tx.Empty(), true)
	tx.Put("new", "", name("y"))
	tx.Delete("old", name(""))
	equal(t, keys(tx.Rows(kindOf[*api.Name](), "")), "new")
	equal(t, keys(l.View().Rows(kindOf[*api.Name](), "")), "old")
	equal(t, l.append(tx, ""), nil)
	equal(t, keys(l.View().Rows(kindOf[*api.Name](), "")), "new")
}

func TestAStaleDraftAppliesNothing(t *testing.T) {
	put := func(key string) func(*Tx) { return func(tx *Tx) { tx.Put(key, "", name("same")) } }
	remove := func(tx *Tx) { tx.Delete("old", name("")) }
	claim := func(tx *Tx) { tx.Claim("old", name("")) }
	for title, c := range map[string]struct {
		first, second func(*Tx)
		want          error
	}{
		"both create":       {put("new"), put("new"), ErrConflict},
		"both update":       {put("old"), put("old"), ErrConflict},
		"update of deleted": {remove, put("old"), ErrConflict},
		"delete of updated": {put("old"), remove, ErrConflict},
		"claim of updated":  {put("old"), claim, ErrConflict},
		"update of claimed": {claim, put("old"), ErrConflict},
		"other rows":        {put("old"), put("new"), nil},
	} {
		t.Run(title, func(t *testing.T) {
			l := newLog(t)
			l.put("old", "", "same")
			stale := l.Begin(epoch)
			stale.Put("bystander", "", name("x"))
			c.second(stale)
			l.write(c.first)
			equal(t, l.append(stale, "id"), c.want)
			_, remembered := l.View().Reply("id")
			equal(t, remembered, c.want == nil)
			equal(t, Get[*api.Name](l.View(), "bystander") != nil, c.want == nil)
		})
	}
}

func TestARequestAppliesOnceForAsLongAsItIsRemembered(t *testing.T) {
	l := newLog(t)
	try := func(id string, after time.Duration) error {
		tx := l.Begin(epoch.Add(after))
		tx.Put("last", "", name(fmt.Sprint(id, after)))
		return l.append(tx, id)
	}
	equal(t, try("a", 0), nil)
	equal(t, try("b", requestRetention-time.Second), nil)
	equal(t, try("a", requestRetention-time.Second), ErrRepeated)
	reply, _ := l.View().Reply("a")
	equal(t, string(reply), "reply to a")
	equal(t, Get[*api.Name](l.View(), "last").GetName(), "b14m59s")

	equal(t, try("c", requestRetention), nil)
	equal(t, keys(l.View().Rows(kindOf[*wire.Request](), "")), "b c")
}

func TestAWatcherWakesForWhatItRead(t *testing.T) {
	for title, read := range map[string]func(*View){
		"a row that is absent": func(v *View) { Get[*api.Name](v, "a/new") },
		"a prefix":             func(v *View) { List[*api.Name](v, "a/") },
		"a group":              func(v *View) { v.Group("g") },
	} {
		t.Run(title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLog(t)
				l.put("a/1", "g", "x")
				l.put("a/2", "g", "x")
				l.put("b", "other", "x")
				v, woke := l.View(), make(chan error, 1)
				read(v)
				go func() { woke <- v.Wait(t.Context()) }()

				l.put("b", "other", "unrelated")
				l.Begin(epoch).Put("a/new", "g", name("a draft"))
				synctest.Wait()
				equal(t, len(woke), 0)

				l.put("a/new", "g", "x")
				equal(t, <-woke, nil)
			})
		})
	}
}

// This test checks watches by making random reads, then a random change, and then the same reads again. A watch must fire exactly when
// the second reads find different values, whether the watch began before the change or after it. The test also checks that Follow
// reports changed rows.
func TestWatchesAgreeWithReadingAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random, l := rand.New(rand.NewPCG(1, 0)), newLog(t)
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		key := func() string { return pick("a", "b", "c") + pick("", "a", "b", "c") + pick("", "a", "b", "c") }
		followed, fired := map[string]*api.Name{}, 0
		go l.Follow(t.Context(), []proto.Message{name("")}, func(v *View, keys []Key) {
			for _, k := range keys {
				followed[k.Key] = Get[*api.Name](v, k.Key)
			}
		})
		for range 2000 {
			prefix, group, wanted := key(), pick("g", "gg", "h", "none"), make([]string, random.IntN(25))
			for i := range wanted {
				wanted[i] = key()
			}
			read := func(v *View) []*api.Name {
				found := slices.Concat(List[*api.Name](v, prefix), Values[*api.Name](v.Group(group)))
				for _, key := range wanted {
					found = append(found, Get[*api.Name](v, key))
				}
				return found
			}
			v := l.View()
			before, early := read(v), v.Watch()
			l.write(func(tx *Tx) {
				switch random.IntN(5) {
				case 0:
					tx.Delete(key(), name(""))
				case 1:
					tx.Claim(key(), name(""))
				case 2:
					tx.Put(key(), "", &api.Host{})
				default:
					tx.Put(key(), pick("", "g", "gg", "h"), name("x"))
				}
			})
			same := slices.Equal(before, read(l.View()))
			for _, w := range []*Watch{early, v.Watch()} {
				index, holds := w.IsCurrent()
				equal(t, holds, same)
				equal(t, index, l.View().Index)
				w.Stop()
			}
			if synctest.Wait(); !same {
				fired++
			}
			equal(t, followed[prefix], Get[*api.Name](l.View(), prefix))
		}
		equal(t, fired > 200 && fired < 1800, true)
		equal(t, fmt.Sprint(len(l.watchers.byQuery), l.watchers.prefixes), "1 map[0:1]") // Only Follow's watch is left.
	})
}

func TestUntil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, done := newLog(t), make(chan error, 1)
		ready := func(v *View) (bool, error) { return Get[*api.Name](v, "k").GetName() == "ready", nil }
		go func() { done <- l.Until(t.Context(), ready) }()
		l.put("k", "", "not yet")
		synctest.Wait()
		equal(t, len(done), 0)
		l.put("k", "", "ready")
		equal(t, <-done, nil)

		l.put("k", "", "over")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		equal(t, l.Until(ctx, ready), context.DeadlineExceeded)
		failed := errors.New("failed")
		equal(t, l.Until(t.Context(), func(*View) (bool, error) { return false, failed }), failed)
	})
}

func TestAnUnreadableEntryStopsTheServer(t *testing.T) {
	for _, txn := range []*wire.Txn{
		{Format: format + 1},
		{Format: format, Changes: []*wire.Row{{Kind: "holdco.FromTheFuture", Key: "k"}}},
	} {
		data, err := proto.Marshal(txn)
		equal(t, err, nil)
		func() {
			defer func() {
				if said := fmt.Sprint(recover()); !strings.Contains(said, "upgrade this server") {
					t.Errorf("%v: %s", txn, said)
				}
			}()
			New().Apply(&raft.Log{Index: 1, Data: data})
		}()
	}
}
