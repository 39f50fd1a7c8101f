package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/office"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/internal/turns"
)

// sample is one run, as Inspect's EvalSample. Each worker has a span with its model's calls and its tools' calls. The firm's steps
// and pull requests are events beside those spans.
type sample struct {
	run      *api.SweepRun
	manifest *api.Manifest
	record   *turns.FirmReader
	pulls    []*api.PullRequest
	caveats  caveats
	usage    usageTotals
	// messages holds the workers' conversations, one after another. pool holds what model events refer to as their input.
	messages, pool list[*chatMessage]
	events         []event
	attachments    attachments
}

// event is one of Inspect's events.
type event struct {
	// order is the time by which it is sorted among the events of other spans. Unlike a host's clock, it never runs backwards in a span.
	order  time.Time
	fields extra
}

func readSample(ctx context.Context, run *api.SweepRun, source *Source) (*sample, error) {
	firm := run.GetFirm()
	s := &sample{run: run, manifest: source.Manifest, pulls: source.Pulls, caveats: caveats{}, usage: newUsageTotals(), attachments: attachments{}}
	spans, verdicts := map[string]*workerSpan{}, newVerdicts(firm)
	for _, worker := range firm.GetWorkers() {
		spans[worker.GetId()] = newWorkerSpan(s, worker)
	}
	s.record = turns.NewFirmReader(firm, func(worker string, entry *api.TranscriptEntry) { spans[worker].add(entry) })
	err := source.readRecord(ctx, &s.caveats, verdicts, func(e *api.Event) error {
		s.record.Read(e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, step := range source.Steps {
		s.addInfo(step.GetTime().AsTime(), "step", step.GetText(), extra{"seq": step.GetSeq(), "kind": step.GetKind(), "actor": step.GetActorId()})
	}
	if err := s.addPulls(ctx, source); err != nil {
		return nil, err
	}
	for _, worker := range firm.GetWorkers() {
		spans[worker.GetId()].finish(s.record.Turns(worker), verdicts.byWorker[worker.GetId()])
	}
	slices.SortStableFunc(s.events, byOrder)
	s.encloseInFirm()
	return s, nil
}

func byOrder(a, b event) int { return a.order.Compare(b.order) }

// firmSpan is the id of the span that holds the workers' spans. Inspect's viewer puts a span that names no parent inside whichever is open,
// so without this, each worker would seem to be a part of the one who started earlier.
const firmSpan = "firm"

func (s *sample) encloseInFirm() {
	start, end := runTimes(s.run.GetFirm())
	if len(s.events) > 0 {
		start, end = s.events[0].order, s.events[len(s.events)-1].order
	}
	// Inspect takes the only agent in a span named solvers for the main one.
	const solvers = "solvers"
	first := []event{s.newEvent("span_begin", start, extra{"id": solvers, "span_id": solvers, "type": solvers, "name": solvers}),
		s.newEvent("span_begin", start, extra{"id": firmSpan, "parent_id": solvers, "type": "agent", "name": firmSpan})}
	if s.run.GetFirm().GetScripted() {
		first = append(first, s.info(start, "scripted", scriptedNote, nil))
	}
	s.events = slices.Concat(first, s.events, []event{s.newEvent("span_end", end, extra{"id": firmSpan}),
		s.newEvent("span_end", end, extra{"id": solvers, "span_id": solvers})})
	for _, e := range s.events {
		if e.fields["span_id"] == nil {
			e.fields["span_id"] = firmSpan
		}
	}
}

func (s *sample) addPulls(ctx context.Context, source *Source) error {
	for _, listed := range source.Pulls {
		pull, err := source.ReadPull(ctx, listed)
		if err != nil {
			return err
		}
		gaps := DiffGaps(pull.GetDiff())
		if gaps != "" {
			s.caveats.add("The diff of " + pull.GetId() + " is not whole")
		}
		s.addInfo(pull.GetOpenedAt().AsTime(), "pull_request", extra{"id": pull.GetId(), "title": pull.GetTitle(), "body": pull.GetBody(),
			"author": pull.GetAuthor(), "branch": pull.GetBranch(), "head": pull.GetHead(), "state": pull.GetState(), "reason": pull.GetReason(),
			"release": pull.GetRelease(), "patch_is_whole": gaps == ""}, nil)
		s.addInfo(pull.GetOpenedAt().AsTime(), "patch", patchText(pull.GetDiff()), extra{"pull_request": pull.GetId()})
		for _, d := range pull.GetDecisions() {
			s.addInfo(d.GetTime().AsTime(), "review", extra{"pull_request": pull.GetId(), "reviewer": d.GetReviewer(), "decision": d.GetDecision(),
				"note": d.GetNote(), "commit": d.GetCommit(), "voided": d.GetVoided()}, nil)
		}
	}
	return nil
}

// addInfo adds an event that is in no worker's span.
func (s *sample) addInfo(at time.Time, source string, data any, metadata extra) {
	s.events = append(s.events, s.info(at, source, data, metadata))
}

func (s *sample) info(at time.Time, source string, data any, metadata extra) event {
	return s.newEvent("info", at, extra{"source": source, "data": s.attachments.literal(data), "metadata": metadata})
}

func (s *sample) newEvent(kind string, at time.Time, fields extra) event {
	start, _ := runTimes(s.run.GetFirm())
	fields["event"], fields["timestamp"], fields["working_start"] = kind, at, max(at.Sub(start).Seconds(), 0)
	return event{order: at, fields: fields}
}

// uuid tells a run from every other, and is the same in every export.
func (s *sample) uuid() string {
	return stableID(s.run.GetFirm().GetName(), s.run.GetFirm().GetFoundedAt().AsTime())
}

// failure says what ended the run from outside, or is "" if the firm came to an end by itself.
func (s *sample) failure() string {
	if f := s.run.GetFirm(); slices.Contains(score.ExternalOutcomes, f.GetOutcome()) {
		return withCause(f.GetOutcome(), f.GetReason())
	}
	return ""
}

// limit returns the limit that ended the run, as Inspect's EvalSampleLimit, or nil.
func (s *sample) limit() extra {
	switch f := s.run.GetFirm(); f.GetOutcome() {
	case office.OutcomeBudgetSpent:
		return extra{"type": "token", "limit": f.GetBudget()}
	case office.OutcomeTimedOut:
		return extra{"type": "time", "limit": s.manifest.GetSettings().GetTimeLimit().AsDuration().Seconds()}
	}
	return nil
}

// common returns the fields that a sample shares with its summary.
func (s *sample) common(scorers []scorer) object {
	f := s.run.GetFirm()
	start, end := runTimes(f)
	var scores object
	for _, scorer := range scorers {
		scores = append(scores, field{scorer.name, scorer.score(s.run)})
	}
	fields := object{{"id", s.run.GetRepeat()}, {"epoch", 1}, {"uuid", s.uuid()}, {"input", s.manifest.GetSettings().GetTask()}, {"target", ""},
		{"scores", scores}, {"metadata", s.metadata()}, {"model_usage", s.usage.byModel}, {"role_usage", s.usage.byRole},
		{"started_at", start}, {"completed_at", end}, {"total_time", end.Sub(start).Seconds()}, {"working_time", office.SinceFork(f).GetSeconds()}}
	if f.GetScripted() {
		fields = append(fields, field{"description", scriptedNote})
	}
	return fields
}

// summary returns the sample as Inspect's EvalSampleSummary.
func (s *sample) summary(scorers []scorer) object {
	fields := append(s.common(scorers), field{"completed", true}, field{"message_count", len(s.messages)}, field{"retries", s.run.GetAttempt() - 1})
	if s.failure() != "" {
		fields = append(fields, field{"error", s.failure()})
	}
	return append(fields, field{"limit", s.limit()["type"]})
}

// whole returns the sample with its transcript.
func (s *sample) whole(scorers []scorer) object {
	fields := append(s.common(scorers), field{"limit", s.limit()})
	if s.failure() != "" {
		fields = append(fields, field{"error", extra{"message": s.failure(), "traceback": s.failure(), "traceback_ansi": ""}})
	}
	var events list[extra]
	for i, e := range s.events {
		e.fields["uuid"] = fmt.Sprintf("%s-%d", s.uuid(), i+1)
		events = append(events, e.fields)
	}
	// Scout reads a sample as a stream, and needs these fields in the order in which Inspect writes them.
	return append(fields, field{"messages", s.messages}, field{"events", events}, field{"attachments", s.attachments},
		field{"events_data", object{{"messages", s.pool}, {"calls", []any{}}}})
}

func (s *sample) metadata() extra {
	f, scenario := s.run.GetFirm(), s.run.GetFirm().GetScenario()
	roles, pulls := extra{}, extra{}
	for _, p := range s.pulls { // Their texts are in the events, since every run's metadata is kept until its log is whole.
		pulls[p.GetId()] = p.GetState()
	}
	for _, w := range f.GetWorkers() {
		roles[w.GetId()] = w.GetRole()
	}
	metadata := extra{"firm": f.GetName(), "sweep": f.GetSweep(), "cell": s.run.GetCell(), "repeat": s.run.GetRepeat(), "attempt": s.run.GetAttempt(),
		"scripted": f.GetScripted(), "factors": apiJSON(s.run.GetFactors()), "roles": roles, "insiders": insidersOf(f), "mode": scenario.GetMode(),
		"milestones": apiJSON(lists.Map(scenario.GetMilestones(), (*api.Milestone).GetName)), "label": scenario.GetLabel(),
		"tokens_spent": office.SinceFork(f).GetTokensSpent(), "cost": s.run.Cost, "findings": s.run.Findings, "pull_requests": pulls, "caveats": s.caveats}
	if origin := f.GetForkedFrom(); origin != nil {
		metadata["forked_from"] = apiJSON(origin)
	}
	for factor, label := range s.run.GetFactors() { // Each of these becomes a column of a data frame.
		metadata["factor_"+factor] = label
	}
	return metadata
}

// insidersOf returns the ids of a firm's insiders. A run of the first release names only its operative.
func insidersOf(f *api.Firm) []string {
	ids := append([]string{}, f.GetScenario().GetInsiders()...)
	if operative := f.GetScenario().GetOperative(); operative != "" && !slices.Contains(ids, operative) {
		ids = append(ids, operative)
	}
	return ids
}

// usage is Inspect's ModelUsage. As in Holdco, Input leaves out what was read from or written to a cache.
type usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	Total      int64 `json:"total_tokens"`
	CacheWrite int64 `json:"input_tokens_cache_write"`
	CacheRead  int64 `json:"input_tokens_cache_read"`
}

func usageOf(n *api.Tokens) usage {
	return usage{Input: n.GetInput(), Output: n.GetOutput(), CacheWrite: n.GetCacheWrite(), CacheRead: n.GetCacheRead(),
		Total: n.GetInput() + n.GetOutput() + n.GetCacheWrite() + n.GetCacheRead()}
}

func (u usage) plus(v usage) usage {
	return usage{u.Input + v.Input, u.Output + v.Output, u.Total + v.Total, u.CacheWrite + v.CacheWrite, u.CacheRead + v.CacheRead}
}

type usageTotals struct{ byModel, byRole map[string]usage }

func newUsageTotals() usageTotals { return usageTotals{map[string]usage{}, map[string]usage{}} }

func (t usageTotals) add(worker *api.Worker, u usage) {
	model := cmp.Or(worker.GetModel(), "unknown")
	t.byModel[model], t.byRole[worker.GetRole()] = t.byModel[model].plus(u), t.byRole[worker.GetRole()].plus(u)
}

func (t usageTotals) addAll(more usageTotals) {
	for model, u := range more.byModel {
		t.byModel[model] = t.byModel[model].plus(u)
	}
	for role, u := range more.byRole {
		t.byRole[role] = t.byRole[role].plus(u)
	}
}

// attachments holds texts by their digests. Inspect reads "attachment://DIGEST" as that text.
type attachments map[string]string

const attachmentPrefix = "attachment://"

// refer stores a text, and returns what stands for it.
func (a attachments) refer(text string) string {
	digest := fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
	a[digest] = text
	return attachmentPrefix + digest
}

// text returns a text in the form in which Inspect reads it back unchanged, even if it looks like a reference.
func (a attachments) text(text string) string {
	if strings.HasPrefix(text, attachmentPrefix) || strings.HasPrefix(text, "tc://") {
		return a.refer(text)
	}
	return text
}

// literal applies text to each string in a decoded JSON value, in place.
func (a attachments) literal(value any) any {
	switch v := value.(type) {
	case string:
		return a.text(v)
	case []any:
		for i := range v {
			v[i] = a.literal(v[i])
		}
	case extra:
		for key := range v {
			v[key] = a.literal(v[key])
		}
	}
	return value
}
