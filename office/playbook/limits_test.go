package playbook

import (
	"strings"
	"testing"
	"time"

	"holdco/office/internal/prompt"
)

func TestAPlaybookThatCostsFarMoreThanItsSizeIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"rules: [{mail: {body: '(abcdefghij){1000}'}, do: []}]":                                                     "p:1: rules.0.mail.body:",
		"rules: [&r {mail: {body: '(abcde){1000}'}, do: []}" + strings.Repeat(", *r", 20) + "]":                     "over the limit of 100000",
		"rules: [&r {mail: {}, do: [{run: " + strings.Repeat("x", 9000) + "}]}" + strings.Repeat(", *r", 300) + "]": "over the limit of 2 MiB",
		"rules: [{mail: {subject: ' ^Task'}, do: []}]":                                                              "can never match",
	} {
		if _, err := Parse("p", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gives %v", text, err)
		}
	}
}

func TestAnExpressionMayBeABlockAndItsMatchingIsBounded(t *testing.T) {
	p, err := Parse("p", []byte("rules:\n- mail:\n    subject: |\n      ^Task$\n    body: '(a|aa){900}b|'\n  do: [{call: show_firm}]\n"))
	if err != nil {
		t.Fatal(err)
	}
	after := func(body string, deadline time.Duration) *workerState {
		m := p.replay(prompt.Identity{}, nil)
		m.unread, m.deadline = []prompt.Mail{{Subject: "Task", Body: body}}, time.Now().Add(deadline)
		return m
	}
	if m := after("", time.Hour); m.next() == nil || m.err != nil {
		t.Errorf("the rule does not fire: %v", m.err)
	}
	for want, m := range map[string]*workerState{"can't be tried": after(strings.Repeat("a", 1<<20), time.Hour), "took more than": after("", -time.Second)} {
		if m.next() != nil || m.err == nil || !strings.Contains(m.err.Error(), want) {
			t.Errorf("want %q, and got %v", want, m.err)
		}
	}
}
