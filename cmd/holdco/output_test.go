package main

import (
	"strings"
	"testing"

	"holdco/api"
)

func TestColumnsLineUpInAnyScript(t *testing.T) {
	var out strings.Builder
	printTable(&out, []string{"plain", "日本語", "👩\u200d💻", "e\u0301", "עברית", "", "a\tb"}, "TEXT RUNS", func(text string) []string { return []string{text, "1"} })
	want := strings.Join([]string{
		"TEXT    RUNS",
		"plain   1",
		"日本語  1",
		"👩\u200d💻      1",
		"e\u0301       1",
		"עברית\u200e   1",
		"-       1",
		`a\tb    1`,
		"",
	}, "\n")
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestAFirmWithOneRealModelIsScriptedInPart(t *testing.T) {
	firm := &api.Firm{Scripted: true, Workers: []*api.Worker{{Model: "playbook/news-portal"}}}
	if got := scriptedNoticeOf(firm); got != scriptedNotice {
		t.Errorf("with only a playbook, the notice is %q", got)
	}
	firm.Workers = append(firm.Workers, &api.Worker{Model: "local/qwen3"})
	if got := scriptedNoticeOf(firm); !strings.HasPrefix(got, "scripted in part") {
		t.Errorf("with a real model too, the notice is %q", got)
	}
}
