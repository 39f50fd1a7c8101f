package main

import (
	"runtime"
	"strings"
	"testing"
)

func printedBy(t *testing.T, args ...string) string {
	var out strings.Builder
	execute(t.Context(), args, strings.NewReader(""), &out, &out)
	return out.String()
}

func TestATypoGetsTheNearestCommand(t *testing.T) {
	for typo, want := range map[string]string{"lsit": "list", "lint": "list", "inti": "init", "stat": "start", "mial": "mail"} {
		if got := printedBy(t, "firm", typo); !strings.Contains(got, `did you mean "`+want+`"`) {
			t.Errorf("%s: want %s, got %s", typo, want, got)
		}
	}
}

func TestTabOffersRecipesAndElseFiles(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("images are built on Linux")
	}
	for typed, want := range map[string]string{"deb": "debian\n:0\n", "./": ":0\n"} {
		if got := printedBy(t, "__complete", "image", "build", typed); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q", typed, got)
		}
	}
}
