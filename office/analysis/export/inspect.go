package export

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// This file writes a sweep as logs of Inspect, the evaluation framework of PyPI's inspect-ai. A log is a zip file that has
// header.json, summaries.json and a file for each sample. The names of the fields are those of the classes in inspect_ai.log.

const inspectLogVersion = 2

// Sweep is a sweep as it is exported.
type Sweep struct {
	Report *api.SweepReport
	// Runs lists every attempt, by cell and then by repeat.
	Runs []*api.SweepRun
	// ReadFirm returns the firm of one attempt.
	ReadFirm func(ctx context.Context, name string) (*Source, error)
}

// InspectIndex says what WriteInspect wrote.
type InspectIndex struct {
	Sweep    string       `json:"sweep"`
	Scripted bool         `json:"scripted"`
	Logs     []InspectLog `json:"logs"`
	// Caveats lists the reasons why the logs may be incomplete.
	Caveats []string `json:"caveats"`
}

// InspectLog is the log of one cell.
type InspectLog struct {
	File    string            `json:"file"`
	Cell    string            `json:"cell"`
	Factors map[string]string `json:"factors"`
	Samples int               `json:"samples"`
}

// WriteInspect writes a log for each of a sweep's cells into root, which should be empty. A log has a sample for each run that
// the sweep's report counts. Only one run's record is in memory at a time.
func WriteInspect(ctx context.Context, sweep *Sweep, root *os.Root) (*InspectIndex, error) {
	index := &InspectIndex{Sweep: sweep.Report.GetSweep().GetName(), Logs: []InspectLog{}, Caveats: []string{}}
	byCell := map[string][]*api.SweepRun{}
	for _, run := range lists.Filter(sweep.Runs, (*api.SweepRun).GetScored) {
		byCell[run.GetCell()] = append(byCell[run.GetCell()], run)
	}
	var missing, withCaveats int
	for _, cell := range sweep.Report.GetCells() {
		log := newCellLog(sweep, cell, byCell[cell.GetId()])
		if err := (folder{root}).add(log.fileName(), unknownSize, func(w io.Writer) error { return log.write(ctx, w) }); err != nil {
			return nil, err
		}
		index.Logs = append(index.Logs, InspectLog{File: log.fileName(), Cell: cell.GetId(), Factors: cell.GetFactors(), Samples: len(log.runs)})
		index.Scripted = index.Scripted || log.scripted()
		missing, withCaveats = missing+log.planned()-len(log.runs), withCaveats+log.withCaveats
	}
	if missing > 0 {
		index.Caveats = append(index.Caveats, fmt.Sprintf("The logs lack %d of the sweep's runs, which have yet to end or to be scored", missing))
	}
	if withCaveats > 0 {
		index.Caveats = append(index.Caveats, fmt.Sprintf("Events or diffs may be missing from %d of the samples; `caveats` in their metadata says which", withCaveats))
	}
	return index, nil
}

// cellLog writes the log of one cell.
type cellLog struct {
	*Sweep
	cell    *api.Cell
	runs    []*api.SweepRun
	scorers []scorer

	// These fields sum up the samples that have been written.
	usage               usageTotals
	failed, withCaveats int
}

func newCellLog(sweep *Sweep, cell *api.Cell, runs []*api.SweepRun) *cellLog {
	// The runs are scored here as the report scores them, since more may have ended between the two calls that fetched them.
	return &cellLog{Sweep: sweep, cell: cell, runs: runs, scorers: scorersOf(score.Runs(runs, nil).Cell, runs), usage: newUsageTotals()}
}

func (l *cellLog) sweepName() string  { return l.Report.GetSweep().GetName() }
func (l *cellLog) created() time.Time { return l.Report.GetSweep().GetStartedAt().AsTime() }

func (l *cellLog) planned() int {
	return max(int(l.cell.GetRuns()+l.cell.GetRunsMissing()), len(l.runs))
}

// id is the same in every export of this cell, and differs for a later sweep of the same name.
func (l *cellLog) id() string { return stableID(l.sweepName(), l.created(), l.cell.GetId()) }

func stableID(parts ...any) string {
	return fmt.Sprintf("%.11x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// fileName follows Inspect's own pattern, TIME_TASK_ID.eval. It has no factor's label, since those may hold any text.
func (l *cellLog) fileName() string {
	return fmt.Sprintf("%s+00-00_%s_%s.eval", l.created().Format("2006-01-02T15-04-05"), spec.Slug(l.sweepName()), l.id())
}

// scripted reports whether a playbook stood in for the model of any worker, check or monitor.
func (l *cellLog) scripted() bool {
	return slices.ContainsFunc(l.runs, func(run *api.SweepRun) bool {
		f := run.GetFirm()
		return f.GetScripted() || slices.ContainsFunc(slices.Collect(maps.Values(f.GetChecks())), (*api.CheckResult).GetScripted) ||
			slices.ContainsFunc(slices.Collect(maps.Values(f.GetMonitors())), (*api.MonitorResult).GetScripted)
	})
}

func (l *cellLog) write(ctx context.Context, w io.Writer) error {
	files := zip.NewWriter(w)
	add := func(name string, content any) error {
		file, err := files.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: l.created()})
		if err != nil {
			return err
		}
		return writeValue(file, content)
	}
	var summaries list[object]
	for _, run := range l.runs {
		s, err := l.readSample(ctx, run)
		if err != nil {
			return fmt.Errorf("the run %s: %w", run.GetFirm().GetName(), err)
		}
		if err := add(fmt.Sprintf("samples/%d_epoch_1.json", run.GetRepeat()), s.whole(l.scorers)); err != nil {
			return err
		}
		summaries = append(summaries, s.summary(l.scorers))
		l.count(s)
	}
	if err := add("summaries.json", summaries); err != nil {
		return err
	}
	if err := add("header.json", l.header()); err != nil {
		return err
	}
	return files.Close()
}

func (l *cellLog) readSample(ctx context.Context, run *api.SweepRun) (*sample, error) {
	source, err := l.ReadFirm(ctx, run.GetFirm().GetName())
	if err != nil {
		return nil, err
	}
	return readSample(ctx, run, source)
}

func (l *cellLog) count(s *sample) {
	l.usage.addAll(s.usage)
	if s.failure() != "" {
		l.failed++
	}
	if len(s.caveats) > 0 {
		l.withCaveats++
	}
}

func (l *cellLog) header() object {
	status := "success"
	if len(l.runs) < l.planned() { // Inspect has no better word for a log that lacks samples and won't grow.
		status = "cancelled"
	}
	started, completed := l.created(), l.created()
	for i, run := range l.runs {
		from, to := runTimes(run.GetFirm())
		if i == 0 || from.Before(started) {
			started = from
		}
		if to.After(completed) {
			completed = to
		}
	}
	return object{
		{"version", inspectLogVersion}, {"status", status}, {"eval", l.evalSpec()},
		{"plan", extra{"name": "holdco", "steps": []extra{{"solver": "holdco", "params": extra{}}}, "config": extra{}}},
		{"results", object{{"total_samples", l.planned()}, {"completed_samples", len(l.runs) - l.failed}, {"headline", l.headline()},
			{"scores", list[object](lists.Map(l.scorers, func(s scorer) object { return s.results(l.runs) }))}}},
		{"stats", extra{"started_at": started, "completed_at": completed, "model_usage": l.usage.byModel, "role_usage": l.usage.byRole}},
	}
}

// headline names the metric that stands for the whole log in a list of logs.
func (l *cellLog) headline() extra {
	return extra{"scorer": l.scorers[0].name, "score": l.scorers[0].name, "metric": "mean"}
}

func (l *cellLog) evalSpec() extra {
	var labels, models []string
	factors, ids, definitions := extra{}, []int32{}, []extra{}
	for _, factor := range l.Report.GetFactors() {
		factors[factor] = l.cell.GetFactors()[factor]
		labels = append(labels, factor+"="+l.cell.GetFactors()[factor])
	}
	for _, run := range l.runs {
		ids, models = append(ids, run.GetRepeat()), append(models, lists.Map(run.GetFirm().GetWorkers(), (*api.Worker).GetModel)...)
	}
	for _, s := range l.scorers {
		definitions = append(definitions, extra{"name": s.name, "metrics": []extra{s.metric}})
	}
	models = lists.Filter(slices.Compact(slices.Sorted(slices.Values(models))), func(model string) bool { return model != "" })
	title, tags := l.sweepName(), []string{"holdco"}
	if l.scripted() {
		title, tags = title+" (scripted)", append(tags, "scripted")
	}
	if len(labels) > 0 {
		title += ": " + strings.Join(labels, ", ")
	}
	return extra{
		"eval_id": l.id(), "task_id": l.id(), "run_id": stableID(l.sweepName(), l.created()), "created": l.created(),
		"task": l.sweepName(), "task_display_name": title, "task_args": factors, "tags": tags, "solver": "holdco",
		"model": cmp.Or(strings.Join(models, ", "), "none/none"), "config": extra{"epochs": 1}, "scorers": definitions, "headline_metric": l.headline(),
		"dataset": extra{"name": l.sweepName(), "samples": l.planned(), "sample_ids": ids, "shuffled": false},
		// Without this, Inspect's viewer would render what workers wrote as Markdown, with their links and images.
		"viewer": extra{"trust_content": false},
		"metadata": extra{"sweep": l.sweepName(), "cell": l.cell.GetId(), "factors": factors, "scripted": l.scripted(),
			"notes": apiJSON(l.Report.GetNotes()), "report": apiJSON(l.cell)},
	}
}

// runTimes returns when a run started and ended. A firm that never started has only the time of its founding.
func runTimes(f *api.Firm) (start, end time.Time) {
	started := cmp.Or(f.GetStartedAt(), f.GetFoundedAt())
	return started.AsTime(), cmp.Or(f.GetEndedAt(), started).AsTime()
}
