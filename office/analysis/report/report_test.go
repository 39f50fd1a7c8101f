package report

import (
	"encoding/csv"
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
	for i, label := range labels {
		cell := score.Cell([]*api.Firm{{Outcome: []string{"goal_met", "stalled", "stalled"}[i], Scripted: true}}, nil)
		cell.Id, cell.Factors = "c"+intText(int32(i)), map[string]string{"+f": label}
		r.Cells = append(r.Cells, cell)
	}
	r.Differences = score.Differences(r.Cells)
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
