package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/service/internal/patch"
)

// A fork stores only the rows that it has changed, and an Inheritance row that refers to its past: the archive of its parent's
// checkpoint. It reads every other row from that past. Reading a row must not wait for a blob, so the rows of a past are in the FSM, once
// for all of its forks, while any of those is unarchived. A fork's archive and its checkpoints hold only its own rows too.

// sharedPastGrace is how long a past stays in the FSM with no fork, so that a sweep's next run need not store it again.
const sharedPastGrace = 10 * time.Second

var foundingKind = proto.MessageName(&rows.Founding{})

// sharedPast returns the rows of a past as a firm. No other firm can have its name.
func sharedPast(view *fsm.View, past *officerpc.Past) firm {
	digest := sha256.Sum256([]byte(past.GetCheckpoint().GetBlob().GetDigest() + past.GetManifest().GetBlob().GetDigest()))
	return firm{view, fmt.Sprintf("@%x", digest[:10])}
}

func (f firm) inheritance() *officerpc.Inheritance {
	return fsm.Get[*officerpc.Inheritance](f.view, f.name)
}

// inherited is what follows from an Inheritance row. It takes a while to compute, and is needed for each read of the fork.
type inherited struct {
	pastName string
	founding *rows.Founding
}

// inheritedCache holds an entry for each Inheritance row that was read lately. A row is never changed, so its address is its key.
var inheritedCache, _ = lru.New[*officerpc.Inheritance, inherited](4096) // New fails only if the size is not positive.

// past returns a fork's past, and the row with the fork's spec. That row is nil if the firm has all its rows itself.
func (f firm) past() (firm, *rows.Founding) {
	row := f.inheritance()
	if row == nil {
		return firm{}, nil
	}
	known, ok := inheritedCache.Get(row)
	if !ok {
		past := sharedPast(f.view, row.GetPast())
		known = inherited{past.name, &rows.Founding{Spec: patch.Apply(office.Spec(past), row.GetSpec(), row.GetSpecPaths())}}
		if office.Spec(past) != nil { // A view of only the fork's archive lacks the past.
			inheritedCache.Add(row, known)
		}
	}
	return firm{f.view, known.pastName}, known.founding
}

// rowsOfKind returns the firm's rows of one kind in key order, with those of its past that it has not changed.
func (f firm) rowsOfKind(kind protoreflect.FullName) []*fsm.Row {
	own := f.view.Rows(kind, f.name+"/")
	past, founding := f.past()
	if founding == nil {
		return own
	}
	var all []*fsm.Row
	for _, old := range past.rowsOfKind(kind) {
		order := -1
		for len(own) > 0 && order < 0 {
			if order = strings.Compare(own[0].Key[len(f.name):], old.Key[len(past.name):]); order <= 0 {
				all, own = append(all, own[0]), own[1:]
			}
		}
		if order != 0 {
			all = append(all, old)
		}
	}
	return append(all, own...)
}

// wholeRows returns the rules' rows of a firm and its manifest, its past included, as rows of the firm that is named to.
func (f firm) wholeRows(to string) []*fsm.Row {
	values := map[fsm.Key]proto.Message{}
	add := func(of firm) {
		for _, row := range of.view.Group(of.group()) {
			if office.Inherited(row.Value) {
				values[fsm.Key{Kind: row.Kind, Key: row.Key[len(of.name):]}] = row.Value
			}
		}
	}
	past, founding := f.past()
	if founding != nil {
		add(past)
	}
	add(f)
	whole := []*fsm.Row{f.pastManifest(to)}
	for id, value := range values {
		if id.Kind == foundingKind && founding != nil {
			value = founding
		}
		whole = append(whole, &fsm.Row{Kind: id.Kind, Key: to + id.Key, Group: firm{name: to}.group(), Value: value})
	}
	return whole
}

// pastManifest returns the firm's manifest as a row of the past that is named to.
func (f firm) pastManifest(to string) *fsm.Row {
	value := &officerpc.PastManifest{Compressed: patch.Pack(f.manifest())}
	return &fsm.Row{Kind: proto.MessageName(value), Key: to, Group: firm{name: to}.group(), Value: value}
}

// openPast returns a firm as it was at a checkpoint.
func (s *service) openPast(ctx context.Context, past *officerpc.Past) (firm, error) {
	view, err := s.openArchive(ctx, past.GetCheckpoint())
	if err != nil {
		return firm{}, err
	}
	if past.GetManifest() != nil {
		manifest, err := s.openArchive(ctx, past.GetManifest())
		if err != nil {
			return firm{}, err
		}
		view = view.With(manifest.All())
	}
	return s.withPast(ctx, firm{view, past.GetFirm()})
}

// withPast takes a firm whose view is of an archive. If it is a fork, withPast adds the rows of its past to that view.
func (s *service) withPast(ctx context.Context, f firm) (firm, error) {
	past := f.inheritance().GetPast()
	if past == nil {
		return f, nil
	}
	name := sharedPast(nil, past).name
	shared, ok := s.pastCache.Get(name)
	if !ok {
		parent, err := s.openPast(ctx, past)
		if err != nil {
			return f, err
		}
		shared = fsm.New().View().With(parent.wholeRows(name))
		s.pastCache.Add(name, shared)
	}
	return firm{shared.With(f.view.All()), f.name}, nil
}

// sharePast makes sure that the rows of a past are in the FSM once the draft is committed. from is a firm that has those rows.
func (d *draft) sharePast(past *officerpc.Past, from firm) {
	shared, marker := sharedPast(d.view, past), &officerpc.SharedPast{}
	if fsm.Get[*officerpc.SharedPast](d.view, shared.name) != nil {
		d.tx.Claim(shared.name, marker) // This conflicts with a change that is removing those rows.
		return
	}
	d.tx.Put(shared.name, shared.group(), marker)
	for _, row := range from.wholeRows(shared.name) {
		d.tx.Put(row.Key, row.Group, row.Value)
	}
}

// keepOnlyChanges replaces a new fork's spec and manifest, which are large, with how they differ from those of its past.
func (d *draft) keepOnlyChanges() {
	row := proto.CloneOf(d.inheritance())
	past, _ := d.past()
	row.Spec, row.SpecPaths = patch.Diff(office.Spec(past), office.Spec(d.firm))
	row.Manifest, row.ManifestPaths = patch.Diff(past.manifest(), d.manifest())
	deleteRows(d.tx, d.view.Rows(foundingKind, d.name+"/"))
	d.tx.Delete(d.name, row.Manifest)
	d.tx.Put(d.name, d.group(), row)
}

// unusedPasts returns the pasts that are in the FSM, and that no firm there reads.
func unusedPasts(view *fsm.View) []firm {
	used := map[string]bool{}
	for _, fork := range firmsWith(view, &officerpc.Inheritance{}) {
		past, _ := fork.past()
		used[past.name] = true
	}
	return slices.DeleteFunc(firmsWith(view, &officerpc.SharedPast{}), func(past firm) bool { return used[past.name] })
}

// runPastCleanup removes from the FSM each past whose forks are all archived or deleted.
func (s *service) runPastCleanup(ctx context.Context) {
	s.runLoop(ctx, time.Second, func(view *fsm.View) (bool, error) {
		if len(unusedPasts(view)) == 0 || !rpc.Sleep(ctx, sharedPastGrace) {
			return false, nil
		}
		return false, s.engine.Update(ctx, func(tx *fsm.Tx) error {
			for _, past := range unusedPasts(tx.View) {
				deleteRows(tx, tx.Group(past.group()))
			}
			return nil
		})
	}, "the past of ended forks could not be removed from memory; trying again")
}
