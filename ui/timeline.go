package ui

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
)

const (
	slots = 240
	// momentSteps is how many steps are told at a time.
	momentSteps = 20
)

// lane is one row of the timeline.
type lane struct {
	ID    string
	Marks []*api.Mark
}

// loudest lists the kinds of step that are drawn over others, from the lowest.
var loudest = []string{"mail", "grant", "revoke", "refusal", "scenario"}

func timelinePage(v *visit) (facts, error) {
	timeline, err := v.GetTimeline(v.ctx, &api.GetTimelineRequest{Name: v.Firm.GetName(), Slots: slots})
	if err != nil {
		return nil, err
	}
	f, err := moment(v)
	marks := timeline.GetMarks()
	slices.SortStableFunc(marks, func(a, b *api.Mark) int {
		return slices.Index(loudest, a.GetKind()) - slices.Index(loudest, b.GetKind())
	})
	lanes := []lane{{ID: "board"}}
	for _, w := range v.Firm.GetWorkers() {
		lanes = append(lanes, lane{ID: w.GetId()})
	}
	lanes = append(lanes, lane{ID: "office"})
	for _, mark := range marks {
		at := slices.IndexFunc(lanes[:len(lanes)-1], func(l lane) bool { return l.ID == mark.GetLane() })
		if at < 0 {
			at = len(lanes) - 1
		}
		lanes[at].Marks = append(lanes[at].Marks, mark)
	}
	start := v.Firm.GetStartedAt().AsTime()
	f["Timeline"], f["Lanes"], f["Slots"] = timeline, lanes, len(timeline.GetTokensSpent())
	// In milliseconds from the firm's start. A fork's story begins before that.
	f["From"], f["To"] = timeline.GetStart().AsTime().Sub(start).Milliseconds(), timeline.GetEnd().AsTime().Sub(start).Milliseconds()+1
	return f, err
}

// momentPage is the part of the timeline that follows the slider.
func momentPage(v *visit) (facts, error) {
	v.Part = "moment"
	return moment(v)
}

// moment reads the steps up to a time in the query, or up to now.
func moment(v *visit) (facts, error) {
	r := &api.PageStepsRequest{Name: v.Firm.GetName(), Before: uint64(v.number("before")), Limit: momentSteps}
	if at, err := strconv.ParseInt(v.Query("at"), 10, 40); err == nil {
		r.Until = timestamppb.New(v.Firm.GetStartedAt().AsTime().Add(time.Duration(at) * time.Millisecond))
	}
	page, err := v.PageSteps(v.ctx, r)
	v.url.Path = v.At("timeline")
	return facts{"Steps": page.GetSteps(), "Pager": v.byCursor("before", page.GetNext())}, err
}

// Moment links to the timeline at a time.
func (v *view) Moment(t *timestamppb.Timestamp) string {
	return v.At("timeline") + "?at=" + text(t.AsTime().Sub(v.Firm.GetStartedAt().AsTime()).Milliseconds()+1)
}
