package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"

	"holdco/api"
	"holdco/internal/wire"
)

type sink struct {
	bytes.Buffer
	full              error
	closed, cancelled bool
}

func (s *sink) Write(p []byte) (int, error) {
	if s.full != nil {
		return 0, s.full
	}
	return s.Buffer.Write(p)
}

func (s *sink) ID() string    { return "test" }
func (s *sink) Close() error  { s.closed = true; return nil }
func (s *sink) Cancel() error { s.cancelled = true; return nil }

func capture(t *testing.T, f *FSM) raft.FSMSnapshot {
	t.Helper()
	s, err := f.Snapshot()
	equal(t, err, nil)
	return s
}

func persist(t *testing.T, s raft.FSMSnapshot) string {
	t.Helper()
	var to sink
	equal(t, s.Persist(&to), nil)
	equal(t, to.closed, true)
	return to.String()
}

func restore(f *FSM, data string) error { return f.Restore(io.NopCloser(strings.NewReader(data))) }

// An FSM that restores a snapshot and then applies the rest of the log in one batch must hold the same bytes as an FSM that
// applied every entry. Both must agree with a plain map that got the same writes.
func TestASnapshotAndTheRestOfTheLogGiveTheSameState(t *testing.T) {
	for seed := range uint64(20) {
		random, l := rand.New(rand.NewPCG(seed, 0)), newLog(t)
		model := map[string]string{}
		var snapshots []raft.FSMSnapshot
		var results []error
		for i := range 60 {
			snapshots = append(snapshots, capture(t, l.FSM))
			tx, next := l.Begin(epoch.Add(time.Duration(i)*time.Minute)), maps.Clone(model)
			for range random.IntN(5) {
				key, value := fmt.Sprint(random.IntN(12)), fmt.Sprint(i)
				if tx.Claim(fmt.Sprint(random.IntN(12)), &api.Host{}); random.IntN(3) == 0 {
					tx.Delete(key, &api.Host{})
					delete(next, key)
				} else {
					tx.Put(key, []string{"", "g"}[random.IntN(2)], &api.Host{Name: value, Labels: map[string]string{"a": "", "b": "", "c": ""}})
					next[key] = value
				}
			}
			results = append(results, l.append(tx, fmt.Sprint(random.IntN(30))))
			if results[i] == nil {
				model = next
			}
		}
		got := map[string]string{}
		for _, row := range l.View().Rows(kindOf[*api.Host](), "") {
			got[row.Key] = row.Value.(*api.Host).GetName()
		}
		equal(t, fmt.Sprint(got), fmt.Sprint(model))

		cut, follower := random.IntN(len(snapshots)), newLog(t)
		follower.put("from before the restore", "g", "x")
		equal(t, restore(follower.FSM, persist(t, snapshots[cut])), nil)
		for i, response := range follower.ApplyBatch(l.entries[cut:]) {
			result, _ := response.(error)
			equal(t, result, results[cut+i])
		}
		equal(t, keys(follower.View().Group("g")), keys(l.View().Group("g")))
		if persist(t, capture(t, follower.FSM)) != persist(t, capture(t, l.FSM)) {
			t.Fatalf("seed %d: the follower differs after a snapshot at %d", seed, cut)
		}
	}
}

func TestADamagedSnapshotLeavesTheStateAlone(t *testing.T) {
	source, l := newLog(t), newLog(t)
	source.put("a", "g", "one")
	source.put("b", "", "two")
	l.put("mine", "", "x")
	whole, before := persist(t, capture(t, source.FSM)), persist(t, capture(t, l.FSM))
	for length := range len(whole) {
		if restore(l.FSM, whole[:length]) == nil {
			t.Fatalf("%d of %d bytes were restored", length, len(whole))
		}
	}
	var newer bytes.Buffer
	_, err := protodelim.MarshalTo(&newer, &wire.SnapshotHeader{Format: format + 1})
	equal(t, err, nil)
	equal(t, strings.Contains(fmt.Sprint(restore(l.FSM, newer.String())), "upgrade this server"), true)
	equal(t, persist(t, capture(t, l.FSM)), before)
}

func TestALargeRowSurvivesASnapshot(t *testing.T) {
	l, other := newLog(t), New()
	l.put("big", "", strings.Repeat("x", 5<<20))
	equal(t, restore(other, persist(t, capture(t, l.FSM))), nil)
	equal(t, len(Get[*api.Name](other.View(), "big").GetName()), 5<<20)
}

func TestARestoreWakesWatchers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, l := newLog(t), newLog(t)
		source.put("new", "", "x")
		l.put("old", "", "x")
		old, absent := l.View(), l.View()
		Get[*api.Name](old, "old")
		Get[*api.Name](absent, "new")
		equal(t, restore(l.FSM, persist(t, capture(t, source.FSM))), nil)
		equal(t, old.Wait(t.Context()), nil)
		equal(t, absent.Wait(t.Context()), nil)
	})
}

func TestASnapshotThatCannotBeWrittenIsCancelled(t *testing.T) {
	to := &sink{full: errors.New("disk full")}
	equal(t, errors.Is(capture(t, New()).Persist(to), to.full), true)
	equal(t, to.cancelled && !to.closed, true)
}
