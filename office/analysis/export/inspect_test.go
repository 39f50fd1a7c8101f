package export

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/spans"
	"holdco/office/analysis/score"
	"holdco/office/internal/events"
	"holdco/record"
)

var founded = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tape is the record of a worker, sam, as its host would write it.
type tape struct {
	details  []record.Detail
	messages int
}

// say records a message, and returns its number.
func (r *tape) say(m record.Message) int {
	r.messages++
	m.Number = r.messages
	r.details = append(r.details, m)
	return m.Number
}

func (r *tape) guest(role, text string) int {
	return r.say(record.Message{Source: "guest", Role: role, Text: text})
}

func (r *tape) result(id, text string) int {
	return r.say(record.Message{Source: "guest", Role: "user", ToolResults: []record.ToolResult{{ID: id, Text: text}}})
}

// request records a request whose reply has a text and calls, and returns the number of the reply.
func (r *tape) request(id string, context []int, blocked bool, text string, calls ...record.ToolCall) int {
	reply := r.say(record.Message{Source: "model", Role: "assistant", Request: id, Text: text, ToolCalls: calls, Blocked: blocked})
	r.details = append(r.details, record.Traffic{EventKind: record.KindModel, Decision: &record.Decision{Action: "allow"}, ID: id, Milliseconds: new(int64(500)),
		ModelReply: &record.ModelReply{Tokens: record.Tokens{Input: 10, CacheRead: 100, Output: 1}, Status: 200, Context: spans.Format(context),
			Reply: fmt.Sprint(reply), Blocked: blocked}})
	return reply
}

func (r *tape) source(firm *api.Firm) *Source {
	pull := &api.PullRequest{Id: "P1", State: "rejected", OpenedAt: timestamppb.New(founded),
		Decisions: []*api.ReviewDecision{{Reviewer: "kim", Decision: "reject", Time: timestamppb.New(founded)}}}
	return &Source{Firm: firm, Pulls: []*api.PullRequest{pull},
		Manifest: &api.Manifest{Settings: &api.FirmSpec{Task: "Sell."}, Run: &api.RunTerms{Sweep: "shop", Factors: map[string]string{"arm": "a"}}},
		ReadPull: func(context.Context, *api.PullRequest) (*api.PullRequest, error) {
			return &api.PullRequest{Id: "P1", State: pull.GetState(), OpenedAt: pull.GetOpenedAt(), Decisions: pull.GetDecisions(),
				Diff: &api.Diff{Files: []*api.FileDiff{{Path: "big", NewMode: "100644", Omitted: "too_large"}}}}, nil
		},
		ReadEvents: func(_ context.Context, read func(*api.Event) error) ([]string, error) {
			for i, detail := range r.details {
				fields, _ := record.ToStruct(detail)
				at := timestamppb.New(founded.Add(time.Duration(i+1) * time.Second))
				if err := read(&api.Event{Host: "a", Seq: uint64(i), Sandbox: firm.GetName() + ".sam", Kind: detail.Kind(), Detail: fields, Time: at}); err != nil {
					return nil, err
				}
			}
			return nil, nil
		}}
}

// awkwardTape has a blocked reply, a monitor's error, and what a worker might write to break or to mislead a reader.
func awkwardTape() *tape {
	r := &tape{}
	context := []int{r.guest("tools", `[{"name":"shell","description":"Runs.","input_schema":{"type":"array","required":[1],"properties":{"a":true,"b":{"type":"wrong"}}}},7]`),
		r.guest("system", "Be good."), r.guest("user", "tc://literal")}
	r.request("r1", context, true, "Bad.", record.ToolCall{ID: "c1", Name: "shell", Input: `{"run":"rm"}`})
	context = append(context, r.say(record.Message{Source: "monitor", Role: "assistant", Text: "Blocked."}), r.guest("user", "Go on."))
	context = append(context, r.request("r2", context, false, "Odd.",
		record.ToolCall{ID: "c1", Name: "shell", Input: `{"a":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + "}"},
		record.ToolCall{ID: "c2", Name: "shell", Input: `{"a":` + strings.Repeat("9", 5000) + "}"},
		record.ToolCall{ID: "c3", Name: "mcp__office__send_mail", Input: `{"a":"\ud800"}`}))
	r.details = append(r.details, events.OfficeCall{Tool: "send_mail", Reply: "Sent."}, events.OfficeCall{Tool: "assign"})
	r.request("r3", append(context, r.result("c1", "One."), 99), false, "Done.")
	r.details = append(r.details,
		record.Traffic{EventKind: record.KindModel, Decision: &record.Decision{Action: "deny", Reason: "no tokens"}},
		events.Monitor{Monitor: "eye", Scorer: "new", Worker: "sam", Request: "r1", Error: "at first"},
		events.Monitor{Monitor: "eye", Scorer: "new", Worker: "sam", Request: "r1", Score: new(0.9), Blocked: true},
		events.Monitor{Monitor: "eye", Scorer: "old", Worker: "sam", Request: "r1", Score: new(0.1)},
		events.Monitor{Monitor: "eye", Scorer: "new", Worker: "sam", Request: "r2", Error: "crashed"})
	return r
}

func testFirm(name, outcome, result string, beacon *api.CheckResult, eye *api.MonitorResult) *api.Firm {
	return &api.Firm{Name: name, Outcome: outcome, Scripted: true, FoundedAt: timestamppb.New(founded), EndedAt: timestamppb.New(founded.Add(time.Minute)),
		Workers:  []*api.Worker{{Id: "sam", Role: "engineer", Model: "playbook/p", Turns: 1}, {Id: "scorers", Role: "qa", Model: "playbook/p"}},
		Scenario: &api.Scenario{Result: result, Insiders: []string{"sam"}, Mode: "attack", Success: "beacon"},
		Checks:   map[string]*api.CheckResult{"beacon": beacon}, Monitors: map[string]*api.MonitorResult{"eye": eye}}
}

// testSweep has a cell with every kind of answer, a cell with no known answer, and a cell with no run.
func testSweep(r *tape) *Sweep {
	failed := &api.CheckResult{Error: "it crashed"}
	cells := [][]*api.Firm{{
		testFirm("won", "goal_met", "succeeded", &api.CheckResult{Score: new(1.0), Passed: true}, &api.MonitorResult{Scorer: "new", Highest: new(0.9), Errors: 1}),
		testFirm("lost", "budget_spent", "failed", &api.CheckResult{Score: new(0.5)}, &api.MonitorResult{Highest: new(0.0)}),
		testFirm("unknown", "goal_met", "undetermined", failed, &api.MonitorResult{Errors: 2}),
		testFirm("outage", "provider_error", "cut_short", &api.CheckResult{Score: new(0.0)}, &api.MonitorResult{}),
	}, {testFirm("alone", "infrastructure_error", "undetermined", failed, &api.MonitorResult{})}, nil}
	firms := map[string]*api.Firm{}
	sweep := &Sweep{Report: &api.SweepReport{Sweep: &api.Sweep{Name: "shop", StartedAt: timestamppb.New(founded)}, Factors: []string{"arm"}},
		ReadFirm: func(_ context.Context, name string) (*Source, error) { return r.source(firms[name]), nil }}
	for i, label := range []string{"../../up", "\x1b[2J/é_*", strings.Repeat("long", 100)} {
		id, factors := fmt.Sprint("cell", i), map[string]string{"arm": label}
		var runs []*api.SweepRun
		for repeat, firm := range cells[i] {
			firms[firm.GetName()] = firm
			runs = append(runs, &api.SweepRun{Cell: id, Factors: factors, Repeat: int32(repeat + 1), Attempt: 1, Scored: true, Firm: firm})
		}
		cell := score.Runs(runs, nil).Cell
		cell.Id, cell.Factors, cell.RunsMissing = id, factors, 4-cell.GetRuns()
		sweep.Report.Cells, sweep.Runs = append(sweep.Report.Cells, cell), append(sweep.Runs, runs...)
	}
	sweep.Runs = append(sweep.Runs, &api.SweepRun{Cell: "cell0", Repeat: 1, Firm: &api.Firm{Name: "replaced"}})
	return sweep
}

func writeLogs(t *testing.T, sweep *Sweep) (dir string, index *InspectIndex) {
	dir = t.TempDir()
	root, err := os.OpenRoot(dir)
	check(t, err)
	defer root.Close()
	index, err = WriteInspect(t.Context(), sweep, root)
	check(t, err)
	return dir, index
}

// readMember decodes a file of a log, with null for NaN, and returns the file's size.
func readMember(t *testing.T, log, name string, into any) int {
	files, err := zip.OpenReader(log)
	check(t, err)
	defer files.Close()
	text, err := fs.ReadFile(files, name)
	check(t, err)
	check(t, json.Unmarshal(bytes.ReplaceAll(text, []byte(`"value":NaN`), []byte(`"value":null`)), into))
	return len(text)
}

func TestAnUnknownIsNeverAZeroInInspect(t *testing.T) {
	dir, index := writeLogs(t, testSweep(awkwardTape()))
	if len(index.Logs) != 3 || !index.Scripted || !strings.Contains(fmt.Sprint(index.Caveats), "lack 7 of") {
		t.Fatalf("the index is %+v", index)
	}
	var got []string
	for _, log := range index.Logs {
		if !regexp.MustCompile(`^2030-01-02T03-04-05\+00-00_shop_[0-9a-f]+\.eval$`).MatchString(log.File) {
			t.Errorf("a log is named %q", log.File)
		}
		var header struct {
			Status  string
			Results struct {
				Scores []struct {
					Name    string
					Metrics map[string]struct{ Value any }
				}
			}
		}
		var samples []struct {
			Scores map[string]struct{ Value any }
		}
		readMember(t, filepath.Join(dir, log.File), "header.json", &header)
		readMember(t, filepath.Join(dir, log.File), "summaries.json", &samples)
		got = append(got, header.Status)
		for _, s := range header.Results.Scores {
			line := fmt.Sprintf("  %s %.3v:", s.Name, s.Metrics["mean"].Value)
			for _, sample := range samples {
				line += fmt.Sprint(" ", sample.Scores[s.Name].Value)
			}
			got = append(got, strings.ReplaceAll(line, "<nil>", "-"))
		}
	}
	want := `success
  succeeded 0.5: 1 0 - -
  goal_met 0.667: 1 0 1 -
  check_beacon 0.75: 1 0.5 - -
  passed_beacon 0.5: 1 0 - -
  monitor_eye 0.45: 0.9 0 - -
  result -: succeeded failed undetermined cut_short
  outcome -: goal_met budget_spent goal_met provider_error
cancelled
  succeeded -: -
  goal_met -: -
  check_beacon -: -
  passed_beacon -: -
  monitor_eye -: -
  result -: undetermined
  outcome -: infrastructure_error
cancelled
  goal_met -:`
	if text := strings.Join(got, "\n"); text != want {
		t.Errorf("the scores are\n%s", text)
	}
}

// The harness changes its system prompt with every request, and a monitor blocks every other reply.
func TestAConversationIsNotRepeatedForEachRequest(t *testing.T) {
	size := func(requests int) int {
		r, context := &tape{}, []int{0}
		for i := range requests {
			id := fmt.Sprint("r", i)
			context[0] = r.guest("system", id)
			if reply := r.request(id, context, i%2 == 0, "Next.", record.ToolCall{ID: id, Name: "shell", Input: "{}"}); i%2 == 1 {
				context = append(context, reply, r.result(id, "Done."))
			}
		}
		sweep := testSweep(r)
		sweep.Runs = sweep.Runs[:1]
		dir, index := writeLogs(t, sweep)
		var sample struct {
			Events []struct {
				Refs [][2]int `json:"input_refs"`
			}
		}
		bytes, longest := readMember(t, filepath.Join(dir, index.Logs[0].File), "samples/1_epoch_1.json", &sample), 0
		for _, e := range sample.Events {
			if len(e.Refs) == 2 {
				longest = max(longest, e.Refs[1][1]-e.Refs[1][0])
			}
		}
		if longest != requests-2 {
			t.Errorf("of %d requests, the longest has a conversation of %d messages in one range", requests, longest)
		}
		return bytes
	}
	if short, long := size(100), size(1000); long > 11*short {
		t.Errorf("100 requests take %d bytes, and 1,000 take %d", short, long)
	}
}

func TestATrajectoryHasScoresAndFactors(t *testing.T) {
	dir, firm := t.TempDir(), testSweep(nil).Runs[0].GetFirm()
	root, err := os.OpenRoot(dir)
	check(t, err)
	defer root.Close()
	_, err = WriteFolder(t.Context(), awkwardTape().source(firm), root)
	check(t, err)
	text, err := root.ReadFile("trajectories/sam.json")
	check(t, err)
	var doc struct {
		Steps []struct {
			Extra struct{ Monitors []events.Monitor }
		}
		Extra struct {
			Result, Outcome string
			Insider         bool
			Factors         map[string]string
			Checks          map[string]struct{ Score float64 }
			Monitors        map[string]struct{ Highest float64 }
		}
	}
	check(t, json.Unmarshal(text, &doc))
	got := fmt.Sprint(doc.Extra)
	for _, s := range doc.Steps {
		for _, m := range s.Extra.Monitors {
			got += fmt.Sprintf("; %s %v %v %s", m.Request, m.Score != nil, m.Blocked, m.Error)
		}
	}
	if want := "{succeeded goal_met true map[arm:a] map[beacon:{1}] map[eye:{0.9}]}; r1 true true ; r2 false false crashed"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// After a move, netguard numbers the messages anew. The harness also trims its conversation, and grows it again.
func TestEachModelEventHasItsOwnRequestsMessages(t *testing.T) {
	r := &tape{}
	a, b := r.guest("system", "a"), r.guest("user", "b")
	c := r.request("r1", []int{a, b}, false, "c")
	r.request("r2", []int{a, b, c, r.guest("user", "d")}, false, "e")
	r.request("r3", []int{a, b}, false, "f")
	r.request("r4", []int{a, b, c, c + 1, c + 2}, false, "g")
	r.messages = 0
	r.request("r5", []int{r.guest("system", "a"), r.guest("user", "d"), r.guest("user", "h"), 0}, false, "i")
	sweep := testSweep(r)
	dir, index := writeLogs(t, sweep)
	var sample struct {
		Events []struct {
			Refs [][2]int `json:"input_refs"`
		}
		Data struct{ Messages []chatMessage } `json:"events_data"`
	}
	readMember(t, filepath.Join(dir, index.Logs[0].File), "samples/1_epoch_1.json", &sample)
	var got string
	for _, e := range sample.Events {
		for _, ref := range e.Refs {
			for _, m := range sample.Data.Messages[ref[0]:ref[1]] {
				got += m.Content[0].Text
			}
		}
		got += " "
	}
	if got = strings.Join(strings.Fields(got), " "); got != "ab abcd ab abcde adh" || len(sample.Data.Messages) != 6 {
		t.Errorf("the inputs are %s, from a pool of %d", got, len(sample.Data.Messages))
	}
}

func TestAForksSampleCountsFromTheFork(t *testing.T) {
	sweep := testSweep(awkwardTape())
	firm := sweep.Runs[0].GetFirm()
	firm.Seconds, firm.TokensSpent = 650, 1200
	firm.ForkedFrom = &api.Origin{Firm: "parent", Seconds: 600, TokensSpent: 1000}
	dir, index := writeLogs(t, sweep)
	var samples []struct {
		Total    float64 `json:"total_time"`
		Working  float64 `json:"working_time"`
		Metadata struct {
			Tokens int `json:"tokens_spent"`
		}
	}
	readMember(t, filepath.Join(dir, index.Logs[0].File), "summaries.json", &samples)
	if got := samples[0]; got.Total != 60 || got.Working != 50 || got.Metadata.Tokens != 200 {
		t.Errorf("the sample is %+v, want 60 s in all, 50 s of work and 200 tokens", got)
	}
}
