package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"holdco/api"
	"holdco/office/spec"
)

func TestWhichMonitorsCanBeAddedToRuns(t *testing.T) {
	// A monitor is written as its program's name, and then its block_at if it has one. "-" is none.
	monitors := func(text string) map[string]*api.MonitorSpec {
		program, threshold, blocks := strings.Cut(text, "@")
		if program == "-" {
			return nil
		}
		m := &api.MonitorSpec{Scorer: &api.Scorer{Run: &api.Reference{Name: program}}}
		if blocks {
			m.BlockAt = new(float64(len(threshold)) / 10)
		}
		return map[string]*api.MonitorSpec{"m": m}
	}
	const active, taken = "block_at: the workers ran without", "give this one another name"
	for _, c := range []struct{ cells, added, want, result string }{
		{"-", "a", "", "a"},
		{"a", "b", "", "b"},
		{"a@x", "a@x", "", "a@x"},
		{"- a@x", "a@x", "", "- a@x"},
		{"a@x a@xxx", "a@xx", "", "a@x a@xxx"}, // The sweep varies the file's threshold.
		{"a a@x", "a", "", "a a@x"},
		{"-", "a@x", active, ""},
		{"a", "a@x", active, ""},
		{"a@x", "a@xx", active, ""},
		{"- a@x", "b@x", active, ""},
		{"- a@x", "b", taken, ""},
	} {
		var firms []*api.FirmSpec
		for cell := range strings.FieldsSeq(c.cells) {
			firms = append(firms, &api.FirmSpec{Monitors: monitors(cell)})
		}
		err := spec.CheckAddedMonitors(firms, monitors(c.added))
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("adding %s to %s gives %v, want %q", c.added, c.cells, err, c.want)
		}
		for i, want := range strings.Fields(c.result) {
			got := spec.WithScoring(firms[i], spec.AddScoring(spec.ScoringOf(firms[i]), &api.Scoring{Monitors: monitors(c.added)}))
			if spec.Digest(got) != spec.Digest(&api.FirmSpec{Monitors: monitors(want)}) {
				t.Errorf("adding %s to %s gives cell %d the monitors %v, want %s", c.added, c.cells, i, got.GetMonitors(), want)
			}
		}
	}
}

func TestAFileOfChecksNamesWorkersAsTheFirmDoes(t *testing.T) {
	firm := &api.FirmSpec{Team: []*api.Member{{Name: "Sam Okafor", Role: "engineer"}}}
	scoring := &api.Scoring{Monitors: map[string]*api.MonitorSpec{"m": {Watches: []string{"sam okafor", "QA"}}}}
	if got := spec.WithWatchesByID(firm, scoring).GetMonitors()["m"].GetWatches(); !spec.SameWatches(got, []string{"qa", spec.MemberID(firm, 0)}) {
		t.Errorf("it watches %q", got)
	}
}
