package ui

import (
	"cmp"
	"maps"
	"slices"

	"holdco/api"
)

func firmsPage(v *visit) (pageData, error) {
	page, err := v.PageFirms(v.ctx, &api.PageFirmsRequest{Search: v.Query("q"), State: v.Query("state"), Offset: v.number("from"), Limit: pageSize})
	if err != nil {
		return nil, err
	}
	order := []string{"ended", "queued", "paused", "starting", "running", "waiting"} // The page lists these states in reverse order.
	states := slices.SortedFunc(maps.Keys(page.GetCounts()), func(a, b string) int {
		return cmp.Or(cmp.Compare(slices.Index(order, b), slices.Index(order, a)), cmp.Compare(a, b))
	})
	return pageData{"Firms": page.GetFirms(), "States": states, "Counts": page.GetCounts(),
		"Pager": v.byOffset("from", len(page.GetFirms()), int(page.GetTotal()))}, nil
}
