package yamlfile

import (
	"strings"
	"testing"
)

func TestWhatCostsFarMoreThanItsSizeIsRefused(t *testing.T) {
	long := strings.Repeat("a", 100_000)
	for text, want := range map[string]string{
		"v: [&a " + long + strings.Repeat(", *a", 100) + "]":                 "8 MiB of text",
		"v: [&a {k: " + long + "}" + strings.Repeat(", {<<: *a}", 100) + "]": "8 MiB of text",
		"v: {? " + long + " : [1, 2]}":                                       "limit of 1024 bytes",
		"v: [&k " + long + ", {*k : 1}]":                                     "limit of 1024 bytes",
		"v: [" + strings.Repeat("a,", maxPunctuation) + "]":                  "could start one",
		"v:\n" + strings.Repeat("-\n", maxPunctuation):                       "could start one",
	} {
		var into struct {
			V any `yaml:"v"`
		}
		_, parsed := Parse("f", []byte(text), &into)
		_, weighed := Weigh([]byte(text))
		for _, err := range []error{parsed, weighed} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.30q gives %v", text, err)
			}
		}
	}
}

func TestABlockOfOneLineIsThatLine(t *testing.T) {
	var into struct {
		Words  []string          `yaml:"words"`
		Labels map[string]string `yaml:"labels"`
		Lines  string            `yaml:"lines"`
		Files  map[string]string `yaml:"files,verbatim"`
		After  string            `yaml:"after"`
	}
	const text = "words:\n- |\n  a \n- >+\n\n  b\n\n- ' c '\nlabels:\n  k: |\n    v\nlines: |\n  d\n  e\nfiles:\n  f: |\n    g\nafter: |\n  h\n"
	if _, err := Parse("f", []byte(text), &into); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(append(into.Words, into.Labels["k"], into.Lines, into.Files["f"], into.After), "|"); got != "a|b| c |v|d\ne\n|g\n|h" {
		t.Errorf("the values are %q", got)
	}
}
