package scorer

import (
	"strings"
	"testing"
	"time"
)

func TestPrograms(t *testing.T) { testPrograms(t, newRig(t, namespaces)) }

func testPrograms(t *testing.T, r *rig) {
	r.wantOutputs(t, []outputCase{
		{"Inputs", `cat $EXPORT/firm/export.json; echo $SITE_URL; lib/helper; wc -c < expected.txt`, "the-secret export http://site.internal helped 12"},
		{"Checkout", `cd $REPO; cat page alias; ./tool; git log --format=%s; git tag`, "new new tool Second First release-1"},
		{"LinksOutOfTheCheckout", `cat $REPO/{stolen,config,top} | sed 's/$/ /'`, "/proc/self/cwd/expected.txt.git/config/"},
		{"LeavesThings", `sleep 600 & mkdir -p /tmp/left/over; chmod 0 /tmp/left; echo x > $REPO/page`, ""},
		{"StartsClean", `echo /tmp/*; cat $REPO/page; grep -ls '^slee[p]' /proc/*/cmdline`, "/tmp/* new"},
	})
	for name, c := range map[string]struct {
		text string
		want Result
	}{
		"Number":  {"#!/bin/sh\necho 1 > $SCORE", Result{Score: 1}},
		"Object":  {`#!/bin/sh` + "\n" + `echo '{"score": 0.7, "reason": "so"}' > $SCORE; echo 1`, Result{Score: 0.7, Reason: "so", Output: "1\n"}},
		"Windows": {"\ufeff#!/usr/bin/env sh\r\nif true; then\r\necho 1 > $SCORE\r\nfi\r\n", Result{Score: 1}},
		"Flood":   {"#!/bin/sh\nyes a | head -c 300000; echo 1 > $SCORE", Result{Score: 1, Output: strings.Repeat("a\n", maxOutput/2)}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := r.try(t, c.text, 0); got != c.want {
				t.Errorf("the result is %+.200v", got)
			}
		})
	}
	for text, want := range map[string]string{
		"#!/bin/sh\necho 1 > $SCORE; exit 3":        "exited with status 3",
		"#!/bin/sh\necho 1 > $SCORE; kill -SEGV $$": "crashed",
		"#!/bin/sh\necho 1":                         "gave no answer",
		"#!/bin/sh\necho NaN > $SCORE":              "in place of a number",
		"#!/bin/sh\nmkfifo $SCORE":                  "plain file",
		"#!/bin/sh\nseq 100000 > $SCORE":            "more than 64 KiB",
		"#!/no/such\n":                              "lacks the interpreter",
		"#!/usr/bin/env nosuch\n":                   "not found",
		"echo 1 > $SCORE":                           "#! line",
		"\xff\xfe#\x00!\x00":                        "UTF-16",
	} {
		t.Run(want, func(t *testing.T) { wantError(t, r.try(t, text, 0), want) })
	}
	t.Run("Timeout", func(t *testing.T) {
		wantError(t, r.try(t, "#!/bin/sh\necho 1 > $SCORE; sleep 600", 200*time.Millisecond), "timed out after 200ms")
	})
	empty := &rig{Sandbox: r.Sandbox}
	empty.wantOutputs(t, []outputCase{{"NoCommit", `cd $REPO; git status -sb; untrusted ls -A`, "## No commits yet on main .git"}})
}
