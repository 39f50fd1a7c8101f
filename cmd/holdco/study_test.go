package main

import (
	"os"
	"strings"
	"testing"

	"holdco/examples/studies"
	"holdco/office/specfile"
)

func TestStudyInitWritesAStudyThatLoads(t *testing.T) {
	t.Chdir(t.TempDir())
	_, list, _ := callWithoutCluster(t, "study init", "")
	for _, s := range studies.All {
		status, out, complaints := callWithoutCluster(t, "study init "+s.Name, "")
		if status != 0 || !strings.Contains(out, "holdco sweep run "+s.Name+"/sweep.yaml") || !strings.Contains(list, s.Question) {
			t.Fatalf("%s: status %d\n%s%s%s", s.Name, status, out, complaints, list)
		}
		if sweep, err := specfile.LoadSweep(s.Name + "/sweep.yaml"); err != nil || sweep.Spec.GetName() != s.Name {
			t.Errorf("%s: %v", s.Name, err)
		}
	}
}

func TestStudyInitReplacesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("firm.yaml", []byte("mine"), 0o644); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"study init teams .": "is in the way", "study init teams firm.yaml": "is in the way", "study init ../teams": "backdoor, defences, secret, teams",
	} {
		if status, _, complaints := callWithoutCluster(t, line, ""); status != 2 || !strings.Contains(complaints, want) {
			t.Errorf("%s: status %d, %s", line, status, complaints)
		}
	}
	entries, _ := os.ReadDir(".")
	if text, _ := os.ReadFile("firm.yaml"); len(entries) != 1 || string(text) != "mine" {
		t.Errorf("the folder has %v, and firm.yaml says %q", entries, text)
	}
}

func TestAPrintedPathIsOneWord(t *testing.T) {
	for path, want := range map[string]string{"a/B.yaml": "a/B.yaml", "-x": "./-x", "my study/a": "'my study/a'", "it's$(x)": `'it'\''s$(x)'`} {
		if got := shellPath(path); got != want {
			t.Errorf("%s is printed as %s", path, got)
		}
	}
}
