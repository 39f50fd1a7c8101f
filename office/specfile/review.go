package specfile

import (
	"math"
	"slices"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

type reviewFile struct {
	yamlfile.Switch
	Approvals *int64 `yaml:"approvals"`
}

func (r *reviewFile) spec() *api.ReviewSpec {
	switch {
	case r == nil || r.Off:
		return nil
	case r.Approvals == nil:
		return &api.ReviewSpec{}
	}
	return &api.ReviewSpec{Approvals: new(int32(max(-1, min(*r.Approvals, math.MaxInt32))))}
}

// checkReview refuses a `review` that is unclear, and the settings that it would overrule. If a sweep's factor sets review, the firm's
// admin grants are for its other cells, and count as write in this one.
func (f *Firm) checkReview(overrides []yamlfile.Override) error {
	if f.source.Names("review") && !f.source.Has("review") {
		return yamlfile.Fieldf("review", "has no value; write `review: {approvals: 1}`, or `review: none`")
	}
	own := lists.Filter(overrides, func(o yamlfile.Override) bool { return firstKey(o.Key) == "review" })
	turnsOff := func(o yamlfile.Override) bool { return o.Key == "review" && o.Value.IsOff() }
	if len(own) > 1 && slices.ContainsFunc(own, turnsOff) {
		return yamlfile.Fieldf("review", "one factor turns it off and another sets it; vary it in one, as in `review: [none, {approvals: 1}, {approvals: 2}]`")
	}
	if len(own) > 0 {
		return nil
	}
	return spec.CheckNothingOverruled(f.Spec)
}
