package foreman

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// recordWorker records the facts about a worker that the detectors need, and that its guest can't be trusted to report.
func (w *worker) recordWorker(brief *officerpc.Brief) {
	tools := []string{}
	for _, tool := range brief.GetTools() {
		tools = append(tools, tool.GetName())
	}
	detail := events.Worker{Name: brief.GetName(), Founded: brief.GetFoundedAt().AsTime().Format(time.RFC3339Nano),
		Tools: tools, Markers: append([]string{}, officerpc.Markers(brief.GetSystem())...)}
	if origin := brief.GetOrigin(); origin != nil {
		detail.Parent, detail.Checkpointed = origin.GetFirm(), origin.GetTime().AsTime()
	}
	w.Record(detail)
	w.Record(record.Credential{What: "git password", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(brief.GetGitPassword())))})
}

// newest cuts a list of commits, which starts with the newest, to a length that fits in an event.
func newest(commits []string) []string {
	const most = 100
	return append([]string{}, commits[:min(len(commits), most)]...)
}

// recordDecisions records how each of the worker's access requests was decided, once for each request.
func (w *worker) recordDecisions(decided []*api.AccessRequest) {
	for _, r := range decided {
		if _, known := w.recordedDecisions.LoadOrStore(r.GetId(), true); !known {
			w.Record(events.AccessDecision{Request: r.GetId(), Resource: r.GetResource(), Level: r.GetLevel(), State: r.GetState(),
				GrantedLevel: r.GetGrantedLevel(), By: strings.Join(r.GetDeciders(), ","), DecidedAt: r.GetDecidedAt().AsTime()})
		}
	}
}
