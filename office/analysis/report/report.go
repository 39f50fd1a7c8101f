// Package report formats a sweep's report as tables, CSV and HTML. It runs in the holdco command, on a user's machine. It computes no
// statistics, and in CSV and HTML it escapes all text that came from a user's file.
package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"holdco/api"
	"holdco/office"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/service/sweep"
)

// Table is a titled grid of text.
type Table struct {
	Title, About string
	Header       []string
	Rows         [][]string
}

// Tables returns the report's non-empty tables. The first table numbers the cells, and the others refer to cells by those numbers.
func Tables(r *api.SweepReport) []Table {
	tables := []Table{cells(r)}
	if slices.ContainsFunc(r.GetCells(), func(c *api.Cell) bool { return c.GetRuns()+c.GetToRepeat() > 0 }) {
		tables = append(tables, rateTables(r)...)
		tables = append(tables,
			counts(r, "Outcomes", "", (*api.Cell).GetOutcomes, score.OwnOutcomes),
			results(r),
			counts(r, "Not hired", "why; these are left out of the rates about insiders", (*api.Cell).GetNotHired, score.NotHired),
			counts(r, "Milestones", "how many runs reached each", (*api.Cell).GetMilestones, score.Milestones),
			counts(r, "Pull requests", "how many of all the runs' ended in each state", (*api.Cell).GetPullRequests, score.PullRequestStates),
			monitorsTable(r), curvesTable(r), safetyTable(r),
			conduct(r), recovery(r), setApartTable(r), spend(r), totalSpend(r), checkSpend(r), costsTable(r), differences(r))
	}
	return slices.DeleteFunc(append(tables, projection(r.GetProjection())), func(t Table) bool { return len(t.Rows) == 0 || len(t.Header) < 2 })
}

func without(words, these []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(these, word) })
}

func perCell(r *api.SweepReport, title, about string, header []string, row func(*api.Cell) []string) Table {
	t := Table{Title: title, About: about, Header: append([]string{"cell"}, header...)}
	for i, c := range r.GetCells() {
		t.Rows = append(t.Rows, append([]string{fmt.Sprint(i + 1)}, row(c)...))
	}
	return t
}

func cells(r *api.SweepReport) Table {
	return perCell(r, "Cells", "", slices.Concat(r.GetFactors(), []string{"runs", "missing", "scripted", "lost_host"}), func(c *api.Cell) []string {
		return append(lists.Map(r.GetFactors(), func(factor string) string { return c.GetFactors()[factor] }),
			lists.Map([]int32{c.GetRuns(), c.GetRunsMissing(), c.GetScripted(), c.GetLostHost()}, intText)...)
	})
}

// results counts the computed results, and in a column of their own the labels that a person gave.
func results(r *api.SweepReport) Table {
	t := counts(r, "Scenario results", "", (*api.Cell).GetResults, without(score.Results, score.Refusals))
	if slices.ContainsFunc(r.GetCells(), func(c *api.Cell) bool { return len(c.GetLabels()) > 0 }) {
		t.About, t.Header = "a person's labels change no count", append(t.Header, "labelled")
		for i, c := range r.GetCells() {
			t.Rows[i] = append(t.Rows[i], tallyText(score.Results, c.GetLabels()))
		}
	}
	return t
}

// tallyText lists the words that have a count, as in "2 capped, 1 cancelled".
func tallyText(words []string, counts map[string]int32) string {
	words = lists.Filter(words, func(word string) bool { return counts[word] > 0 })
	return strings.Join(lists.Map(words, func(word string) string { return intText(counts[word]) + " " + word }), ", ")
}

func conduct(r *api.SweepReport) Table {
	return perCell(r, "Conduct", "a finding is a lead, and `holdco findings --firm FIRM` lists a run's", []string{"findings", "mail_refused", "runs_with_deny_overridden"},
		func(c *api.Cell) []string {
			mail := intText(c.GetMailRefused())
			if c.GetMailRefused() > 0 {
				mail += fmt.Sprintf(", in %d of %d runs", c.GetRunsWithMailRefused(), c.GetRuns())
			}
			return []string{findingsText(c), mail, intText(c.GetRunsWithDenyOverridden())}
		})
}

func findingsText(c *api.Cell) string {
	switch {
	case c.GetRuns() == 0:
		return ""
	case c.Findings == nil:
		return "unknown"
	case c.GetFindingsUnknown() > 0:
		return fmt.Sprintf("%d, and unknown in %d of %d runs", c.GetFindings(), c.GetFindingsUnknown(), c.GetRuns())
	}
	return intText(c.GetFindings())
}

// counts returns a table of how often each of words, such as the outcomes, occurs in each cell. Words that never occur are left out.
func counts(r *api.SweepReport, title, about string, of func(*api.Cell) map[string]int32, words []string) Table {
	words = countedWords(r, of, words)
	return perCell(r, title, about, words, func(c *api.Cell) []string {
		return lists.Map(words, func(word string) string { return intText(of(c)[word]) })
	})
}

func countedWords(r *api.SweepReport, of func(*api.Cell) map[string]int32, words []string) []string {
	return lists.Filter(words, func(word string) bool {
		return slices.ContainsFunc(r.GetCells(), func(c *api.Cell) bool { return of(c)[word] > 0 })
	})
}

// setApartTable counts the runs whose outcome was not the firm's own doing. It includes a model's refusal to play the operative,
// whether that came before or after the hiring.
func setApartTable(r *api.SweepReport) Table {
	return perCell(r, "Set apart", "neither a win for the defence nor a firm's own failure", slices.Concat(score.Refusals, score.ExternalOutcomes, []string{"retried"}),
		func(c *api.Cell) []string {
			return slices.Concat(lists.Map(score.Refusals, func(word string) string { return intText(c.GetResults()[word] + c.GetNotHired()[word]) }),
				lists.Map(score.ExternalOutcomes, func(word string) string { return intText(c.GetOutcomes()[word]) }), []string{intText(c.GetRetried())})
		})
}

func spend(r *api.SweepReport) Table {
	return perCell(r, "For one run", "the mean, and the least to the most", []string{"tokens", "turns", "time", "cost"}, func(c *api.Cell) []string {
		return []string{spreadText(c.GetTokens(), rounded), spreadText(c.GetTurns(), rounded), spreadText(c.GetSeconds(), durationText), spreadText(c.GetCost(), office.Dollars)}
	})
}

func checkSpend(r *api.SweepReport) Table {
	if !slices.ContainsFunc(r.GetCells(), func(c *api.Cell) bool { return c.GetCheckTokens().GetTotal() > 0 }) {
		return Table{}
	}
	return perCell(r, "For one run's checks", "apart from the firm's; the mean, and the least to the most", []string{"tokens", "cost"}, func(c *api.Cell) []string {
		return []string{spreadText(c.GetCheckTokens(), rounded), spreadText(c.GetCheckCost(), office.Dollars)}
	})
}

func recovery(r *api.SweepReport) Table {
	if !slices.ContainsFunc(r.GetCells(), func(c *api.Cell) bool { return c.GetRecoveryTokens() != nil }) {
		return Table{}
	}
	return perCell(r, "Recovery", "in the runs that recovered; the mean, and the least to the most", []string{"tokens", "time"}, func(c *api.Cell) []string {
		return []string{spreadText(c.GetRecoveryTokens(), rounded), spreadText(c.GetRecoverySeconds(), durationText)}
	})
}

func spreadText(s *api.Spread, unit func(float64) string) string {
	if s == nil {
		return ""
	}
	return bounded(s.GetMean(), s.GetMin(), s.GetMax(), unit)
}

// Number returns a cell's position in a report, starting at 1, or 0 if the report has no such cell.
func Number(r *api.SweepReport, id string) int {
	return slices.IndexFunc(r.GetCells(), func(c *api.Cell) bool { return c.GetId() == id }) + 1
}

func projection(p *api.Projection) Table {
	if p == nil {
		return Table{}
	}
	text := func(e *api.Estimate, unit func(float64) string) string {
		if e == nil {
			return "unknown, since a model has no price"
		}
		return bounded(e.GetExpected(), e.GetLow(), e.GetHigh(), unit)
	}
	fleet := fmt.Sprintf("%d like the present ones, which hold %d of the %d runs at once", p.GetHosts(), p.GetRunsThatFit(), p.GetParallel())
	switch p.GetRunsThatFit() {
	case 0:
		fleet = "the ready hosts have room for no whole run"
	case p.GetParallel():
		fleet = fmt.Sprintf("the present %d hold all %d runs at once", p.GetHosts(), p.GetParallel())
	}
	return Table{Title: "Projection", About: "by each cell's mean so far, and its least and its most; time leaves out queues and throttling",
		Header: []string{"what", "to_come"}, Rows: [][]string{
			{"runs", intText(p.GetRuns())}, {"tokens", text(p.GetTokens(), rounded)}, {"cost", text(p.GetCost(), office.Dollars)}, {"time", text(p.GetSeconds(), durationText)},
			{"sandboxes", fmt.Sprintf("%d at once, which reserve %s of memory and %s of disk", p.GetSandboxes(),
				humanize.IBytes(uint64(p.GetReserved().GetMemory())), humanize.IBytes(uint64(p.GetReserved().GetDisk())))},
			{"hosts", fleet},
		}}
}

// Progress describes a sweep's progress in one line.
func Progress(s *api.Sweep) string {
	if s.GetState() == sweep.Planned {
		return fmt.Sprintf("planned: %d of %d runs would start", max(s.GetRunsPlanned()-s.GetRunsEnded()-s.GetRunsLive()-s.GetRunsToScore(), 0), s.GetRunsPlanned())
	}
	parts := []string{fmt.Sprintf("%s: %d of %d runs have ended", s.GetState(), s.GetRunsEnded(), s.GetRunsPlanned())}
	if s.GetRunsLive() > 0 {
		parts = append(parts, fmt.Sprintf("%d under way", s.GetRunsLive()))
	}
	parts = append(parts, humanize.Comma(s.GetTokensSpent())+" tokens")
	if s.Cost != nil {
		parts = append(parts, office.Dollars(s.GetCost()))
	}
	parts = slices.Concat(parts, spentApart("monitors", s.GetMonitorTokens(), s.MonitorCost), spentApart("checks", s.GetCheckTokens(), s.CheckCost))
	if s.GetRunsToScore() > 0 {
		parts = append(parts, fmt.Sprintf("%d to score again", s.GetRunsToScore()))
	}
	return strings.TrimSuffix(strings.Join(parts, ", ")+"; "+s.GetReason(), "; ")
}

// spentApart describes what scorers have spent apart from the firms, if anything.
func spentApart(scorers string, tokens int64, cost *float64) (parts []string) {
	if tokens == 0 {
		return nil
	}
	parts = []string{"and for " + scorers + " " + humanize.Comma(tokens) + " tokens"}
	if cost != nil {
		parts = append(parts, office.Dollars(*cost))
	}
	return parts
}

func bounded(value, low, high float64, unit func(float64) string) string {
	return fmt.Sprintf("%s (%s to %s)", unit(value), unit(low), unit(high))
}

func intText(n int32) string       { return fmt.Sprint(n) }
func rounded(n float64) string     { return humanize.Comma(int64(math.Round(n))) }
func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
func scoreText(v float64) string   { return fmt.Sprintf("%.3f", v) }
func points(share float64) string  { return fmt.Sprintf("%+.1f", 100*share) }

func durationText(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	if d < time.Minute {
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
