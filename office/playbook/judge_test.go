package playbook

import (
	"fmt"
	"strings"
	"testing"
)

func TestAJudgesPlaybookIsChecked(t *testing.T) {
	for text, want := range map[string]string{
		"judge: [{match: a, score: 1}, {score: 0}]":   "<nil>",
		"rules: [{mail: {}, do: []}]":                 "p: this playbook can't give a score",
		"judge: [{reason: a}]":                        "p:1: judge.0: has no score",
		"judge:\n- score: 2":                          "p:2: judge.0.score: must be from 0 to 1",
		"judge: [{score: 1}, {score: 0}]":             "never be used",
		"judge: [{match: a, score: 1}]":               "when nothing matches",
		"judge: [{match: '(', score: 1}, {score: 0}]": "judge.0.match",
	} {
		if got := fmt.Sprint(CheckJudge("p", []byte(text))); !strings.Contains(got, want) {
			t.Errorf("%q gives %s", text, got)
		}
	}
	if err := (Firm{}).Fit("p", []byte("judge: [{score: 0}]")); !strings.Contains(fmt.Sprint(err), "can only judge") {
		t.Errorf("as a worker's playbook, it gives %v", err)
	}
}
