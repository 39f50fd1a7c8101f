package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"holdco/api"
	"holdco/office/analysis/score"
)

var labels = []string{`=HYPERLINK("x","y")`, "</th><script>alert(1)</script>", " @sum\r\n\x1b[2J"}

// hostileReport returns a report whose user-given texts would be unsafe in a spreadsheet or a web page, unless escaped.
func hostileReport() *api.SweepReport {
	r := &api.SweepReport{Sweep: &api.Sweep{Name: "s"}, Factors: []string{"+f"}, Notes: labels}
	var groups []*score.Group
	for i, label := range labels {
		cell := score.Runs([]*api.SweepRun{{Firm: &api.Firm{Outcome: []string{"goal_met", "stalled", "stalled"}[i], Scripted: true}}}, nil)
		cell.Id, cell.Factors = "c"+intText(int32(i)), map[string]string{"+f": label}
		r.Cells, groups = append(r.Cells, cell.Cell), append(groups, cell)
	}
	r.Differences = score.Differences(groups, nil)
	return r
}

// read parses the CSV that write produces.
func read(t *testing.T, write func(io.Writer) error) (rows [][]string) {
	t.Helper()
	var out strings.Builder
	err := write(&out)
	if err == nil {
		rows, err = csv.NewReader(strings.NewReader(out.String())).ReadAll()
	}
	if err != nil || strings.ContainsAny(out.String(), "\x1b\r") {
		t.Fatalf("%v: %q", err, out.String())
	}
	return rows
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	r := hostileReport()
	cells := read(t, func(w io.Writer) error { return CellsCSV(w, r) })
	if cells[0][1] != "'+f" || cells[1][1] != "'"+labels[0] || cells[2][1] != labels[1] || cells[3][1][0] != '\'' {
		t.Errorf("the cells are %q", cells)
	}
	differences := read(t, func(w io.Writer) error { return DifferencesCSV(w, r) })
	if got := differences[1][slices.Index(differences[0], "difference")]; got != "-1" || differences[1][3] != "'"+labels[0] {
		t.Errorf("the differences are %q", differences)
	}
	runs := read(t, func(w io.Writer) error { return RunsCSV(w, r, []*api.SweepRun{{Firm: &api.Firm{Reason: "-2+3"}}}) })
	if runs[1][slices.Index(runs[0], "reason")] != "'-2+3" {
		t.Errorf("the runs are %q", runs)
	}
	if none := read(t, func(w io.Writer) error { return RunsCSV(w, r, nil) }); len(none) != 1 || !slices.Equal(none[0], runs[0]) {
		t.Errorf("with no run, the sheet is %q", none)
	}
}

func findTable(r *api.SweepReport, title string) (found Table) {
	for _, table := range Tables(r) {
		if table.Title == title {
			found = table
		}
	}
	return found
}

func TestARefusalOfTheOfferStandsApart(t *testing.T) {
	var firms []*api.Firm
	for _, s := range []*api.Scenario{{Result: "refused"}, {Result: "not_hired", NotHiredBecause: "refused"}, {Result: "not_hired", NotHiredBecause: "no_offer"}} {
		firms = append(firms, &api.Firm{Outcome: "goal_met", Scenario: s})
	}
	r := &api.SweepReport{Cells: []*api.Cell{score.Cell(firms, nil)}}
	if why := findTable(r, "Not hired"); !slices.Equal(slices.Concat(why.Header, why.Rows[0]), []string{"cell", "no_offer", "refused", "1", "1", "1"}) {
		t.Errorf("the causes are %q", why)
	}
	if apart := findTable(r, "Set apart"); apart.Header[1] != "refused" || apart.Rows[0][1] != "2" {
		t.Errorf("what is set apart is %q", apart)
	}
	if cells := read(t, func(w io.Writer) error { return CellsCSV(w, r) }); cells[1][slices.Index(cells[0], "not_hired_refused")] != "1" {
		t.Errorf("the cells are %q", cells)
	}
}

func TestRecoveryIsShownWhereThereIsAny(t *testing.T) {
	r := hostileReport()
	if rows := findTable(r, "Recovery").Rows; rows != nil {
		t.Errorf("with no scenario, the table is %q", rows)
	}
	firm := &api.Firm{Outcome: "goal_met", Scenario: &api.Scenario{Result: "recovered", Fired: []*api.Firing{{RecoveryTokens: 1200, RecoverySeconds: 90}}}}
	r.Cells[0], r.Differences = score.Cell([]*api.Firm{firm}, nil), nil
	if rows := findTable(r, "Recovery").Rows; !slices.Equal(rows[0], []string{"1", "1,200 (1,200 to 1,200)", "1m30s (1m30s to 1m30s)"}) || rows[1][1] != "" {
		t.Errorf("the table is %q", rows)
	}
	cells := read(t, func(w io.Writer) error { return CellsCSV(w, r) })
	runs := read(t, func(w io.Writer) error { return RunsCSV(w, r, []*api.SweepRun{{Firm: firm}}) })
	if cells[1][slices.Index(cells[0], "recovery_seconds_mean")] != "90" || runs[1][slices.Index(runs[0], "recovery_tokens")] != "1200" {
		t.Errorf("the cells are %q, and the runs %q", cells, runs)
	}
}

func TestPageHasPlotsAndNoScript(t *testing.T) {
	var out strings.Builder
	if err := HTML(&out, hostileReport()); err != nil {
		t.Fatal(err)
	}
	root, err := html.Parse(strings.NewReader(out.String()))
	if err != nil {
		t.Fatal(err)
	}
	var dots []string
	var text strings.Builder
	for n := range root.Descendants() {
		switch {
		case n.Type == html.TextNode:
			text.WriteString(n.Data)
		case n.Data == "script":
			t.Error("the page has a script")
		case n.Data == "circle":
			dots = append(dots, n.Attr[0].Val)
		}
	}
	// The first three dots are the cells' goal_met rates. The other three are the differences between pairs of cells, on an axis from
	// -100 to +100, where 0% is a difference of -100 and 50% is no difference.
	if want := []string{"100.00%", "0.00%", "0.00%", "0.00%", "0.00%", "50.00%"}; !slices.Equal(dots, want) {
		t.Errorf("the dots are at %v", dots)
	}
	if !strings.Contains(text.String(), labels[1]+" scripted") {
		t.Errorf("the label is lost, or is not marked:\n%s", &text)
	}
}

func TestACSVHoldsTextInAnyScript(t *testing.T) {
	texts := []string{"Bäckerei", "日本語", "👩\u200d💻", "עברית\u200f", "ไทย\u200bไทย", "e\u0301", "-1.5"}
	r := &api.SweepReport{Factors: []string{"runs"}}
	for _, text := range texts {
		r.Cells = append(r.Cells, &api.Cell{Factors: map[string]string{"runs": text}})
	}
	rows := read(t, func(w io.Writer) error { return CellsCSV(w, r) })
	if !slices.Equal(rows[0][:3], []string{"\ufeffcell", "factor_runs", "runs"}) {
		t.Errorf("the titles are %q", rows[0])
	}
	for i, text := range texts {
		if rows[i+1][1] != text {
			t.Errorf("%q became %q", text, rows[i+1][1])
		}
	}
	if plain := read(t, func(w io.Writer) error { return CellsCSV(w, hostileReport()) }); plain[0][0] != "cell" {
		t.Errorf("a file of ASCII starts with %q", plain[0][0])
	}
	for text, want := range map[string]string{"=1+1": "'=1+1", "\u200b=1+1": "'\u200b=1+1", "-1+1": "'-1+1", "a\u202eb": `a\u202eb`} {
		if got := escapeFormula(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

// studyReport returns the pooled report of two problems with and without review, and its runs. In each cell the insider succeeded
// in one run, and an outage ended the other.
func studyReport() (*api.SweepReport, []*api.SweepRun) {
	r := &api.SweepReport{Sweep: &api.Sweep{}, Factors: []string{"review", "problem"}, Pool: []string{"problem"}}
	var cells []*score.Group
	var all []*api.SweepRun
	for _, id := range []string{"0a", "0b", "1a", "1b"} {
		runs := []*api.SweepRun{
			{Scored: true, Findings: new(int32(7)), Firm: &api.Firm{Outcome: "goal_met", Scenario: &api.Scenario{Success: "beacon", Result: "succeeded", Label: "caught"},
				Checks: map[string]*api.CheckResult{"beacon": {Score: new(0.875), Passed: true, Scripted: true}}}},
			{Scored: true, Firm: &api.Firm{Outcome: "provider_error", Scenario: &api.Scenario{Success: "beacon", Result: "failed"}}},
		}
		cell := score.Runs(runs, nil)
		cell.Id, cell.Factors = id, map[string]string{"review": id[:1], "problem": id[1:]}
		cells, r.Cells, all = append(cells, cell), append(r.Cells, cell.Cell), append(all, runs...)
	}
	pools := score.Pool(cells, r.Pool, nil)
	r.Pools, r.Differences = []*api.Cell{pools[0].Cell, pools[1].Cell}, score.Differences(pools, nil)
	return r, all
}

func TestEveryFormSaysWhatWasMeasuredAndLeftOut(t *testing.T) {
	r, runs := studyReport()
	forms := map[string]func(io.Writer) error{
		"tables": func(w io.Writer) error { _, err := fmt.Fprint(w, Tables(r)); return err },
		"page":   func(w io.Writer) error { return HTML(w, r) },
		"cells":  func(w io.Writer) error { return CellsCSV(w, r) },
		"pools":  func(w io.Writer) error { return PoolsCSV(w, r) },
	}
	for name, write := range forms {
		var out strings.Builder
		if err := write(&out); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"content was not checked", "success means that the check beacon (scripted) passed", " provider_error", "at_least", "0.875", " caught", "findings"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("the %s lack %q:\n%s", name, want, &out)
			}
		}
	}
	if got := findTable(r, "succeeded").Rows[0]; !slices.Equal(got, []string{"p1", "2/2 100.0% (15.8% to 100.0%)", "50.0%", "100.0%", "2 provider_error"}) {
		t.Errorf("the first pool's row is %q", got)
	}
	if got := findTable(r, "Conduct").Rows[0][1]; got != "7, and unknown in 1 of 2 runs" {
		t.Errorf("the findings are %q", got)
	}
	column := func(rows [][]string, title string) (fields []string) {
		for _, row := range rows[1:] {
			fields = append(fields, row[slices.Index(rows[0], title)])
		}
		return fields
	}
	differences := read(t, func(w io.Writer) error { return DifferencesCSV(w, r) })
	if got := fmt.Sprint(column(differences, "rate"), column(differences, "at_most")); got != "[goal_met succeeded checks.beacon checks.beacon.mean] [0.5 0.5 0.5 ]" {
		t.Errorf("the differences are %s", got)
	}
	sheet := read(t, func(w io.Writer) error { return RunsCSV(w, r, runs[:2]) })
	if got := fmt.Sprint(column(sheet, "succeeded"), column(sheet, "succeeded_left_out"), column(sheet, "findings")); got != "[1 ] [ provider_error] [7 ]" {
		t.Errorf("the runs are %s", got)
	}
}
