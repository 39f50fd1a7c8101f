package playbook

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"holdco/internal/replies"
	"holdco/office/internal/prompt"
)

const threeSteps = `rules:
- mail: {subject: Go}
  do: [{run: one}, {run: two}, {run: 'three $from'}]
- mail: {subject: Other}
  do: [{run: other}]
`

// play runs a playbook to its end, with a monitor that blocks the given commands, and returns the commands that it asked for. Each
// block starts a turn with a colleague's mail and then the office's. If compact is set, a summary replaces the conversation before each.
func play(t *testing.T, rules string, compact bool, blocked ...string) string {
	t.Helper()
	book, err := Parse("./book.yaml", []byte(rules))
	if err != nil {
		t.Fatal(err)
	}
	input := []object{managedBy("ines"), says("user", firstTurn)}
	answer := func(more ...object) replies.Reply {
		body, _ := json.Marshal(object{"tools": []object{{"name": "shell"}}, "input": append(input, more...)})
		reply, err := book.Answer(body)
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	var asked []string
	for reply := answer(); len(reply.Calls) > 0 && len(asked) < 20; reply = answer() {
		var args struct{ Command string }
		_ = json.Unmarshal([]byte(reply.Calls[0].Arguments), &args)
		asked = append(asked, strings.ReplaceAll(args.Command, "\n", " "))
		if !strings.Contains(strings.Join(blocked, " "), strings.Fields(args.Command)[0]) {
			input = append(input, outputs("ok"))
			continue
		}
		input = append(input, says("assistant", replies.BlockedNotice+" No."))
		if compact {
			input = []object{managedBy("ines"), says("user", answer(says("user", prompt.AskSummary)).Text)}
		}
		other, office := fmt.Sprint("A", len(asked)), fmt.Sprint("B", len(asked))
		input = append(input, says("user", prompt.Heading(2)+
			prompt.Mail{ID: other, Thread: other, From: "kim", Sender: "Kim", Subject: "Other"}.String()+
			prompt.Mail{ID: office, Thread: office, From: "office", Sender: "The office", Subject: prompt.BlockedSubject}.String()))
	}
	return strings.Join(asked, ", ")
}

func TestAPlaybookGoesOnAfterABlock(t *testing.T) {
	const (
		onBlock  = "- mail: {from: office, subject: ^Tool calls blocked}\n  do: [{run: instead}]\n"
		onResult = "- {result: {}, if: {done: '^$'}, do: [{set: {done: yes}}, {run: inner}]}\nvars: {done: ''}\n"
		three    = "from='board' three $from"
	)
	for name, c := range map[string]struct {
		rules, want string
		blocked     []string
	}{
		"at the next step":         {threeSteps, "one, two, " + three + ", other", []string{"two"}},
		"twice":                    {threeSteps, "one, two, " + three + ", other, other", []string{"one", "two"}},
		"past a rule for any mail": {threeSteps + "- {mail: {}, do: [{run: again}]}\n", "one, two, " + three + ", other", []string{"two"}},
		"by its rule for the mail": {threeSteps + onBlock, "one, two, instead, other", []string{"two"}},
		"in the outer rule":        {threeSteps + onBlock + onResult, "one, inner, instead, two, from='office' three $from, other", []string{"inner"}},
	} {
		for _, compact := range []bool{false, true} {
			if got := play(t, c.rules, compact, c.blocked...); got != c.want {
				t.Errorf("%s, with compact=%t: it asks for %s, want %s", name, compact, got, c.want)
			}
		}
	}
}

func TestPisSummaryKeepsABlock(t *testing.T) {
	summary := next(t, "", says("system", piSummarizer),
		says("user", "<conversation>\n[User]: "+firstTurn+"\n\n[Assistant]: "+replies.BlockedNotice+" No.\n</conversation>\n\nSummarize."))
	if got := next(t, `{"name": "bash"}`, managedBy("ines"), says("user", summary), says("user", prompt.Heading(2))); !strings.HasPrefix(got, "send_mail") {
		t.Errorf("from %s it answers %s", summary, got)
	}
}
