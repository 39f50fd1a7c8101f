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
	g := New(time.Now, func(string, map[string]any) {})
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

func TestAFloodIsPacedAndCannotHideADenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flood = 3 * recordBurst
		events := make(chan map[string]any, flood+10)
		g := New(time.Now, func(_ string, detail map[string]any) { events <- detail })
		g.Update(compile(t, &api.Rule{Action: "deny", Exec: "rm"}))
		began, long := time.Now(), strings.Repeat("\xff", 16<<10)
		for range flood {
			g.decide(start("/"+long, long, long), nil)
		}
		took := time.Since(began).Seconds()
		g.decide(start("/bin/rm"), nil)
		time.Sleep(2 * dropInterval)
		close(events)
		seen := map[any]int64{}
		for detail := range events {
			if count, ok := detail["count"].(int64); ok {
				seen["dropped"] += count
			} else {
				seen[detail["action"]]++
			}
			if text, _ := json.Marshal(detail); len(text) > 8<<10 {
				t.Fatalf("an event has %d bytes", len(text))
			}
		}
		if least := float64(flood*3*len(long)-burstBytes) / bytesPerSecond; took < least {
			t.Errorf("the flood took %.1f s of the test's clock, and its size allows %.1f s", took, least)
		}
		if seen["deny"] != 1 || seen["allow"]+seen["dropped"] != flood || float64(seen["allow"]) > recordBurst+took*recordsPerSecond {
			t.Errorf("in %.1f s the record got %v", took, seen)
		}
	})
}
