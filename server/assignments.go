package server

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// Watch sends all that a host is told: its own sandboxes, with their policies and their secrets.
func (n nodes) Watch(_ *emptypb.Empty, stream grpc.ServerStreamingServer[wire.Assignments]) error {
	ctx := stream.Context()
	c, sent := callOf(ctx), &roster{}
	for {
		current, index, err := n.roster(c.term, c.peer.Name)
		if err != nil {
			return err
		}
		if current.digest != sent.digest {
			news := &wire.Assignments{Index: index, Digest: current.digest[:], ProbeImage: current.probe}
			if news.Sandboxes, news.Dropped, err = n.differences(sent, current); err != nil {
				return err
			}
			if err := stream.Send(news); err != nil {
				return err
			}
		}
		sent = current
		select {
		case <-current.watch.Changed():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// roster is a host's assignments in brief. Each renewal of a lease and each office call asks whether they
// are in force, so the leader keeps it until one of its rows changes, and then works out anew only the
// sandboxes that this concerns.
type roster struct {
	watch   *fsm.Watch
	probe   *api.Image
	entries []*entry // by name
	digest  [sha256.Size]byte
}

// entry is the rows that one sandbox's assignment is made from.
type entry struct {
	sandbox *wire.Sandbox
	rules   addedRules
	secrets []*wire.Secret // one for each that it is wired to; nil for one that was removed
	digest  [sha256.Size]byte
}

func (e *entry) name() string { return e.sandbox.GetInfo().GetName() }

func (r *roster) find(name string) *entry {
	if i, found := slices.BinarySearchFunc(r.entries, name, func(e *entry, name string) int { return strings.Compare(e.name(), name) }); found {
		return r.entries[i]
	}
	return &entry{}
}

// rosters holds each host's latest, for one term.
type rosters struct{ sync.Map }

type rosterSlot struct {
	sync.Mutex
	*roster
}

// forget lets go of a host's roster.
func (all *rosters) forget(host string) {
	if kept, ok := all.LoadAndDelete(host); ok {
		slot := kept.(*rosterSlot)
		slot.Lock()
		defer slot.Unlock()
		if slot.watch != nil {
			slot.watch.Stop()
		}
		slot.roster = nil
	}
}

// roster returns a host's, and the index as of which it is current.
func (s *Server) roster(t *term, host string) (*roster, uint64, error) {
	kept, ok := t.rosters.Load(host)
	if !ok {
		kept, _ = t.rosters.LoadOrStore(host, &rosterSlot{roster: &roster{}})
	}
	slot := kept.(*rosterSlot)
	slot.Lock()
	defer slot.Unlock()
	switch {
	case t.ctx.Err() != nil:
		return nil, 0, errNoLeader
	case slot.roster == nil: // it was forgotten just now
		return s.roster(t, host)
	case slot.watch != nil:
		if index, holds := slot.watch.Holds(); holds {
			return slot.roster, index, nil
		}
		slot.watch.Stop()
	}
	view := s.state.View()
	next, err := s.revise(slot.roster, view, host)
	if err != nil {
		return nil, 0, err
	}
	next.watch, slot.roster = view.Watch(), next
	return next, view.Index, nil
}

// inBrief returns the index and the digest of a host's present assignments.
func (s *Server) inBrief(t *term, host string) (*wire.Assignments, error) {
	current, index, err := s.roster(t, host)
	if err != nil {
		return nil, err
	}
	return &wire.Assignments{Index: index, Digest: current.digest[:]}, nil
}

func (s *Server) revise(old *roster, view *fsm.View, host string) (*roster, error) {
	next := &roster{probe: probeImage(view, fsm.Get[*api.Host](view, host).GetArch())}
	probe, err := digestOf(next.probe)
	if err != nil {
		return nil, err
	}
	whole, added := sha256.New(), ruleFinder(view)
	whole.Write(probe[:])
	for _, sandbox := range sandboxesOn(view, host) {
		e := entry{sandbox: sandbox}
		if live(sandbox.GetInfo()) {
			e.rules = added(sandbox)
			for _, use := range sandbox.GetWiring().GetSecrets() {
				e.secrets = append(e.secrets, fsm.Get[*wire.Secret](view, use.GetName()))
			}
		}
		kept := old.find(e.name())
		if kept.sandbox != sandbox || !slices.Equal(kept.secrets, e.secrets) || !slices.EqualFunc(kept.rules[:], e.rules[:], slices.Equal) {
			kept = new(e)
			assignment, err := s.assignment(kept)
			if err != nil {
				return nil, err
			}
			if kept.digest, err = digestOf(assignment); err != nil {
				return nil, err
			}
		}
		next.entries = append(next.entries, kept)
		whole.Write(kept.digest[:])
	}
	whole.Sum(next.digest[:0])
	return next, nil
}

func digestOf(m proto.Message) ([sha256.Size]byte, error) {
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	return sha256.Sum256(content), err
}

func (s *Server) assignment(e *entry) (*wire.Assignment, error) {
	if !live(e.sandbox.GetInfo()) {
		return &wire.Assignment{Sandbox: e.sandbox}, nil
	}
	secrets, err := s.openSecrets(e.sandbox, e.secrets)
	return &wire.Assignment{Sandbox: e.sandbox, Secrets: secrets, Layers: layers(e.rules, e.sandbox)}, err
}

// differences is what a host that has one roster needs to have another.
func (s *Server) differences(from, to *roster) (changed []*wire.Assignment, dropped []string, err error) {
	for _, e := range to.entries {
		if from.find(e.name()).digest != e.digest {
			assignment, err := s.assignment(e)
			if err != nil {
				return nil, nil, err
			}
			changed = append(changed, assignment)
		}
	}
	for _, e := range from.entries {
		if to.find(e.name()).sandbox == nil {
			dropped = append(dropped, e.name())
		}
	}
	return changed, dropped, nil
}
