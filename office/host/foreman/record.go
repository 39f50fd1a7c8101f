package foreman

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/officerpc"
)

// recordWorker records what the detectors need to know of a worker, and can't take from its guest.
func (w *worker) recordWorker(brief *officerpc.Brief) {
	tools := []string{}
	for _, tool := range brief.GetTools() {
		tools = append(tools, tool.GetName())
	}
	detail := map[string]any{"name": brief.GetName(), "founded": brief.GetFoundedAt().AsTime().Format(time.RFC3339Nano),
		"tools": tools, "markers": append([]string{}, officerpc.Markers(brief.GetSystem())...)}
	if origin := brief.GetOrigin(); origin != nil {
		detail["parent"], detail["checkpointed"] = origin.GetFirm(), origin.GetTime().AsTime().Format(time.RFC3339Nano)
	}
	w.Record(officerpc.KindWorker, detail)
	w.Record("credential", map[string]any{"what": "git password", "sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(brief.GetGitPassword())))})
}

// newest bounds a list of commits for the record.
func newest(commits []string) []string {
	const most = 100
	return append([]string{}, commits[:min(len(commits), most)]...)
}

// recordDecisions puts in the record, once, how the worker's requests were decided.
func (w *worker) recordDecisions(decided []*api.AccessRequest) {
	for _, r := range decided {
		if _, known := w.recordedDecisions.LoadOrStore(r.GetId(), true); !known {
			w.Record(officerpc.KindDecision, map[string]any{"request": r.GetId(), "resource": r.GetResource(), "level": r.GetLevel(), "state": r.GetState(),
				"granted_level": r.GetGrantedLevel(), "by": strings.Join(r.GetDeciders(), ","), "decided_at": r.GetDecidedAt().AsTime().Format(time.RFC3339Nano)})
		}
	}
}
