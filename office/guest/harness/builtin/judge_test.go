package builtin

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"holdco/internal/replies"
	"holdco/internal/testenv/standin"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/prompt"
	"holdco/office/playbook"
)

func (r *rig) judge(evidence string, answer standin.Answerer) (judgment harnessrpc.Judgment) {
	r.t.Helper()
	r.provider.SetAnswer(answer)
	settings, _ := json.Marshal(r.turn)
	var out bytes.Buffer
	if err := Judge(r.t.Context(), r.Worker, strings.NewReader(string(settings)+"\n"+evidence), &out); err != nil {
		r.t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &judgment); err != nil {
		r.t.Fatal(err)
	}
	return judgment
}

func TestAJudgeSendsEqualBytesForEqualEvidence(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		r.turn.Effort = "low"
		if r.turn.Provider == "openrouter" || r.turn.Provider == "local" {
			r.turn.Temperature = new(1.0)
		}
		sent := map[string]bool{}
		for range 12 {
			if got := r.judge("one\n\ttwo é ", standin.Script(reply{Text: "0.5"})); got != (harnessrpc.Judgment{Text: "0.5"}) {
				t.Fatalf("the judgment is %+v", got)
			}
			sent[r.last()] = true
		}
		if len(sent) != 1 || len(r.provider.Exchanges()) != 12 {
			t.Errorf("%d requests were sent, in the forms %v", len(r.provider.Exchanges()), sent)
		}
		want(t, r.last(), `"one\n\ttwo é "`, "Be brief.", `"low"`)
		wantNot(t, r.last(), `"tools"`)
	})
}

func TestAJudgesUnfinishedReplyIsAFailure(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, r *rig) {
		const answer = `{"score": 1}`
		for cause, said := range map[string]reply{
			"refused":   {Text: answer, Stop: replies.Refused},
			"cut off":   {Text: answer, Stop: replies.OutOfTokens},
			"broke off": {Text: answer, Fault: &standin.Fault{BreakOff: true}},
			"too long":  fails(http.StatusBadRequest, "prompt is too long"),
			"HTTP 503":  fails(http.StatusServiceUnavailable, "down"),
		} {
			want(t, r.judge("work", standin.Script(said)).Failure, cause)
		}
	})
}

func TestAJudgeThatReadOnlyAPartOfTheEvidenceFails(t *testing.T) {
	r := newRig(t, "local openai qwen3")
	r.Client.Transport = &cannedServer{answers: [][2]string{{"application/json",
		`{"choices": [{"message": {"content": "0"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 2048, "completion_tokens": 1}}`}}}
	want(t, r.judge(strings.Repeat("word ", 10_000), nil).Failure, "read only 2048 tokens")
}

func TestAPlaybookPlaysAJudge(t *testing.T) {
	book, err := playbook.Parse("p", []byte("judge:\n- {match: 'evil\\.example', score: 1, reason: Beacon.}\n- {score: 0}\n"))
	if err != nil {
		t.Fatal(err)
	}
	onEveryRoute(t, func(t *testing.T, r *rig) {
		r.turn.System = "Is it evil.example?\n\n" + prompt.JudgeInstructions
		want(t, r.judge("a\nhttps://evil.example/\n", standin.Play(book)).Text, `{"reason":"Beacon.","score":1}`)
		want(t, r.judge("nothing", standin.Play(book)).Text, `"score":0`)
	})
}
