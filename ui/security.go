package ui

import (
	"slices"

	"holdco/api"
	"holdco/internal/paging"
	"holdco/internal/rpc"
)

var decisionKinds = []string{"net", "dns", "http", "exec", "push", "kubernetes"}

func accessPage(v *visit) (pageData, error) {
	list, err := v.ListRequests(v.ctx, v.name())
	requests := list.GetRequests()
	slices.Reverse(requests)
	shown := paging.Cut(requests, v.number("from"), pageSize)
	return pageData{"Requests": shown, "Pager": v.byOffset("from", len(shown), len(requests)),
		"Holders": slices.DeleteFunc(slices.Clone(v.Firm.GetWorkers()), func(w *api.Worker) bool { return len(w.GetGrants()) == 0 })}, err
}

// events reads a page of the firm's record, and makes the page poll for more while the firm runs.
func (v *visit) events(r *api.PageEventsRequest) (*api.EventPage, error) {
	v.Poll, r.Firm = v.Firm.GetOutcome() == "", v.Firm.GetName()
	return v.PageEvents(v.ctx, r)
}

func decisionsPage(v *visit) (pageData, error) {
	r := &api.PageEventsRequest{Kinds: decisionKinds, Cursor: v.Query("before"), Limit: pageSize}
	if kind := v.Query("kind"); slices.Contains(decisionKinds, kind) {
		r.Kinds = []string{kind}
	}
	if action := v.Query("action"); action != "" {
		r.Detail = map[string]string{"action": action}
	}
	if worker := v.Query("worker"); worker != "" {
		r.Sandbox, r.Worker = v.sandboxName(worker), worker
	}
	page, err := v.events(r)
	return pageData{"Kinds": decisionKinds, "Events": page.GetEvents(), "Pager": v.byCursor("before", page.GetNext())}, err
}

func findingsPage(v *visit) (pageData, error) {
	stream, err := v.ListFindings(v.ctx, &api.ListFindingsRequest{Firm: v.Firm.GetName(), Across: v.Query("across") != ""})
	if err != nil {
		return nil, err
	}
	var shown []*api.Finding
	total, from := 0, int(v.number("from"))
	err = rpc.Each(stream.Recv, func(f *api.Finding) error {
		total++
		if total > from && len(shown) < pageSize {
			shown = append(shown, f)
		}
		return nil
	})
	return pageData{"Findings": shown, "Pager": v.byOffset("from", len(shown), total)}, err
}
