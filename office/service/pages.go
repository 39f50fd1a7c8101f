package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/paging"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
)

// minChangeInterval is the least time between two messages of a WatchFirms stream.
const minChangeInterval = 250 * time.Millisecond

func (o officeAPI) PageFirms(ctx context.Context, r *api.PageFirmsRequest) (*api.FirmPage, error) {
	all, err := o.ListFirms(ctx, nil)
	if err != nil {
		return nil, err
	}
	page, search := &api.FirmPage{Counts: map[string]uint32{}}, strings.ToLower(r.GetSearch())
	found := slices.DeleteFunc(all.GetFirms(), func(f *api.Firm) bool {
		if !strings.Contains(f.GetName(), search) && !strings.Contains(strings.ToLower(f.GetCompany()), search) {
			return true
		}
		states := []string{f.GetState()}
		if f.GetOutcome() != "" {
			states = append(states, f.GetOutcome())
		}
		if f.GetWaitingForBoard() > 0 {
			states = append(states, "waiting")
		}
		for _, state := range states {
			page.Counts[state]++
		}
		return r.GetState() != "" && !slices.Contains(states, r.GetState())
	})
	slices.SortStableFunc(found, func(x, y *api.Firm) int {
		return cmp.Or(cmp.Compare(urgency(y), urgency(x)), y.GetStartedAt().AsTime().Compare(x.GetStartedAt().AsTime()))
	})
	page.Firms, page.Total = paging.Cut(found, r.GetOffset(), r.GetLimit()), uint32(len(found))
	return page, nil
}

// urgency ranks firms for the list: those that wait for The Board come first, and those that have ended last.
func urgency(f *api.Firm) int {
	switch {
	case f.GetOutcome() != "":
		return 0
	case f.GetWaitingForBoard() == 0:
		return 1
	}
	return 2
}

// WatchFirms sends a message whenever a firm changes. It reads rows only so that it is woken when they change. It need not read a
// firm's other rows, because every change to a firm rewrites the firm's head.
func (o officeAPI) WatchFirms(r *api.WatchFirmsRequest, stream grpc.ServerStreamingServer[api.Change]) error {
	ctx, name := stream.Context(), r.GetName()
	return o.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
		if f := (firm{view, name}); name != "" {
			f.head()
			f.sandboxes()
		} else {
			for _, kind := range []proto.Message{&officerpc.Head{}, &api.Host{}, &wire.Sandbox{}} {
				view.Rows(proto.MessageName(kind), "")
			}
		}
		err := stream.Send(&api.Change{Index: view.Index})
		rpc.Sleep(ctx, minChangeInterval)
		return false, err
	})
}

func (o officeAPI) PageSteps(ctx context.Context, r *api.PageStepsRequest) (*api.StepPage, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.StepPage { return office.PageSteps(f, r) })
}

func (o officeAPI) GetTimeline(ctx context.Context, r *api.GetTimelineRequest) (*api.Timeline, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.Timeline { return office.Timeline(f, r.GetSlots()) })
}

func (o officeAPI) PageMail(ctx context.Context, r *api.PageMailRequest) (*api.MailPage, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.MailPage { return office.PageMail(f, r) })
}

func (o officeAPI) ListFirmSandboxes(ctx context.Context, r *api.Name) (*api.ListFirmSandboxesResponse, error) {
	f, err := o.findFirm(ctx, o.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	reply := &api.ListFirmSandboxesResponse{}
	for _, sandbox := range f.sandboxes() {
		if !f.owns(sandbox) {
			continue
		}
		info, wiring := sandbox.GetInfo(), sandbox.GetWiring()
		rules := slices.Concat(inLayer("final", "", wiring.GetFinalRules()), inLayer("sandbox", info.GetName(), wiring.GetRules()),
			inLayer("role", wiring.GetRole(), wiring.GetRoleRules()))
		reply.Sandboxes = append(reply.Sandboxes, &api.FirmSandbox{Sandbox: info, Rules: rules})
	}
	return reply, nil
}

func inLayer(layer, target string, rules []*api.Rule) []*api.LayerRule {
	return lists.Map(rules, func(rule *api.Rule) *api.LayerRule { return &api.LayerRule{Rule: rule, Layer: layer, Target: target} })
}
