package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/lazyre"
	"holdco/internal/names"
	"holdco/internal/wire"
	"holdco/policy"
)

const (
	maxSandboxSecrets = 64
	maxReason         = 8 << 10
)

var variableName = lazyre.New(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

func hostGroup(host string) string { return "host/" + host }

func sandboxesOn(view *fsm.View, host string) []*wire.Sandbox {
	return fsm.Values[*wire.Sandbox](view.Group(hostGroup(host)))
}

func putSandbox(tx *fsm.Tx, s *wire.Sandbox) {
	tx.Put(s.GetInfo().GetName(), hostGroup(s.GetInfo().GetHost()), s)
}

// live reports whether a sandbox is on a host, and is meant to stay there.
func live(s *api.Sandbox) bool { return s.GetState() == wire.Starting || wire.Started(s) }

// AddSandbox stores a new sandbox for the scheduler to place. firm is the result of wire.FirmLabel, or "" for a sandbox that
// belongs to no firm.
func AddSandbox(tx *fsm.Tx, name, firm string, profile *api.Profile, wiring *wire.Wiring) error {
	if fsm.Get[*wire.Sandbox](tx.View, name) != nil {
		return status.Errorf(codes.AlreadyExists, "a sandbox named %s exists already; choose another name, or remove it with `holdco sandbox rm %s`", name, name)
	}
	firm, firmID := wire.SplitFirmLabel(firm)
	image, err := imageFor(tx.View, firm, profile)
	if err != nil {
		return err
	}
	putSandbox(tx, &wire.Sandbox{Image: image, Wiring: wiring, Info: &api.Sandbox{
		Name: name, Id: strings.ToLower(rand.Text()[:16]), State: wire.Waiting, Firm: firm, FirmId: firmID,
		Profile: cmp.Or(profile, &api.Profile{}), CreatedAt: timestamppb.New(tx.Now),
	}})
	return nil
}

// Rewire replaces a sandbox's wiring: the rules, routes and secrets that its owner gives it.
func Rewire(tx *fsm.Tx, sandbox *wire.Sandbox, wiring *wire.Wiring) {
	if !proto.Equal(sandbox.GetWiring(), wiring) {
		sandbox = proto.CloneOf(sandbox)
		sandbox.Wiring = wiring
		putSandbox(tx, sandbox)
	}
}

// RemoveSandbox starts a sandbox's deletion. The row stays until the host has destroyed the sandbox. If the host is down, the row
// is deleted at once, because a host that returns destroys every sandbox that has no row.
func RemoveSandbox(tx *fsm.Tx, sandbox *wire.Sandbox) {
	info := sandbox.GetInfo()
	if host := fsm.Get[*api.Host](tx.View, info.GetHost()); host == nil || host.GetState() == wire.Down {
		deleteSandboxRow(tx, info.GetName())
	} else if info.GetState() != wire.Deleting {
		setSandboxState(tx, sandbox, wire.Deleting, "")
	}
}

func setSandboxState(tx *fsm.Tx, sandbox *wire.Sandbox, state, reason string) {
	sandbox = proto.CloneOf(sandbox)
	sandbox.Info.State, sandbox.Info.Reason = state, reason
	if state == wire.Running {
		sandbox.FailedOn = nil
	}
	putSandbox(tx, sandbox)
}

// deleteSandboxRow deletes a sandbox's row and its own rules. The rules of a firm's sandbox are kept, because the firm may be
// resumed or forked.
func deleteSandboxRow(tx *fsm.Tx, name string) {
	ofFirm := fsm.Get[*wire.Sandbox](tx.View, name).GetInfo().GetFirm() != ""
	tx.Delete(name, &wire.Sandbox{})
	if ofFirm {
		return
	}
	for _, row := range tx.Group(ruleGroup(sandboxLayer, name)) {
		tx.Delete(row.Key, row.Value)
	}
}

// HeldSandbox returns the sandbox that p names. It fails unless the sandbox is placed on the calling agent's host at p's epoch.
func HeldSandbox(ctx context.Context, view *fsm.View, p *wire.Placement) (*wire.Sandbox, error) {
	return heldBy(view, p, callOf(ctx).peer.Name)
}

func heldBy(view *fsm.View, p *wire.Placement, host string) (*wire.Sandbox, error) {
	sandbox := fsm.Get[*wire.Sandbox](view, p.GetName())
	if info := sandbox.GetInfo(); info == nil || info.GetHost() != host || !proto.Equal(wire.PlacementOf(info), p) {
		return nil, status.Errorf(codes.NotFound, "host %s does not hold sandbox %.200q", host, p.GetName())
	}
	return sandbox, nil
}

func findSandbox(view *fsm.View, name string) (*wire.Sandbox, error) {
	if sandbox := fsm.Get[*wire.Sandbox](view, name); sandbox != nil {
		return sandbox, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no sandbox named %.200q; `holdco sandbox list` shows those there are", name)
}

func (e engine) CreateSandbox(ctx context.Context, r *api.CreateSandboxRequest) (*api.Sandbox, error) {
	if err := names.Check("sandbox", r.GetName()); err != nil {
		return nil, invalid(err)
	}
	if err := names.Check("role", r.GetRole()); err != nil && r.GetRole() != "" {
		return nil, invalid(err)
	}
	if err := policy.CheckProfile(r.GetProfile()); err != nil {
		return nil, invalid(err)
	}
	if len(r.GetSecrets()) > maxSandboxSecrets {
		return nil, status.Errorf(codes.InvalidArgument, "a sandbox takes at most %d secrets", maxSandboxSecrets)
	}
	reply := &api.Sandbox{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		wiring := &wire.Wiring{Role: r.GetRole()}
		for _, variable := range slices.Sorted(maps.Keys(r.GetSecrets())) {
			if !variableName.MatchString(variable) {
				return status.Errorf(codes.InvalidArgument, "%.80q can't name a variable; use up to 128 letters, digits and underscores, such as API_KEY", variable)
			}
			name := r.GetSecrets()[variable]
			if _, err := find[*wire.Secret](tx.View, "secret", name); err != nil {
				return err
			}
			wiring.Secrets = append(wiring.Secrets, &wire.SecretUse{Name: name, Env: variable})
		}
		if err := AddSandbox(tx, r.GetName(), "", r.GetProfile(), wiring); err != nil {
			return err
		}
		proto.Merge(reply, fsm.Get[*wire.Sandbox](tx.View, r.GetName()).GetInfo())
		return nil
	})
}

func (e engine) GetSandbox(_ context.Context, r *api.Name) (*api.Sandbox, error) {
	sandbox, err := findSandbox(e.state.View(), r.GetName())
	return sandbox.GetInfo(), err
}

func (e engine) ListSandboxes(context.Context, *emptypb.Empty) (*api.ListSandboxesResponse, error) {
	reply := &api.ListSandboxesResponse{}
	for _, sandbox := range fsm.List[*wire.Sandbox](e.state.View(), "") {
		reply.Sandboxes = append(reply.Sandboxes, sandbox.GetInfo())
	}
	return reply, nil
}

func (e engine) DeleteSandbox(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	deleted := &wire.Placement{}
	err := e.UpdateOnce(ctx, deleted, func(tx *fsm.Tx) error {
		sandbox, err := findSandbox(tx.View, r.GetName())
		if err != nil {
			return err
		}
		if firm := sandbox.GetInfo().GetFirm(); firm != "" {
			return status.Errorf(codes.FailedPrecondition, "%s belongs to the firm %s; end that with `holdco firm cancel %s`", r.GetName(), firm, firm)
		}
		deleted.Id = sandbox.GetInfo().GetId()
		RemoveSandbox(tx, sandbox)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, e.state.Until(ctx, func(view *fsm.View) (bool, error) {
		return fsm.Get[*wire.Sandbox](view, r.GetName()).GetInfo().GetId() != deleted.GetId(), nil
	})
}

// Report stores a sandbox's state as its host reports it. It ignores a report that would take the sandbox back to an earlier state,
// except that a paused sandbox may go back to running once a user has resumed it.
func (n nodes) Report(ctx context.Context, r *wire.ReportRequest) (*emptypb.Empty, error) {
	reason := r.GetReason()
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
		sandbox, err := HeldSandbox(ctx, tx.View, r.GetSandbox())
		if err != nil {
			return err
		}
		switch from, to := sandbox.GetInfo().GetState(), r.GetState(); {
		case from == wire.Deleting && to == wire.Gone:
			deleteSandboxRow(tx, sandbox.GetInfo().GetName())
		case from == wire.Moving && to == wire.Gone:
			return requeue(tx, sandbox, sandbox.GetInfo().GetReason())
		case from == wire.Starting && (to == wire.Starting || to == wire.Running),
			wire.Started(sandbox.GetInfo()) && from != to && to == pauseState(sandbox.GetPause()):
			setSandboxState(tx, sandbox, to, reason)
		case live(sandbox.GetInfo()) && to == wire.Failed:
			sandbox = proto.CloneOf(sandbox)
			sandbox.EndedFromInside = r.GetFromInside()
			return handleFailure(tx, sandbox, reason, r.GetHostFault())
		}
		return nil
	})
}
