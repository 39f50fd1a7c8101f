package gate

import (
	"strconv"
	"strings"
	"time"

	"holdco/internal/channel"
	"holdco/policy"
	"holdco/record"
)

const (
	// Every start is recorded, so a sandbox whose events exceed this rate waits before its next start. The limits allow
	// about 200,000 ordinary starts at once, and then 1,000 a second.
	recordBytesPerSecond = 512 << 10
	recordBurst          = 96 << 20
	recordOverhead       = 384 // bytes that an event takes besides its paths and arguments
	maxRecordedPath      = 1024
	maxRecordedArgs      = 4096 // bytes, counting 8 extra for each argument
)

// recordDelay charges a start's event to the rate limit, and returns how long the start must wait.
func (g *Gate) recordDelay(s channel.Start) time.Duration {
	first := s.Programs[0]
	size := recordOverhead + min(len(first.Paths[0]), maxRecordedPath)
	args, _ := clipArgs(first.Args)
	for _, arg := range args {
		size += len(arg)
	}
	return g.recordLimiter.ReserveN(time.Now(), size).Delay()
}

func (g *Gate) recordStart(s channel.Start, d policy.Decision, by string) {
	first := s.Programs[0]
	args, whole := clipArgs(first.Args)
	detail := record.Exec{
		Decision: record.Decision{Action: d.Action, Rule: d.Rule, Layer: d.Layer, Reason: d.Reason}, ReportedBy: "guest",
		Program: clip(first.Paths[0], maxRecordedPath), Args: args, ArgsCut: !whole, User: userName(s.User),
	}
	if file := first.Paths[len(first.Paths)-1]; file != first.Paths[0] {
		detail.File = clip(file, maxRecordedPath)
	}
	if by != first.Paths[0] {
		detail.Matched = clip(by, maxRecordedPath)
	}
	g.record(detail)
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
	kept, left := []string{}, maxRecordedArgs
	for _, arg := range args {
		kept = append(kept, clip(arg, max(left, 0)))
		if len(arg) > left {
			return kept, false
		}
		left -= len(arg) + each
	}
	return kept, true
}

func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "?") + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
