package server

import (
	"crypto/sha256"
	"slices"
	"sync"
	"time"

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
	c.term.contacts.streamOpened(c.peer.Name)
	defer func() { c.term.contacts.streamEnded(c.peer.Name, time.Now()) }()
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
	name    string
	sandbox *wire.Sandbox
	rules   addedRules
	secrets []*wire.Secret // one for each that it is wired to; nil for one that was removed
	digest  [sha256.Size]byte
}

// cursor finds entries by names that come in order.
type cursor []*entry

// absent stands for the entry of a sandbox that a roster lacks.
var absent = &entry{}

func (c *cursor) seek(name string) *entry {
	for ; len(*c) > 0 && (*c)[0].name <= name; *c = (*c)[1:] {
		if e := (*c)[0]; e.name == name {
			*c = (*c)[1:]
			return e
		}
	}
	return absent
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
	whole, shared, earlier := sha256.New(), sharedRules(view), cursor(old.entries)
	whole.Write(probe[:])
	rows := view.Group(hostGroup(host))
	next.entries = make([]*entry, 0, len(rows))
	for _, row := range rows {
		sandbox, kept := row.Value.(*wire.Sandbox), earlier.seek(row.Key)
		own := kept.rules.own
		if kept.sandbox != sandbox { // as it is whenever its own layer has changed, which therefore needs no watch
			own = rulesIn(view.Copy(), sandboxLayer, row.Key)
		}
		e := entry{name: row.Key, sandbox: sandbox, rules: shared(sandbox.GetWiring().GetRole())}
		e.rules.own = own
		for _, use := range sandbox.GetWiring().GetSecrets() {
			e.secrets = append(e.secrets, fsm.Get[*wire.Secret](view, use.GetName()))
		}
		if kept.sandbox != sandbox || !slices.Equal(kept.secrets, e.secrets) || !kept.rules.equal(e.rules) {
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
		return &wire.Assignment{Sandbox: withFirmLabel(e.sandbox)}, nil
	}
	secrets, err := s.openSecrets(e.sandbox, e.secrets)
	return &wire.Assignment{Sandbox: withFirmLabel(e.sandbox), Secrets: secrets, Layers: layers(e.rules, e.sandbox)}, err
}

// differences is what a host that has one roster needs to have another.
func (s *Server) differences(from, to *roster) (changed []*wire.Assignment, dropped []string, err error) {
	earlier, later := cursor(from.entries), cursor(to.entries)
	for _, e := range to.entries {
		if earlier.seek(e.name).digest != e.digest {
			assignment, err := s.assignment(e)
			if err != nil {
				return nil, nil, err
			}
			changed = append(changed, assignment)
		}
	}
	for _, e := range from.entries {
		if later.seek(e.name) == absent {
			dropped = append(dropped, e.name)
		}
	}
	return changed, dropped, nil
}

// withFirmLabel returns a sandbox as it is sent to its host, with the firm's id joined to the firm's name.
func withFirmLabel(sandbox *wire.Sandbox) *wire.Sandbox {
	if info := sandbox.GetInfo(); info.GetFirmId() != "" {
		sandbox = proto.CloneOf(sandbox)
		sandbox.Info.Firm = wire.FirmLabel(info.GetFirm(), info.GetFirmId())
	}
	return sandbox
}
