//go:build full

package export

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/need"
)

// The script checks that Inspect's own metrics are the report's, and that a data frame and Scout's database have every score.
func TestInspectAndScoutReadAwkwardRuns(t *testing.T) {
	need.Root(t)
	dir, _ := writeLogs(t, testSweep(awkwardTape()))
	home := t.TempDir()
	cmd := exec.CommandContext(t.Context(), need.Tool(t, "inspect-python"), "testdata/read_logs.py", dir, filepath.Join(home, "db"))
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{"HOME=" + home}, t.Output(), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	out, err := cmd.Output()
	check(t, err)
	var samples map[string]struct {
		Success any
		Tags    []string
		Spans   map[string][]string
		Info    []map[string]any
	}
	check(t, json.Unmarshal(out, &samples))
	won := samples["won"]
	if got := fmt.Sprint(len(samples), won.Success, samples["lost"].Success, samples["unknown"].Success, samples["outage"].Success, won.Tags, len(won.Spans)); got != "5 true false <nil> <nil> [holdco scripted] 2" {
		t.Errorf("the number of samples, their success in Scout, their tags and their number of spans are %s", got)
	}
	want := `model [Be good.|tc://literal] 1 tools -> Bad.
score monitor_eye 0.9
tool shell -> approval
model [Be good.|tc://literal|Blocked.|Go on.] 1 tools -> Odd.
info monitor_eye
tool shell -> One.
tool shell -> 
tool mcp__office__send_mail -> Sent.
info office
model [Be good.|tc://literal|Blocked.|Go on.|Odd.|One.] 1 tools -> Done.
model [] 0 tools -> denied: no tokens`
	if got := strings.Join(won.Spans["sam (engineer)"], "\n"); got != want {
		t.Errorf("the worker's span is\n%s", got)
	}
	if len(won.Info) != 2 || won.Info[0]["patch_is_whole"] != false || won.Info[1]["decision"] != "reject" {
		t.Errorf("the pull request's events are %v", won.Info)
	}
}
