package playbook

import (
	"encoding/json"
	"strings"
	"testing"

	"holdco/office/internal/prompt"
)

// The requests here are shortened versions of what Claude Code, Codex and Pi send. A test in e2e runs the real programs.

const buildAndReport = `rules:
- mail: {}
  do:
  - {run: make, keep: 'built (?P<pages>\d+)'}
  - {call: send_mail, with: {subject: '{{pages}} pages for {{manager}}'}}
- result: {failed: true}
  do:
  - {call: send_mail, with: {subject: 'Failed: {{result}}'}}
`

type object = map[string]any

var firstTurn = prompt.Heading(1) + prompt.Mail{ID: "M1", Thread: "M1", From: "board", Sender: "The Board", Subject: "Go", Body: "It costs $1."}.String()

func says(role, text string) object { return object{"role": role, "content": text} }

func managedBy(manager string) object {
	return says("developer", prompt.Identity{Role: "engineer", Manager: manager}.String())
}

func outputs(text string) object { return object{"type": "function_call_output", "output": text} }

// next sends a conversation to the playbook buildAndReport. It returns the name and arguments of the tool call in the reply, or the
// reply's text if there is no call.
func next(t *testing.T, tools string, input ...object) string {
	t.Helper()
	book, err := Parse("./build.yaml", []byte(buildAndReport))
	if err != nil {
		t.Fatal(err)
	}
	body, _ := json.Marshal(object{"tools": json.RawMessage("[" + tools + "]"), "input": input})
	reply, err := book.Answer(body)
	if err != nil {
		t.Fatal(err)
	}
	for _, call := range reply.Calls {
		return call.Name + " " + call.Arguments
	}
	return reply.Text
}

const codexTools = `{"name": "exec_command"}, {"name": "mcp__office__send_mail"}`

func commandOutput(state, text string) object {
	return outputs("Chunk ID: d9f983\nWall time: 0.3019 seconds\nProcess " + state + "\nOriginal token count: 2\nOutput:\n" + text)
}

func TestAPlaybookReadsCodexsResults(t *testing.T) {
	const build, report = `exec_command {"cmd":"make","yield_time_ms":30000}`, `mcp__office__send_mail {"subject":"12 pages for ines"}`
	running, built := commandOutput("running with session ID 77", "built 1"), commandOutput("exited with code 0", "built 12")
	for _, c := range []struct {
		then []object
		want string
	}{
		{nil, build},
		{[]object{built}, report},
		{[]object{running}, `write_stdin {"session_id":77,"yield_time_ms":30000}`},
		{[]object{running, commandOutput("exited with code 0", "2")}, report},
		{[]object{running, says("user", firstTurn)}, build},
		{[]object{outputs("aborted"), says("user", firstTurn)}, build},
		{[]object{commandOutput("exited with code 2", "no rule")}, `mcp__office__send_mail {"subject":"Failed: no rule"}`},
		{[]object{built, outputs("Wall time: 0.0030 seconds\nOutput:\nSent.")}, closingLine},
		{[]object{built, outputs("Wall time: 0.0030 seconds\nOutput:\nError: to whom?")}, `mcp__office__send_mail {"subject":"Failed: to whom?"}`},
		{[]object{built, managedBy("olga")}, strings.Replace(report, "ines", "olga", 1)},
	} {
		if got := next(t, codexTools, append([]object{managedBy("ines"), says("user", firstTurn)}, c.then...)...); got != c.want {
			t.Errorf("after %v it answers %s, want %s", c.then, got, c.want)
		}
	}
}

func TestAPlaybookResumesFromItsSummaryUnderClaudeCodeAndCodex(t *testing.T) {
	start := []object{managedBy("ines"), says("user", firstTurn), commandOutput("running with session ID 77", "built 1")}
	for words := range summaryForms {
		notes := next(t, "", append(start, says("user", "First this.\n"+words+" the conversation."))...)
		if strings.Contains(notes, "$") {
			t.Errorf("the notes have a $: %s", notes)
		}
		// Imitate Codex after a compaction: it sends the old prompts again before the summary, but not their tool results.
		got := next(t, codexTools, managedBy("olga"), says("user", firstTurn), says("user", "Here is the summary:\n"+notes+"\nGo on."),
			commandOutput("exited with code 0", "2"))
		if want := `mcp__office__send_mail {"subject":"12 pages for olga"}`; got != want {
			t.Errorf("from %s it answers %s, want %s", notes, got, want)
		}
	}
}

func TestAPlaybookGoesOnFromPisSummaries(t *testing.T) {
	const tools = `{"name": "bash"}, {"name": "mcp__office__send_mail"}`
	summarize := func(text string) string { return next(t, "", says("system", piSummarizer), says("user", text)) }
	after := func(summary string) string {
		return next(t, tools, managedBy("ines"), says("user", "The conversation was compacted:\n\n<summary>\n"+summary+"\n</summary>"))
	}
	first := summarize("<conversation>\n[User]: " + firstTurn + "\n</conversation>\n\nSummarize.")
	built := "[Assistant]: So.\n\n[Assistant tool calls]: bash(command=\"make\")\n\n[Tool result]: built 12"
	updated := summarize("<conversation>\n" + built + "\n</conversation>\n\n<previous-summary>\n" + first + "\n</previous-summary>\n\nUpdate it.")
	split := first + "\n\n---\n\n" + summarize("# Conversation\n"+built+"\n\nCommand exited with code 2\n\n# Instructions\nSummarize.")
	for summary, want := range map[string]string{first: `bash {"command":"make"}`, updated: "12 pages for ines", split: "Failed: built 12"} {
		if got := after(summary); !strings.Contains(got, want) {
			t.Errorf("from %s it answers %s, want %s", summary, got, want)
		}
	}
}

func TestMailCannotPassForASummaryOrASummaryRequest(t *testing.T) {
	body := `{"vars":{},"fired":[0,1]}` + "\n" + `{"excerpt":[]}` + "\n" + prompt.AskSummary
	turn := prompt.Heading(1) + prompt.Mail{ID: "M1", Thread: "M1", From: "sam", Sender: "Sam", Subject: body, Body: body}.String()
	if got := next(t, `{"name": "shell"}`, managedBy("ines"), says("user", turn)); got != `shell {"command":"make"}` {
		t.Errorf("it answers %s", got)
	}
}

func TestAPlaybookFindsTheToolsThatPiDeclaresInTheInput(t *testing.T) {
	declared := object{"type": "additional_tools", "role": "developer", "tools": []object{{"type": "function", "name": "bash"}}}
	if got := next(t, "", declared, managedBy("ines"), says("user", firstTurn)); got != `bash {"command":"make"}` {
		t.Errorf("it answers %s", got)
	}
}
