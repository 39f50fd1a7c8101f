package ui

import (
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
)

const (
	// slots is the number of equal spans of time into which the timeline divides a run.
	slots = 240
	// momentSteps is how many steps are listed below the slider at a time.
	momentSteps = 20
)

// lane is one row of the timeline, with marks for the steps of one worker, of The Board or of the office.
type lane struct {
	ID    string
	Marks []*api.Mark
}

// drawOrder lists the kinds of step whose marks are drawn on top of the other kinds. The last is drawn topmost.
var drawOrder = []string{"mail", "grant", "revoke", "refusal", "scenario"}

func timelinePage(v *visit) (pageData, error) {
	timeline, err := v.GetTimeline(v.ctx, &api.GetTimelineRequest{Name: v.Firm.GetName(), Slots: slots})
	if err != nil {
		return nil, err
	}
	f, err := moment(v)
	marks := timeline.GetMarks()
	slices.SortStableFunc(marks, func(a, b *api.Mark) int {
		return slices.Index(drawOrder, a.GetKind()) - slices.Index(drawOrder, b.GetKind())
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
	// From and To are milliseconds from the firm's start. From is negative for a fork, whose steps begin in its parent.
	f["From"], f["To"] = timeline.GetStart().AsTime().Sub(start).Milliseconds(), timeline.GetEnd().AsTime().Sub(start).Milliseconds()+1
	return f, err
}

// momentPage is the list of steps that is fetched again whenever the timeline's slider moves.
func momentPage(v *visit) (pageData, error) {
	v.Part = "moment"
	return moment(v)
}

// moment reads the steps up to the time in the query's "at", which is in milliseconds from the firm's start, or else up to now.
func moment(v *visit) (pageData, error) {
	r := &api.PageStepsRequest{Name: v.Firm.GetName(), Before: uint64(v.number("before")), Limit: momentSteps}
	if at, err := strconv.ParseInt(v.Query("at"), 10, 40); err == nil {
		r.Until = timestamppb.New(v.Firm.GetStartedAt().AsTime().Add(time.Duration(at) * time.Millisecond))
	}
	page, err := v.PageSteps(v.ctx, r)
	v.url.Path = v.At("timeline")
	return pageData{"Steps": page.GetSteps(), "Pager": v.byCursor("before", page.GetNext())}, err
}

// Moment returns a link to the timeline with its slider at the given time.
func (v *view) Moment(t *timestamppb.Timestamp) string {
	return v.At("timeline") + "?at=" + text(t.AsTime().Sub(v.Firm.GetStartedAt().AsTime()).Milliseconds()+1)
}
