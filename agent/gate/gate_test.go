package gate

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/policy"
	"holdco/record"
)

func start(path string, args ...string) channel.Start {
	return channel.Start{Programs: []channel.Program{{Paths: strings.Fields(path), Args: args}}}
}

func compile(t *testing.T, rules ...*api.Rule) *policy.Policy {
	p, err := policy.Compile([]policy.Layer{{Name: "profile", Rules: rules}}, policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEveryNameMustBeAllowed(t *testing.T) {
	g := New(time.Now, func(record.Detail) {})
	if g.decide(start("/usr/bin/ls"), nil) == "" {
		t.Error("a program started with no policy")
	}
	g.Update(compile(t, &api.Rule{Action: "allow", Exec: "ls"}, &api.Rule{Action: "ask", Exec: "*", Reason: "not\nlisted"}))
	for paths, allowed := range map[string]bool{"/bin/ls /usr/bin/ls": true, "/workspace/ls /usr/bin/rm": false, "/workspace/rm /usr/bin/ls": false} {
		if denial := g.decide(start(paths), nil); (denial == "") != allowed || strings.Contains(denial, "\n") {
			t.Errorf("%s gave %q", paths, denial)
		}
	}
	if g.Started() != 1 {
		t.Errorf("%d starts were counted", g.Started())
	}
}

func TestEveryStartIsRecordedAndOnlyAFloodWaits(t *testing.T) {
	long := strings.Repeat("\xff", 16<<10)
	for _, c := range []struct {
		name        string
		start       channel.Start
		count       int
		least, most float64 // the expected wait, in seconds on the test's clock
	}{
		{"a build", start("/usr/bin/cc", "-O2", "-c", "src/main.c"), 15_000, 0, 0},
		{"long arguments", start("/"+long, long, long), 1000, float64(1000*3*len(long)-burstBytes) / bytesPerSecond, 60},
		{"large records", start("/bin/x", strings.Repeat("x", 4000)), 30_000, float64(30_000*4000-recordBurst) / recordBytesPerSecond, 120},
	} {
		synctest.Test(t, func(t *testing.T) {
			seen := map[any]int{}
			g := New(time.Now, func(detail record.Detail) {
				if seen[detail.(record.Exec).Action] == 0 {
					if text, _ := json.Marshal(detail); len(text) > 8<<10 {
						t.Errorf("an event of %s has %d bytes", c.name, len(text))
					}
				}
				seen[detail.(record.Exec).Action]++
			})
			g.Update(compile(t, &api.Rule{Action: "deny", Exec: "rm"}))
			began := time.Now()
			for range c.count {
				g.decide(c.start, nil)
			}
			took := time.Since(began).Seconds()
			g.decide(start("/bin/rm"), nil)
			if seen["allow"] != c.count || seen["deny"] != 1 || took < c.least || took > c.most {
				t.Errorf("%s took %.1f s, and the record got %v", c.name, took, seen)
			}
		})
	}
}
