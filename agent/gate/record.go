package gate

import (
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"holdco/internal/channel"
	"holdco/policy"
)

const (
	// A sandbox may record this many allowed starts, and as many denied ones, so that a flood of one kind
	// can't hide the other.
	recordsPerSecond = 20
	recordBurst      = 1000
	maxRecordedPath  = 1024
	maxRecordedArgs  = 4096 // bytes, with some for each argument
	dropInterval     = time.Second
)

type recorder struct {
	record          func(kind string, detail map[string]any)
	allowed, denied *rate.Limiter
	dropped         atomic.Int64
}

func newRecorder(record func(string, map[string]any)) *recorder {
	return &recorder{record: record, allowed: rate.NewLimiter(recordsPerSecond, recordBurst), denied: rate.NewLimiter(recordsPerSecond, recordBurst)}
}

// start records a decision, or counts it among those that are reported as dropped once a second.
func (r *recorder) start(s channel.Start, d policy.Decision, by string) {
	budget := r.denied
	if d.Action == policy.Allow {
		budget = r.allowed
	}
	if !budget.Allow() {
		if r.dropped.Add(1) == 1 {
			time.AfterFunc(dropInterval, func() { r.record("dropped", map[string]any{"limit": "exec records", "count": r.dropped.Swap(0)}) })
		}
		return
	}
	first := s.Programs[0]
	args, whole := clipArgs(first.Args)
	detail := map[string]any{
		"action": d.Action, "rule": d.Rule, "layer": d.Layer, "reason": d.Reason, "reported_by": "guest",
		"program": clip(first.Paths[0], maxRecordedPath), "args": args, "user": userName(s.User),
	}
	if file := first.Paths[len(first.Paths)-1]; file != first.Paths[0] {
		detail["file"] = clip(file, maxRecordedPath)
	}
	if by != first.Paths[0] {
		detail["matched"] = clip(by, maxRecordedPath)
	}
	if !whole {
		detail["args_cut"] = true
	}
	r.record("exec", detail)
}

func userName(id uint32) string {
	switch id {
	case 0:
		return "root"
	case channel.NormalUser:
		return "worker"
	}
	return strconv.FormatUint(uint64(id), 10)
}

func clipArgs(args []string) (kept []string, whole bool) {
	const each = 8
	kept, room := []string{}, maxRecordedArgs
	for _, arg := range args {
		kept = append(kept, clip(arg, max(room, 0)))
		if len(arg) > room {
			return kept, false
		}
		room -= len(arg) + each
	}
	return kept, true
}

func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "?") + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
