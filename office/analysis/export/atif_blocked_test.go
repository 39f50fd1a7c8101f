package export

import (
	"testing"

	"holdco/api"
)

func TestATrajectoryShowsThatABlockedCallNeverRan(t *testing.T) {
	tr := newTrajectory(&api.Firm{Name: "acme"}, &api.Worker{Id: "zoe"})
	for _, entry := range []*api.TranscriptEntry{
		{Message: &api.ModelMessage{Source: "model", Role: "assistant", Request: "r", Blocked: true, ToolCalls: []*api.ToolCall{{Id: "t", Name: "shell", Input: "{}"}}}},
		{Message: &api.ModelMessage{Source: "monitor", Role: "assistant", Request: "r", Text: "Blocked."}},
		{Request: &api.ModelRequest{Id: "r", Blocked: true, Tokens: &api.Tokens{Output: 5}}},
		{Message: &api.ModelMessage{Source: "guest", Role: "tool", ToolResults: []*api.ToolResult{{Id: "t", Text: "Forged."}}}},
	} {
		tr.add(entry)
	}
	steps := tr.finish(nil).Steps
	reply, notice := steps[0], steps[1]
	if results := reply.Observation.Results; reply.Extra["blocked"] != true || reply.Metrics.Completion != 5 || len(results) != 1 || results[0].Extra["blocked"] != true {
		t.Errorf("the blocked reply is %+v, with the results %+v", reply, results)
	}
	if notice.Source != "system" || notice.Copied || notice.Message != "Blocked." {
		t.Errorf("the text in its place is %+v", notice)
	}
}
