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

// Watch streams a host's assignments: its sandboxes, with their policies and their secrets. After the first message, it sends only
// the changes.
func (n nodes) Watch(_ *emptypb.Empty, stream grpc.ServerStreamingServer[wire.Assignments]) error {
	ctx := stream.Context()
	c, sent := callOf(ctx), &assignmentSet{}
	c.term.contacts.streamOpened(c.peer.Name)
	defer func() { c.term.contacts.streamEnded(c.peer.Name, time.Now()) }()
	for {
		current, index, err := n.hostAssignments(c.term, c.peer.Name)
		if err != nil {
			return err
		}
		if current.digest != sent.digest {
			update := &wire.Assignments{Index: index, Digest: current.digest[:], ProbeImage: current.probe}
			if update.Sandboxes, update.Dropped, err = n.diffAssignments(sent, current); err != nil {
				return err
			}
			if err := stream.Send(update); err != nil {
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

// assignmentSet is the leader's cached summary of one host's assignments. The leader needs it often: each lease renewal, and each call
// from a foreman, checks that the host has applied its assignments. So the set is kept until a row that it was built from changes, and
// then only the affected sandboxes are recomputed.
type assignmentSet struct {
	watch   *fsm.Watch
	probe   *api.Image
	entries []*assignmentRows // sorted by name
	digest  [sha256.Size]byte
}

// assignmentRows holds the rows that one sandbox's assignment is made from.
type assignmentRows struct {
	name    string
	sandbox *wire.Sandbox
	rules   addedRules
	secrets []*wire.Secret // one for each of the sandbox's secrets; an entry is nil if its secret was deleted
	digest  [sha256.Size]byte
}

// entryCursor looks up entries in a sorted list. The names must be asked for in ascending order.
type entryCursor []*assignmentRows

// noEntry is what seek returns for a sandbox that is not in the list.
var noEntry = &assignmentRows{}

func (c *entryCursor) seek(name string) *assignmentRows {
	for ; len(*c) > 0 && (*c)[0].name <= name; *c = (*c)[1:] {
		if e := (*c)[0]; e.name == name {
			*c = (*c)[1:]
			return e
		}
	}
	return noEntry
}

// assignmentCache maps each host's name to its *cacheSlot. It lasts for one leader's term.
type assignmentCache struct{ sync.Map }

type cacheSlot struct {
	sync.Mutex
	*assignmentSet
}

// forget drops a host's cached assignments, and stops watching their rows.
func (all *assignmentCache) forget(host string) {
	if kept, ok := all.LoadAndDelete(host); ok {
		slot := kept.(*cacheSlot)
		slot.Lock()
		defer slot.Unlock()
		if slot.watch != nil {
			slot.watch.Stop()
		}
		slot.assignmentSet = nil
	}
}

// hostAssignments returns a host's assignments, and the Raft index at which they are current.
func (s *Server) hostAssignments(t *term, host string) (*assignmentSet, uint64, error) {
	kept, ok := t.assignments.Load(host)
	if !ok {
		kept, _ = t.assignments.LoadOrStore(host, &cacheSlot{assignmentSet: &assignmentSet{}})
	}
	slot := kept.(*cacheSlot)
	slot.Lock()
	defer slot.Unlock()
	switch {
	case t.ctx.Err() != nil:
		return nil, 0, errNoLeader
	case slot.assignmentSet == nil: // Another goroutine has just called forget.
		return s.hostAssignments(t, host)
	case slot.watch != nil:
		if index, holds := slot.watch.IsCurrent(); holds {
			return slot.assignmentSet, index, nil
		}
		slot.watch.Stop()
	}
	view := s.state.View()
	next, err := s.rebuildAssignments(slot.assignmentSet, view, host)
	if err != nil {
		return nil, 0, err
	}
	next.watch, slot.assignmentSet = view.Watch(), next
	return next, view.Index, nil
}

// assignmentsDigest returns the Raft index and the digest of a host's current assignments.
func (s *Server) assignmentsDigest(t *term, host string) (*wire.Assignments, error) {
	current, index, err := s.hostAssignments(t, host)
	if err != nil {
		return nil, err
	}
	return &wire.Assignments{Index: index, Digest: current.digest[:]}, nil
}

func (s *Server) rebuildAssignments(old *assignmentSet, view *fsm.View, host string) (*assignmentSet, error) {
	next := &assignmentSet{probe: probeImage(view, fsm.Get[*api.Host](view, host).GetArch())}
	probe, err := digestOf(next.probe)
	if err != nil {
		return nil, err
	}
	whole, shared, earlier := sha256.New(), sharedRules(view), entryCursor(old.entries)
	whole.Write(probe[:])
	rows := view.Group(hostGroup(host))
	next.entries = make([]*assignmentRows, 0, len(rows))
	for _, row := range rows {
		sandbox, kept := row.Value.(*wire.Sandbox), earlier.seek(row.Key)
		own := kept.rules.own
		// The rules that target only this sandbox are read through a copy of the view, so that they are not watched. Watching the
		// sandbox's row is enough, because every change to those rules also rewrites that row (see touchTarget).
		if kept.sandbox != sandbox {
			own = rulesIn(view.Copy(), sandboxLayer, row.Key)
		}
		e := assignmentRows{name: row.Key, sandbox: sandbox, rules: shared(sandbox.GetWiring().GetRole())}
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

func (s *Server) assignment(e *assignmentRows) (*wire.Assignment, error) {
	if !live(e.sandbox.GetInfo()) {
		return &wire.Assignment{Sandbox: withFirmLabel(e.sandbox)}, nil
	}
	secrets, err := s.openSecrets(e.sandbox, e.secrets)
	return &wire.Assignment{Sandbox: withFirmLabel(e.sandbox), Secrets: secrets, Layers: layers(e.rules, e.sandbox)}, err
}

// diffAssignments returns the changes that take a host from one set of assignments to another.
func (s *Server) diffAssignments(from, to *assignmentSet) (changed []*wire.Assignment, dropped []string, err error) {
	earlier, later := entryCursor(from.entries), entryCursor(to.entries)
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
		if later.seek(e.name) == noEntry {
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
