package office_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officetest"
	"holdco/office/internal/rows"
)

// longRun returns a firm with one step a second, by 50 workers in rotation. Each step costs 10 tokens, and every 10,000th is a
// release.
func longRun(steps uint64) *officetest.Firm {
	f, story := officetest.New(), map[string]proto.Message{}
	f.Rows[proto.MessageName(&rows.Firm{})] = map[string]proto.Message{"firm": &rows.Firm{Steps: steps}}
	f.Rows[proto.MessageName(&rows.Step{})] = story
	for seq := uint64(1); seq <= steps; seq++ {
		story[fmt.Sprintf("%010d", seq)] = &rows.Step{Step: &api.Step{Seq: seq, Time: timestamppb.New(f.Now.Add(time.Duration(seq) * time.Second)),
			Kind: map[bool]string{false: "mail", true: "release"}[seq%10_000 == 0], ActorId: fmt.Sprint("w", seq%50), TokensSpent: 10 * int64(seq)}}
	}
	return f
}

func TestLongRunIsReadInPages(t *testing.T) {
	f := longRun(100_000)
	seqs := func(r *api.PageStepsRequest) (all []uint64) {
		page := office.PageSteps(f, r)
		for _, step := range page.GetSteps() {
			all = append(all, step.GetSeq())
		}
		return append(all, page.GetNext())
	}
	for r, want := range map[*api.PageStepsRequest][]uint64{
		{Limit: 2}:                 {100_000, 99_999, 99_999},
		{Limit: 2, Before: 99_999}: {99_998, 99_997, 99_997},
		{Limit: 2, Before: 3}:      {2, 1, 0},
		{Limit: 1, Until: timestamppb.New(f.Now.Add(777 * time.Second))}: {777, 777},
		{Until: timestamppb.New(f.Now)}:                                  {0},
		{Kinds: []string{"release"}, Before: 30_000}:                     {20_000, 10_000, 0},
	} {
		if got := seqs(r); !slices.Equal(got, want) {
			t.Errorf("%v gives the steps and the next %v", r, got)
		}
	}
	if most := len(office.PageSteps(f, &api.PageStepsRequest{Limit: 1 << 30}).GetSteps()); most != 500 {
		t.Errorf("a page has %d steps", most)
	}

	timeline, marked := office.Timeline(f, 1000), 0
	for _, mark := range timeline.GetMarks() {
		marked += int(mark.GetCount())
	}
	if spent := timeline.GetTokensSpent(); marked != 100_000 || len(timeline.GetMarks()) > 5000 || !slices.IsSorted(spent) || spent[len(spent)-1] != 1_000_000 {
		t.Errorf("%d marks stand for %d steps, and the spend is %v", len(timeline.GetMarks()), marked, spent)
	}
}
