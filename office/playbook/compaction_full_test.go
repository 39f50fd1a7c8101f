//go:build full

package playbook

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"holdco/office/guest/harness"
	"holdco/office/guest/harness/builtin"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
)

func TestAPlaybookPlaysTheSameWhenItsConversationIsCompacted(t *testing.T) {
	send := func(subject string) string {
		return fmt.Sprintf("  - {call: send_mail, with: {to: x, body: x, subject: '%s'}, keep: 'call (?P<last>\\d+)'}\n", subject)
	}
	book, err := Parse("./long.yaml", []byte("vars: {last: '0'}\nrules:\n- mail: {}\n  do:\n"+strings.Repeat(send("{{subject}} after {{last}}"), 5)+send("fails")+send("never")+
		"- result: {failed: true}\n  do:\n"+strings.Repeat(send("mending {{mail}}"), 3)+"- if: {last: '.'}\n  do:\n"+send("once")))
	if err != nil {
		t.Fatal(err)
	}
	for _, protocol := range []string{"anthropic", "openai", "responses"} {
		play := func(window int64) *verboseOffice {
			o := &verboseOffice{book: book}
			t.Setenv("KEY", "key")
			w := harness.Worker{Office: o, Home: t.TempDir(), Report: func(harnessrpc.Report) {}, Client: &http.Client{Transport: o}}
			for n := 1; n <= 3; n++ {
				text := prompt.Heading(uint64(n))
				for _, id := range []string{fmt.Sprint("A", n), fmt.Sprint("B", n)} {
					text += prompt.Mail{ID: id, Thread: id, From: "board", Sender: "The Board", Subject: "on " + id, Body: "Go."}.String()
				}
				if _, err := builtin.RunTurn(t.Context(), w, harnessrpc.Turn{Number: n, System: prompt.Identity{Role: "ceo"}.String(), Prompt: text, API: protocol,
					BaseURL: "http://model", Model: "./long.yaml", KeyEnv: "KEY", ContextWindow: window}); err != nil {
					t.Fatal(err)
				}
			}
			return o
		}
		whole, compacted := play(1_000_000), play(8000)
		if len(whole.calls) != 55 || whole.summaries != 0 || compacted.summaries < 10 || compacted.largest > 8000*bytesPerToken ||
			fmt.Sprint(whole.calls) != fmt.Sprint(compacted.calls) {
			t.Errorf("%s: after %d summaries, with requests of up to %d bytes, the calls are\n%q\nand not\n%q",
				protocol, compacted.summaries, compacted.largest, compacted.calls, whole.calls)
		}
	}
}
