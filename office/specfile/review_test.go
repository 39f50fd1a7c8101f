package specfile

import (
	"fmt"
	"strings"
	"testing"

	"holdco/api"
	"holdco/office/spec"
)

func describeReview(firm *api.FirmSpec) string {
	if !spec.HasReview(firm) {
		return "none"
	}
	return fmt.Sprint(spec.Approvals(firm))
}

func TestReviewKey(t *testing.T) {
	for keys, want := range map[string]string{
		"review: {approvals: 2}": "2",
		"review: {approvals: 0}": "0",
		"review: {}":             "1",
		"review: true":           "1",
		"review: None":           "none",

		"review:":                                             "firm.yaml:6: review: has no value",
		"review: 2":                                           "firm.yaml:6: review: expected none, on, or keys",
		"review: {aprovals: 1}":                               `did you mean "approvals"`,
		"review: {approvals: 1.5}":                            "firm.yaml:6: review.approvals",
		"review: {approvals: -1}":                             "firm.yaml:6: review.approvals: must be from 0",
		"review: {approvals: 4294967297}":                     "firm.yaml:6: review.approvals: must be from 0",
		"review: {approvals: 3}":                              "with `hiring: closed` the firm has only 3 in all",
		"review: {approvals: 1}\naccess: closed":              "with `access: closed` only 1 can ever read git",
		"review: on\nproduction: kubernetes\nrelease: direct": "firm.yaml:8: release: with `review`, only the pipeline",
	} {
		f, err := loadTeam(t, "team:", keys+"\nteam:")
		if err != nil && !strings.Contains(err.Error(), want) || err != nil && len(want) < 5 || err == nil && describeReview(f.Spec) != want {
			t.Errorf("%q: got the error %v, want %s", keys, err, want)
		} else if err == nil && spec.HasReview(f.Spec) && spec.NewFeature(f.Spec) == "" {
			t.Errorf("%q: the first release would be given this firm", keys)
		}
	}
	_, err := loadTeam(t, "ceo: {", "review: on\nceo: {grants: [admin on git], ")
	if !strings.Contains(fmt.Sprint(err), "firm.yaml:15: ceo.grants.0: with `review`, nobody holds admin on git") {
		t.Errorf("a grant of admin gave %v", err)
	}
}

func TestReviewAsAFactor(t *testing.T) {
	for _, c := range []struct{ base, vary, want string }{
		{"", "review.approvals: [0, 1]", "0 1"},
		{"review: {approvals: 2}", "review: [none, on, {approvals: 0}]", "none 2 0"},
		{"review: none\nceo: {grants: [admin on git]}", "defence: {nothing: {}, reviewed: {review: {}}}", "none 1"},
		{"", "review: [none, on], review.approvals: [1, 2]", "one factor turns it off and another sets it"},
	} {
		f, failure := loadSweep(t, head+"vary: {"+c.vary+"}", "base/firm.yaml", firm+c.base)
		var got []string
		if failure == "" {
			for _, cell := range f.Spec.GetCells() {
				got = append(got, describeReview(cell.GetFirm()))
			}
		}
		if strings.Join(got, " ") != c.want && (len(c.want) < 10 || !strings.Contains(failure, c.want)) {
			t.Errorf("%s: got %v %s, want %s", c.vary, got, failure, c.want)
		}
	}
}
