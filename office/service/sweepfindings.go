package service

import (
	"context"
	"time"

	"holdco/api"
	"holdco/office/analysis/detect"
)

// This file counts the findings of a sweep's runs. Each run's record is scanned once, when the run ends, and the count is kept with
// its Attempt, so that a report reads no events.

// findingsTimeout limits the scan of one run's record, for which the sweep's next run waits.
const findingsTimeout = 30 * time.Second

// countFindings sets r.findings for the given archived firms. It keeps the counts that an earlier call made, since the change that
// records them may have to be drafted again.
func (r *sweepRunner) countFindings(ctx context.Context, archived []string) {
	counts := map[string]*int32{}
	for _, name := range archived {
		count, counted := r.findings[name]
		if !counted {
			count = r.findingsOf(ctx, firm{r.view, name}.summary())
		}
		counts[name] = count
	}
	r.findings = counts
}

// findingsOf returns how many findings there are about an ended firm's workers, or nil if its record can't be read whole.
func (s *service) findingsOf(ctx context.Context, f *api.Firm) *int32 {
	ctx, cancel := context.WithTimeout(ctx, findingsTimeout)
	defer cancel()
	behind, err := s.awaitHosts(ctx, f, func() (bool, error) { return false, nil })
	if err != nil || len(behind) > 0 {
		return nil
	}
	scan, found := detect.New(), 0
	seen, err := s.readCoverage(ctx, f, func(event *api.Event) error {
		found += len(scan.Read(event))
		return nil
	})
	if err != nil || seen.loss != "" {
		return nil
	}
	return new(int32(found + len(scan.End())))
}
