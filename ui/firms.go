package ui

import (
	"cmp"
	"maps"
	"slices"

	"holdco/api"
)

func firmsPage(v *visit) (facts, error) {
	page, err := v.PageFirms(v.ctx, &api.PageFirmsRequest{Search: v.Query("q"), State: v.Query("state"), Offset: v.number("from"), Limit: pageSize})
	if err != nil {
		return nil, err
	}
	first := []string{"ended", "queued", "paused", "starting", "running", "waiting"} // from the last
	states := slices.SortedFunc(maps.Keys(page.GetCounts()), func(a, b string) int {
		return cmp.Or(cmp.Compare(slices.Index(first, b), slices.Index(first, a)), cmp.Compare(a, b))
	})
	return facts{"Firms": page.GetFirms(), "States": states, "Counts": page.GetCounts(),
		"Pager": v.byOffset("from", len(page.GetFirms()), int(page.GetTotal()))}, nil
}
