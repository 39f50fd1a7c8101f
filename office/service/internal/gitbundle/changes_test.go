package gitbundle

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func (w workTree) commitAll(script string) string {
	w.t.Helper()
	return strings.TrimSpace(w.sh(script + "\ngit add -A && git commit -qm change && git rev-parse HEAD"))
}

func TestChangesSpanManyCommits(t *testing.T) {
	w := newWorkTree(t)
	start := w.commitAll("echo one >kept; echo old >gone; echo same >mode")
	w.commitAll("echo two >>kept; echo brief >undone")
	end := w.commitAll(`rm gone undone; chmod +x mode; mkdir a; printf 'x\0 = evil()\n' >a/nul.js
		printf '\377\0a backdoor in plain text\0\1' >a/logo.bin; head -c 9000000 /dev/zero >film.mp4`)
	r := w.read()
	files, err := r.Changes(start, end, 1000)
	var got []string
	for _, f := range files {
		_, patch, _ := strings.Cut(f.GetPatch(), "@@\n")
		got = append(got, fmt.Sprintf("%s %s>%s %s %q", f.GetPath(), f.GetOldMode(), f.GetNewMode(), f.GetOmitted(), patch))
	}
	want := `a/logo.bin >100644 binary "+a backdoor in plain text\n"
a/nul.js >100644  "+x\x00 = evil()\n"
film.mp4 >100644 too_large ""
gone 100644>  "-old\n"
kept 100644>100644  " one\n+two\n"
mode 100644>100755  ""`
	if err != nil || strings.Join(got, "\n") != want {
		t.Errorf("%v:\n%s", err, strings.Join(got, "\n"))
	}
	if files, err := r.Changes("", start, 1000); err != nil || len(files) != 3 {
		t.Errorf("from nothing: %v, %v", files, err)
	}
	if _, err := r.Changes(start, strings.Repeat("0", 40), 1000); !errors.Is(err, ErrNoCommit) {
		t.Errorf("to an unknown commit: %v", err)
	}
}

func TestPaddingHidesNoChange(t *testing.T) {
	w := newWorkTree(t)
	many := w.commitAll("for n in $(seq 1500); do echo $n >a$n; done; echo evil >z")
	padded := w.commitAll("(yes '' | head -c 9000000; echo evil) >app.js")
	r := w.read()
	if files, err := r.Changes("", many, 1<<20); err != nil || len(files) != 1501 || !strings.Contains(files[1500].GetPatch(), "+evil") {
		t.Errorf("%d files, %v", len(files), err)
	}
	if _, err := r.Changes("", many, 10_000); !errors.Is(err, ErrTooLong) {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := r.Changes(many, padded, 1<<20); err == nil || !strings.Contains(err.Error(), "app.js") {
		t.Errorf("a padded script: %v", err)
	}
}
